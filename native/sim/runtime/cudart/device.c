/* Versions, choosing a card, and its settings. */
#include "runtime.h"

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

/* With no driver the version is 0, which is no error. */
cudaError_t cudaDriverGetVersion(int *version) {
    if (DRIVER(cuDriverGetVersion, 2020)(version)) *version = 0;
    return cudaSuccess;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status) {
    return IN_DRIVER(
        DRIVER(cuGetProcAddress, 12000)(name, function, (int)version, flags, (void *)status));
}
#endif

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *status) {
    return IN_DRIVER(
        DRIVER(cuGetProcAddress, 12000)(name, function, CUDART_VERSION, flags, (void *)status));
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 0;
    return IN_DRIVER(DRIVER(cuDeviceGetCount, 2000)(count));
}

cudaError_t cudaGetDevice(int *device) { return remember(current_device(device)); }

cudaError_t cudaSetDevice(int device) { return remember(use_device(device)); }

cudaError_t cudaDeviceReset(void) {
    int device;
    TRY(current_device(&device));
    return remember(reset_device(device));
}

cudaError_t cudaDeviceSynchronize(void) { return IN_CONTEXT(DRIVER(cuCtxSynchronize, 2000)()); }

cudaError_t cudaDeviceGetLimit(size_t *value, enum cudaLimit limit) {
    return IN_CONTEXT(DRIVER(cuCtxGetLimit, 3010)(value, (CUlimit)limit));
}

cudaError_t cudaDeviceSetLimit(enum cudaLimit limit, size_t value) {
    return IN_CONTEXT(DRIVER(cuCtxSetLimit, 3010)((CUlimit)limit, value));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
    return IN_DRIVER(DRIVER(cuDeviceCanAccessPeer, 4000)(can, device, peer));
}

/* No profiler is attached, so there is nothing to start or to stop. */
cudaError_t cudaProfilerStart(void) { return cudaSuccess; }
cudaError_t cudaProfilerStop(void) { return cudaSuccess; }
