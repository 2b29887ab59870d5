/* Streams and events. Their handles and flags are the driver's own. */
#include "runtime.h"

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    return IN_CONTEXT(DRIVER(cuStreamCreateWithPriority, 5050)(stream, flags, priority));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return IN_CONTEXT(DRIVER(cuStreamCreate, 2000)(stream, flags));
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return IN_CONTEXT(DRIVER(cuStreamDestroy, 4000)(stream));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    return IN_CONTEXT(DRIVER(cuCtxGetStreamPriorityRange, 5050)(least, greatest));
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority) {
    return IN_CONTEXT(DRIVER(cuStreamGetPriority, 5050)(stream, priority));
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *flags) {
    return IN_CONTEXT(DRIVER(cuStreamGetFlags, 5050)(stream, flags));
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return IN_CONTEXT(DRIVER(cuStreamQuery, 2000)(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return IN_CONTEXT(DRIVER(cuStreamSynchronize, 2000)(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return IN_CONTEXT(DRIVER(cuStreamWaitEvent, 3020)(stream, event, flags));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    return IN_CONTEXT(DRIVER(cuLaunchHostFunc, 10000)(stream, function, data));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return IN_CONTEXT(DRIVER(cuEventCreate, 2000)(event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return IN_DRIVER(DRIVER(cuEventDestroy, 4000)(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return IN_CONTEXT(DRIVER(cuEventRecord, 2000)(event, stream));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return IN_CONTEXT(DRIVER(cuEventRecordWithFlags, 11010)(event, stream, flags));
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return IN_DRIVER(DRIVER(cuEventQuery, 2000)(event)); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return IN_DRIVER(DRIVER(cuEventSynchronize, 2000)(event));
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
#if CUDART_VERSION >= 13000
    return IN_DRIVER(DRIVER(cuEventElapsedTime, 12080)(ms, start, end));
#else
    return IN_DRIVER(DRIVER(cuEventElapsedTime, 2000)(ms, start, end));
#endif
}
