/* The socket to the agent, whose protocol docs/library.md gives. */
#pragma once

#include "core/base.h"

/* Connects if need be, handles what has come and sends what is new. It never blocks. */
void link_exchange(int64_t now);

/* Sleeps until there is something for `link_exchange` to do, for `most_ns` at most. */
void link_await_input(int64_t most_ns);

/* In an on-demand slice, asks the agent which card is the server's, and puts that in the limits.
 * It takes two seconds at most. A process that is about to use CUDA stays connected, which keeps
 * the server where it is, and hangs up if that fails. One that uses only NVML holds nobody back. */
void link_find_card(bool stay);
void link_hang_up(void);

/* So that the agent sees the connection end with the process that made it. */
void link_drop_in_child(void);
