/* As much of the CUDA runtime as the doctor calls. */
#include <stddef.h>

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemGetInfo_v2(size_t *, size_t *), cuDeviceTotalMem_v2(size_t *, int);
int cuMemAlloc_v2(void **, size_t), cuDriverGetVersion(int *);

int cudaMemGetInfo(size_t *free, size_t *total)
{
    void *context;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
           cuMemGetInfo_v2(free, total);
}

int cudaRuntimeGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaMalloc(void **pointer, size_t size) { return cuMemAlloc_v2(pointer, size); }

int cudaGetDeviceProperties(size_t *properties, int card)
{
    return cuDeviceTotalMem_v2(&properties[36], card);
}
