#include "cuda/timers.h"

atomic_bool many_contexts;

bool stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    CUresult result = REAL(cuStreamIsCapturing, stream, &status);
    /* The legacy stream cannot be captured, but must be left alone while a blocking one is. */
    return result ? result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
                  : status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool vendor_is_capturing(const struct queue *queue) { return stream_is_capturing(queue->stream); }

void *vendor_context_of(const struct queue *queue)
{
    CUcontext context = queue->context;
    if (!context && (!peek(&many_contexts) || REAL(cuStreamGetCtx, queue->stream, &context)))
        REAL(cuCtxGetCurrent, &context);
    if (!context)
        REAL(cuStreamGetCtx, queue->stream, &context);
    return context;
}

void *vendor_enter_context(void *context)
{
    CUcontext before = context;
    REAL(cuCtxGetCurrent, &before);
    if (before != context)
        REAL(cuCtxSetCurrent, context);
    return before;
}

void vendor_leave_context(void *context, void *before)
{
    if (before != context)
        REAL(cuCtxSetCurrent, before);
}

unsigned vendor_relax_capture_mode(void)
{
    CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    REAL(cuThreadExchangeStreamCaptureMode, &capture_mode);
    return capture_mode;
}

void vendor_restore_capture_mode(unsigned mode) { REAL(cuThreadExchangeStreamCaptureMode, &mode); }

void *vendor_timer_new(void)
{
    CUevent event;
    return REAL(cuEventCreate, &event, 0) ? NULL : event;
}

void vendor_timer_free(void *timer) { REAL(cuEventDestroy_v2, timer); }

bool vendor_timer_set(void *timer, const struct queue *queue)
{
    return REAL(cuEventRecord, timer, queue->stream == CU_STREAM_LEGACY ? NULL : queue->stream) ==
           CUDA_SUCCESS;
}

enum timer_state vendor_timer_state(void *timer)
{
    CUresult result = REAL(cuEventQuery, timer);
    return result == CUDA_SUCCESS ? REACHED : result == CUDA_ERROR_NOT_READY ? PENDING : BROKEN;
}

bool vendor_time_between(void *first, void *second, int64_t *elapsed_ns)
{
    float elapsed_ms;
    if (REAL(cuEventElapsedTime, &elapsed_ms, first, second) &&
        REAL(cuEventElapsedTime_v2, &elapsed_ms, first, second))
        return false;
    *elapsed_ns = (int64_t)((double)elapsed_ms * MILLISECOND);
    return true;
}
