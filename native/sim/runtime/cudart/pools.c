/* Stream-ordered allocation. */
#include "runtime.h"

cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream) {
    return IN_CONTEXT(DRIVER(cuMemAllocAsync, 11020)((CUdeviceptr *)pointer, bytes, stream));
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream) {
    return IN_CONTEXT(DRIVER(cuMemFreeAsync, 11020)((CUdeviceptr)pointer, stream));
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device) {
    return IN_DRIVER(DRIVER(cuDeviceGetDefaultMemPool, 11020)(pool, device));
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *pool, int device) {
    return IN_DRIVER(DRIVER(cuDeviceGetMemPool, 11020)(pool, device));
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr which, void *value) {
    return IN_DRIVER(DRIVER(cuMemPoolGetAttribute, 11020)(pool, (CUmemPool_attribute)which, value));
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr which, void *value) {
    return IN_DRIVER(DRIVER(cuMemPoolSetAttribute, 11020)(pool, (CUmemPool_attribute)which, value));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep_bytes) {
    return IN_DRIVER(DRIVER(cuMemPoolTrimTo, 11020)(pool, keep_bytes));
}
