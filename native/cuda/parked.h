/* Answers for a parked process, where a call needs nothing of the card.
 *
 * Garbage collectors, pollers and exit handlers free things and ask about finished work, and pick a
 * context first. None of that should cost a wake or wait in a line. So frees are put off until the
 * next wake, and a thread's choice of context until its next call that reaches the driver.
 */
#pragma once

#include "cuda/driver.h"

/* Notes what will be asked, just before the driver is locked. */
void parked_remember(void);

/* For a call that gives something back. Its arguments are one or two integers or pointers. */
CUresult parked_postpone(void *function, uintptr_t first, uintptr_t second);
void parked_make_postponed_calls(void);

/* Brings the driver's stack of this thread's contexts up to date. */
void parked_catch_up_thread(void);

/* Takes the place of a call of up to three arguments. */
typedef CUresult stand_in(uintptr_t, uintptr_t, uintptr_t);

/* NULL if the call has none. */
stand_in *parked_stand_in(const char *name);
