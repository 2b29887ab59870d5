/* HIP, or with -DHSA the two layers below it, reduced to the calls that they make of each other.
 * It is preloaded behind the slice's library, so its ioctl stands for the kernel. */
#include <stddef.h>

#include "hip/kfd.h"

enum { MEMORY_AVAILABLE = 0xA015, MOST_BLOCKS = 1 << 18 };

int hsa_agent_get_info(uint64_t agent, int attribute, void *value);

#ifdef HSA
#include <stdarg.h>

/* Like the kernel, it gives out the same numbers again. */
int ioctl(int file, unsigned long request, ...)
{
    static uint64_t freed[MOST_BLOCKS], freed_count, last_handle;
    va_list rest;
    va_start(rest, request);
    struct kfd_ioctl_alloc_memory_of_gpu_args *arguments = va_arg(rest, void *);
    va_end(rest);
    if (request == AMDKFD_IOC_ALLOC_MEMORY_OF_GPU)
        arguments->handle = freed_count ? freed[--freed_count] : ++last_handle;
    else if (request == AMDKFD_IOC_FREE_MEMORY_OF_GPU)
        freed[freed_count++] = *(uint64_t *)arguments;
    return file < 0 ? 0 : -1;
}

int hsa_agent_get_info(uint64_t agent, int attribute, void *value)
{
    struct kfd_ioctl_get_available_memory_args arguments = {UINT64_C(64) << 30, agent, attribute};
    int result = ioctl(-1, AMDKFD_IOC_AVAILABLE_MEMORY, &arguments);
    *(uint64_t *)value = arguments.available;
    return result;
}
#else
int hipMalloc(uint64_t *block, size_t size)
{
    struct kfd_ioctl_alloc_memory_of_gpu_args arguments = {.size = size,
                                                           .flags = KFD_IOC_ALLOC_MEM_FLAGS_VRAM};
    int result = ioctl(-1, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &arguments);
    *block = arguments.handle;
    return result ? 2 : 0;
}

int hipFree(uint64_t block) { return ioctl(-1, AMDKFD_IOC_FREE_MEMORY_OF_GPU, &block); }

/* It has no size but what is free. */
int hipMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    int result = hsa_agent_get_info(0, MEMORY_AVAILABLE, free_bytes);
    *total_bytes = *free_bytes;
    return result;
}

/* A launch only writes to memory. */
int hipMemsetAsync(void) { return 0; }
int hipDeviceSynchronize(void) { return 0; }
#endif
