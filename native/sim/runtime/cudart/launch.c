/* Launching kernels, and the questions that come before a launch. */
#include "runtime.h"

enum { MAX_NESTING = 16 };

/* `kernel<<<...>>>(arguments)` pushes its configuration, works out the arguments, which may launch
 * other kernels, and pops it again. */
static _Thread_local struct configuration {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
} configurations[MAX_NESTING];
static _Thread_local int depth;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
    if (depth == MAX_NESTING) return remember(cudaErrorInvalidConfiguration);
    configurations[depth++] = (struct configuration){grid, block, shared_bytes, stream};
    return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                       cudaStream_t *stream) {
    if (depth == 0) return remember(cudaErrorMissingConfiguration);
    const struct configuration *top = &configurations[--depth];
    *grid = top->grid;
    *block = top->block;
    *shared_bytes = top->shared_bytes;
    *stream = top->stream;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    CUfunction function;
    TRY(find_function(&function, kernel));
    return remember(DRIVER(cuLaunchKernel, 4000)(function, grid.x, grid.y, grid.z, block.x, block.y,
                                                 block.z, shared_bytes, stream, arguments, NULL));
}
ALIAS(__cudaLaunchKernel, cudaLaunchKernel);

cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                                        size_t shared_bytes, cudaStream_t stream) {
    CUfunction function;
    TRY(find_function(&function, kernel));
    return remember(DRIVER(cuLaunchCooperativeKernel, 9000)(
        function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream,
        arguments));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *how, const void *kernel,
                                void **arguments) {
    CUfunction function;
    TRY(find_function(&function, kernel));
    CUlaunchConfig same = {
        how->gridDim.x,        how->gridDim.y,  how->gridDim.z,
        how->blockDim.x,       how->blockDim.y, how->blockDim.z,
        how->dynamicSmemBytes, how->stream,     (CUlaunchAttribute *)how->attrs,
        how->numAttrs,
    };
    return remember(DRIVER(cuLaunchKernelEx, 11060)(&same, function, arguments, NULL));
}

cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute which, int value) {
    CUfunction function;
    TRY(find_function(&function, kernel));
    return remember(DRIVER(cuFuncSetAttribute, 9000)(function, (CUfunction_attribute)which, value));
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *found, const void *kernel) {
    CUfunction function;
    int device, major, minor;
    TRY(find_function(&function, kernel));
    TRY(current_device(&device));
    TRY(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
    TRY(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
    /* Every kernel is taken to have been compiled for this very card. */
    *found = (struct cudaFuncAttributes){.ptxVersion = 10 * major + minor,
                                         .binaryVersion = 10 * major + minor};
    PFN_cuFuncGetAttribute_v2020 read = DRIVER(cuFuncGetAttribute, 2020);
    TRY(read(&found->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    return remember(read(&found->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
                                                          int threads, size_t shared_bytes) {
    CUfunction function;
    TRY(find_function(&function, kernel));
    return remember(DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050)(
        blocks, function, threads, shared_bytes));
}
ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
      cudaOccupancyMaxActiveBlocksPerMultiprocessor);
