/* What a card says about itself. Every value comes from the driver. */
#include "runtime.h"

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    return IN_DRIVER(
        DRIVER(cuDeviceGetAttribute, 2000)(value, (CUdevice_attribute)attribute, device));
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int size, int device) {
    return IN_DRIVER(DRIVER(cuDeviceGetPCIBusId, 4010)(id, size, device));
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *card, int device) {
    memset(card, 0, sizeof *card);
    TRY(driver_start());
    TRY(DRIVER(cuDeviceGetName, 2000)(card->name, sizeof card->name, device));
    TRY(DRIVER(cuDeviceGetUuid, 11040)(&card->uuid, device));
    TRY(DRIVER(cuDeviceTotalMem, 3020)(&card->totalGlobalMem, device));
    int value;
#define READ(field, attribute)                                                                     \
    TRY(cudaDeviceGetAttribute(&value, cudaDevAttr##attribute, device));                           \
    card->field = value
    READ(major, ComputeCapabilityMajor);
    READ(minor, ComputeCapabilityMinor);
    READ(multiProcessorCount, MultiProcessorCount);
    READ(warpSize, WarpSize);
    READ(maxThreadsPerBlock, MaxThreadsPerBlock);
    READ(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
    READ(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor);
    READ(maxThreadsDim[0], MaxBlockDimX);
    READ(maxThreadsDim[1], MaxBlockDimY);
    READ(maxThreadsDim[2], MaxBlockDimZ);
    READ(maxGridSize[0], MaxGridDimX);
    READ(maxGridSize[1], MaxGridDimY);
    READ(maxGridSize[2], MaxGridDimZ);
    READ(regsPerBlock, MaxRegistersPerBlock);
    READ(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
    READ(sharedMemPerBlock, MaxSharedMemoryPerBlock);
    READ(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
    READ(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
    READ(totalConstMem, TotalConstantMemory);
    READ(l2CacheSize, L2CacheSize);
    READ(memPitch, MaxPitch);
    READ(memoryBusWidth, GlobalMemoryBusWidth);
    READ(textureAlignment, TextureAlignment);
    READ(texturePitchAlignment, TexturePitchAlignment);
    READ(pciBusID, PciBusId);
    READ(pciDeviceID, PciDeviceId);
    READ(pciDomainID, PciDomainId);
    READ(integrated, Integrated);
    READ(asyncEngineCount, AsyncEngineCount);
    READ(canMapHostMemory, CanMapHostMemory);
    READ(concurrentKernels, ConcurrentKernels);
    READ(cooperativeLaunch, CooperativeLaunch);
    READ(hostRegisterSupported, HostRegisterSupported);
    READ(managedMemory, ManagedMemory);
    READ(memoryPoolsSupported, MemoryPoolsSupported);
    READ(streamPrioritiesSupported, StreamPrioritiesSupported);
    READ(unifiedAddressing, UnifiedAddressing);
#if CUDART_VERSION < 13000
    READ(clockRate, ClockRate);
    READ(memoryClockRate, MemoryClockRate);
#endif
    return cudaSuccess;
}
