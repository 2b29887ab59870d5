/* How a hook begins: the process joins its slice the first time that it uses CUDA. */
#pragma once

#include "cuda/admission.h"

CUresult join_late(void);

/* For a process that has joined its slice. */
static inline bool is_metered(void) { return current_mode() != UNMETERED; }

#define ENTER_AS(kind, name, when_parked)                                                          \
    DECLARE_CALLER;                                                                                \
    if (current_mode() <= ON_DEMAND) {                                                             \
        CUresult failure = unlikely(current_mode() == OUTSIDE) ? join_late() : CUDA_SUCCESS;       \
        if (failure)                                                                               \
            return failure;                                                                        \
        PASS_GATE(kind, when_parked)                                                               \
    }                                                                                              \
    if (unlikely(!real.name))                                                                      \
    return CUDA_ERROR_NOT_SUPPORTED

/* Each returns from the hook unless the process is in its slice, the driver has `name`, and the
 * call may go on to it. In a parked process the first wakes it, the second returns `answer`, and
 * the third puts the call off until the next wake. */
#define ENTER(name) ENTER_AS(USES_CARD, name, CUDA_SUCCESS)
#define ENTER_OR_ANSWER(name, answer) ENTER_AS(SPARES_CARD, name, answer)
#define ENTER_OR_POSTPONE(name, first, second)                                                     \
    ENTER_AS(SPARES_CARD, name, parked_postpone(name, (uintptr_t)(first), (uintptr_t)(second)))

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
