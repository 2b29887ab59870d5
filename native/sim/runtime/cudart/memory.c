/* Plain, managed and host memory, and what a pointer points at. */
#include "runtime.h"

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return IN_CONTEXT(DRIVER(cuMemGetInfo, 3020)(free_bytes, total_bytes));
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
    *pointer = NULL;
    return IN_CONTEXT(bytes ? DRIVER(cuMemAlloc, 3020)((CUdeviceptr *)pointer, bytes) : 0);
}

cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags) {
    return IN_CONTEXT(DRIVER(cuMemAllocManaged, 6000)((CUdeviceptr *)pointer, bytes, flags));
}

cudaError_t cudaFree(void *pointer) {
    return IN_CONTEXT(pointer ? DRIVER(cuMemFree, 3020)((CUdeviceptr)pointer) : 0);
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    *pointer = NULL;
    return IN_CONTEXT(bytes ? DRIVER(cuMemHostAlloc, 2020)(pointer, bytes, flags) : 0);
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes) { return cudaHostAlloc(pointer, bytes, 0); }

cudaError_t cudaFreeHost(void *pointer) {
    return IN_CONTEXT(pointer ? DRIVER(cuMemFreeHost, 2000)(pointer) : 0);
}

cudaError_t cudaHostRegister(void *pointer, size_t bytes, unsigned flags) {
    return IN_CONTEXT(DRIVER(cuMemHostRegister, 6050)(pointer, bytes, flags));
}

cudaError_t cudaHostUnregister(void *pointer) {
    return IN_CONTEXT(DRIVER(cuMemHostUnregister, 4000)(pointer));
}

cudaError_t cudaHostGetDevicePointer(void **pointer, void *host, unsigned flags) {
    return IN_CONTEXT(DRIVER(cuMemHostGetDevicePointer, 3020)((CUdeviceptr *)pointer, host, flags));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *found, const void *pointer) {
    unsigned type = 0, managed = 0;
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_HOST_POINTER,
    };
    void *answers[] = {&type, &managed, &found->device, &found->devicePointer, &found->hostPointer};
    TRY(driver_start());
    TRY(DRIVER(cuPointerGetAttributes, 7000)(sizeof asked / sizeof *asked, asked, answers,
                                             (CUdeviceptr)pointer));
    found->type = managed ? cudaMemoryTypeManaged : (enum cudaMemoryType)type;
    return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *pointer) {
    return IN_CONTEXT(DRIVER(cuIpcGetMemHandle, 4010)((void *)handle, (CUdeviceptr)pointer));
}

cudaError_t cudaIpcOpenMemHandle(void **pointer, cudaIpcMemHandle_t handle, unsigned flags) {
    CUipcMemHandle same;
    memcpy(&same, &handle, sizeof same);
    return IN_CONTEXT(DRIVER(cuIpcOpenMemHandle, 11000)((CUdeviceptr *)pointer, same, flags));
}

cudaError_t cudaIpcCloseMemHandle(void *pointer) {
    return IN_CONTEXT(DRIVER(cuIpcCloseMemHandle, 4010)((CUdeviceptr)pointer));
}
