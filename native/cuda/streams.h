/* How a hook that submits work has it metered and paced. */
#pragma once

#include "core/activity.h"
#include "core/meter.h"
#include "cuda/entry.h"
#include "cuda/timers.h"

/* In all of these a stream is never 0, which means different things to different entry points. */
static inline struct queue queue_of(CUstream stream)
{
    CUcontext context = NULL;
    if (unlikely(peek(&many_contexts)) && (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD)
        REAL(cuCtxGetCurrent, &context);
    return (struct queue){stream, context, stream == CU_STREAM_PER_THREAD ? &this_thread : NULL};
}

static inline struct lane *work_begin(CUstream stream, uint64_t key)
{
    if (is_metered())
        return meter_begin(queue_of(stream), key);
    activity_note();
    return NULL;
}

static inline CUresult work_end(struct lane *lane, CUresult result)
{
    meter_end(lane, result == CUDA_SUCCESS);
    return result;
}

/* Sizes within about a fifth of each other count as one, and so do a process's addresses. */
static inline uint64_t rough_size(uint64_t size)
{
    union {
        double number;
        uint64_t bits;
    } rough = {(double)(int64_t)size};
    return rough.bits >> 50;
}
