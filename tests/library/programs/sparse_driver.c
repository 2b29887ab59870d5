/* A driver of 16 GiB with only the calls that no program can do without. */
#include <stddef.h>
#include <stdint.h>

static uint64_t next_address = UINT64_C(1) << 40;

int cuInit(void) { return 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDevicePrimaryCtxRetain(void **context) { return *context = &next_address, 0; }
int cuCtxGetCurrent(void **context) { return *context = &next_address, 0; }
int cuCtxSynchronize(void) { return 0; }
int cuLaunchKernel(void) { return 0; }
int cuMemFree_v2(void) { return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { return *free = *total = (size_t)16 << 30, 0; }
int cuMemAlloc_v2(uint64_t *address, size_t size) { return *address = next_address += size, 0; }

/* There, but of no use. */
int cuDeviceGetUuid(void) { return 801; }
int cuEventCreate(void) { return 801; }
int cuStreamIsCapturing(void) { return 801; }
