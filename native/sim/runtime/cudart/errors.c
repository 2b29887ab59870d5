/* Each thread's last error, and the names of errors. */
#include "runtime.h"

static _Thread_local cudaError_t last_error;

cudaError_t remember(int result) {
    if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
    return result;
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error) {
#define NAME(code) case code: return #code
    switch (error) {
        NAME(cudaSuccess);
        NAME(cudaErrorInvalidValue);
        NAME(cudaErrorMemoryAllocation);
        NAME(cudaErrorInitializationError);
        NAME(cudaErrorInsufficientDriver);
        NAME(cudaErrorCudartUnloading);
        NAME(cudaErrorDevicesUnavailable);
        NAME(cudaErrorNoDevice);
        NAME(cudaErrorInvalidDevice);
        NAME(cudaErrorInvalidResourceHandle);
        NAME(cudaErrorNotReady);
        NAME(cudaErrorNotSupported);
        NAME(cudaErrorStreamCaptureUnsupported);
        NAME(cudaErrorStreamCaptureInvalidated);
    default: return "cudaErrorUnknown";
    }
}

const char *cudaGetErrorString(cudaError_t error) {
    if (error == cudaErrorInsufficientDriver) return "the driver is missing or too old";
    const char *text = NULL;
    DRIVER(cuGetErrorString, 6000)((CUresult)error, &text);
    return text ? text : "unknown error";
}
