/* The gate of an on-demand slice as hooks and wrappers meet it, in CUDA's terms. */
#pragma once

#include "core/attach.h"
#include "cuda/parked.h"

enum mode {
    OUTSIDE,   /* Not joined, or forked from a process that had. */
    ON_DEMAND, /* Metered, and every call passes the gate. */
    METERED,
    UNMETERED,
};

extern INTERNAL _Atomic enum mode mode;

static inline enum mode current_mode(void)
{
    return atomic_load_explicit(&mode, memory_order_acquire);
}

/* For a call that cannot simply pass. It may wait. */
enum verdict admission_ask(enum call_kind kind);
/* For a call that was left parked, and needs the driver after all. */
enum verdict admission_wake(bool may_fail);
CUresult admission_result(enum verdict verdict);

/* Once PASS_GATE has set it, the thread counts as in the driver until the function returns. */
#define DECLARE_CALLER struct caller *caller __attribute__((cleanup(caller_end))) = NULL

/* In an on-demand slice, returns from the function unless the call may go on to the driver. A call
 * that spares the card returns `when_parked` from a parked process. */
#define PASS_GATE(kind, when_parked)                                                               \
    if (current_mode() == ON_DEMAND && unlikely(!caller_may_pass(caller = caller_begin(kind)))) {  \
        enum verdict verdict = admission_ask(kind);                                                \
        if (verdict != ADMITTED)                                                                   \
            return verdict == LEFT_PARKED ? (when_parked) : admission_result(verdict);             \
    }
