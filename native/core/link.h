/* The socket to the agent, whose protocol docs/library.md gives. Nothing here ever blocks. */
#pragma once

#include "core/base.h"

/* Connects if need be, handles what has come and sends what is new. One thread at a time. */
void link_exchange(int64_t now);

/* So that the agent sees the connection end with the process that made it. */
void link_drop_in_child(void);
