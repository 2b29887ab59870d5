/* The thread that does what no launch should wait for: it bills work that no call waits for, keeps
 * the counters fresh and talks to the agent. It runs 50 times a second while there is work.
 */
#pragma once

#include "core/base.h"

/* `refresh` is called five times a second, to refund memory that the driver released unasked. */
void observer_start(void (*refresh)(void));

/* While it is paused, the thread asks the driver nothing. */
void observer_pause(bool pause);
