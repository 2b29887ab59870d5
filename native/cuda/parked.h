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

CUcontext parked_current_context(void);

/* Takes the place of a call, and reads no more than its first three arguments. */
typedef CUresult stand_in(uintptr_t, uintptr_t, uintptr_t);

#define UNUSED __attribute__((unused))
#define STAND_IN(name) CUresult name(UNUSED uintptr_t a1, UNUSED uintptr_t a2, UNUSED uintptr_t a3)

/* A name that ends with a star covers all that start with the rest of it. */
struct named_stand_in {
    const char *name;
    stand_in *function;
};

/* The list ends with a name of NULL. */
extern INTERNAL const struct named_stand_in parked_stand_ins[];
