/* Queries of the card's size and free memory, which answer with the slice's. */
#include <limits.h>

#include "core/slice.h"
#include "cuda/contexts.h"
#include "cuda/entry.h"
#include "cuda/memory.h"

static uint64_t free_bytes(void)
{
    context_current();
    memory_refresh();
    return vram_available();
}

/* The driver is still asked, for its errors: no context, a lost card, a failed kernel. `most` is
 * the largest figure that this version of the calls can give. */
#define QUERY_HOOKS(suffix, type, most)                                                            \
    CUresult cuMemGetInfo##suffix(type *free, type *total)                                         \
    {                                                                                              \
        ENTER(cuMemGetInfo##suffix);                                                               \
        CUresult result = real.cuMemGetInfo##suffix(free, total);                                  \
        if (result == CUDA_SUCCESS && free)                                                        \
            *free = (type)size_at_most(free_bytes(), most);                                        \
        if (result == CUDA_SUCCESS && total)                                                       \
            *total = (type)size_at_most(slice_vram_bytes(), most);                                 \
        return result;                                                                             \
    }                                                                                              \
    CUresult cuDeviceTotalMem##suffix(type *bytes, CUdevice device)                                \
    {                                                                                              \
        ENTER(cuDeviceTotalMem##suffix);                                                           \
        CUresult result = real.cuDeviceTotalMem##suffix(bytes, device);                            \
        if (result == CUDA_SUCCESS)                                                                \
            *bytes = (type)size_at_most(slice_vram_bytes(), most);                                 \
        return result;                                                                             \
    }

QUERY_HOOKS(, unsigned, UINT_MAX)
QUERY_HOOKS(_v2, size_t, SIZE_MAX)
