/* Finds a thread that has gone into the driver by a way that has no gate, and sleeps there.
 *
 * The kernel says which threads sleep and where their stacks end. An address of the driver's near
 * that end may be left over from an earlier call, so such a thread is then made to trace its calls,
 * by a signal. Only sleeps that a signal does not cut short are looked at: futexes and reads.
 */
#pragma once

#include "core/base.h"

/* Loads what tracing needs, which must be done while no thread can be blocked. */
void blocked_prepare(void);

/* The driver's code lies between these addresses. One thread only. */
bool blocked_thread_exists(uintptr_t from, uintptr_t until);
