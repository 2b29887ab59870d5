/* How a hook begins: the process joins its slice the first time that it uses CUDA. */
#pragma once

#include "cuda/admission.h"

enum mode {
    OUTSIDE,   /* Not joined, or forked from a process that had. */
    ON_DEMAND, /* Metered, and every call passes the gate. */
    METERED,
    UNMETERED,
};

extern INTERNAL _Atomic enum mode mode;

CUresult join_late(void);

static inline enum mode current_mode(void)
{
    return atomic_load_explicit(&mode, memory_order_acquire);
}

/* For a process that has joined its slice. */
static inline bool is_metered(void) { return current_mode() != UNMETERED; }

/* Counts the thread as in the driver until the enclosing function returns, once it is set. */
#define DECLARE_CALLER struct caller *caller __attribute__((cleanup(caller_end))) = NULL

/* In an on-demand slice, returns from the function unless the call may go on to the driver. */
#define PASS_GATE(kind, function, first, second)                                                   \
    if (current_mode() == ON_DEMAND) {                                                             \
        caller = caller_begin(kind);                                                               \
        CUresult answer;                                                                           \
        if (unlikely(!caller_may_pass()) &&                                                        \
            !admission_grant(kind, (struct postponed){function, first, second}, &answer))          \
            return answer;                                                                         \
    }

#define ENTER_AS(kind, name, first, second)                                                        \
    DECLARE_CALLER;                                                                                \
    if (current_mode() <= ON_DEMAND) {                                                             \
        CUresult failure = unlikely(current_mode() == OUTSIDE) ? join_late() : CUDA_SUCCESS;       \
        if (failure)                                                                               \
            return failure;                                                                        \
        PASS_GATE(kind, (void *)name, (uintptr_t)(first), (uintptr_t)(second))                     \
    }                                                                                              \
    if (unlikely(!real.name))                                                                      \
    return CUDA_ERROR_NOT_SUPPORTED

/* Each returns from the hook unless the process is in its slice, the driver has `name`, and the
 * call may go on to it. core/callers.h has the kinds. */
#define ENTER(name) ENTER_AS(USE, name, 0, 0)
#define ENTER_TO_POLL(name) ENTER_AS(POLL, name, 0, 0)
#define ENTER_TO_QUERY(name) ENTER_AS(QUERY, name, 0, 0)
#define ENTER_TO_GIVE_BACK(name, first, second) ENTER_AS(GIVE_BACK, name, first, second)

/* Go around a call that takes a context or memory without needing a context. In an on-demand slice
 * the first waits for the slice. If it fails, the second is left out. */
static inline CUresult begin_taking(void)
{
    return current_mode() == ON_DEMAND ? admission_result(attach_begin_taking()) : CUDA_SUCCESS;
}

static inline CUresult end_taking(CUresult result)
{
    if (current_mode() == ON_DEMAND)
        attach_end_taking();
    return result;
}

/* Follows a call that may have given back the last that the process had on the card. */
static inline CUresult after_giving_back(CUresult result)
{
    if (current_mode() == ON_DEMAND)
        attach_let_go_if_empty();
    return result;
}
