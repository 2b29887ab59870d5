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

/* As it would be after a wake. */
static uint64_t free_bytes_when_parked(void)
{
    return size_beyond(vram_available(), peek(&slice.slot->parked_bytes));
}

/* Unless the process is parked, the driver is still asked, for its errors: no context, a lost card,
 * a failed kernel. `most` is the largest figure that this version of the calls can give. */
#define QUERY_HOOKS(suffix, type, most)                                                            \
    static CUresult give##suffix(type *free, type *total, uint64_t (*count_free)(void))            \
    {                                                                                              \
        if (free)                                                                                  \
            *free = (type)size_at_most(count_free(), most);                                        \
        if (total)                                                                                 \
            *total = (type)size_at_most(slice_vram_bytes(), most);                                 \
        return CUDA_SUCCESS;                                                                       \
    }                                                                                              \
    CUresult cuMemGetInfo##suffix(type *free, type *total)                                         \
    {                                                                                              \
        ENTER_OR_ANSWER(cuMemGetInfo##suffix, give##suffix(free, total, free_bytes_when_parked));  \
        CUresult result = real.cuMemGetInfo##suffix(free, total);                                  \
        return result ? result : give##suffix(free, total, free_bytes);                            \
    }                                                                                              \
    CUresult cuDeviceTotalMem##suffix(type *bytes, CUdevice device)                                \
    {                                                                                              \
        ENTER_OR_ANSWER(cuDeviceTotalMem##suffix, device == own_device                             \
                                                      ? give##suffix(NULL, bytes, free_bytes)      \
                                                      : CUDA_ERROR_INVALID_DEVICE);                \
        CUresult result = real.cuDeviceTotalMem##suffix(bytes, device);                            \
        return result ? result : give##suffix(NULL, bytes, free_bytes);                            \
    }

QUERY_HOOKS(, unsigned, UINT_MAX)
QUERY_HOOKS(_v2, size_t, SIZE_MAX)
