/* Arrays. The driver does not say what one takes, so that is estimated from its shape. */
#include "cuda/arrays.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/map.h"
#include "cuda/entry.h"
#include "cuda/memory.h"
#include "cuda/virtual.h"

#define ROW_BYTES 512
#define MOST_LEVELS 32

struct array {
    struct entry entry;
    uint64_t bytes;
    struct context *context;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map arrays;

static uint64_t element_bytes(unsigned format, unsigned channels)
{
    switch (format) {
    case 0x01:
    case 0x08:
        return channels;
    case 0x02:
    case 0x09:
    case 0x10:
        return UINT64_C(2) * channels;
    case 0x03:
    case 0x0a:
    case 0x20:
        return UINT64_C(4) * channels;
    }
    if (format >= 0x91 && format <= 0x9e) /* Block-compressed. */
        return 1;
    if (format >= 0xc0 && format <= 0xcb) /* Normalised: 8 or 16 bits, by 1, 2 or 4 channels. */
        return (uint64_t)((format - 0xc0) / 3 % 2 + 1) << (format - 0xc0) % 3;
    return format == 0xb0 ? 2 : 8; /* NV12, or the widest of the other video formats. */
}

static uint64_t at_least_one(uint64_t extent) { return extent ? extent : 1; }

static uint64_t estimate(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    if (shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    bool layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t element = element_bytes(shape->Format, shape->NumChannels), bytes = 0;
    for (unsigned level = 0; level < at_least_one(levels) && level < MOST_LEVELS; level++) {
        uint64_t width = shape->Width >> level, height = shape->Height >> level;
        uint64_t depth = layers ? shape->Depth : shape->Depth >> level;
        if (!width && !height && (layers || !depth))
            break;
        uint64_t row = size_round(size_times(at_least_one(width), element), ROW_BYTES);
        bytes += size_times(row, size_times(at_least_one(height), at_least_one(depth)));
    }
    return bytes > GRANULE_BYTES / 2 ? size_round(bytes, GRANULE_BYTES) : bytes;
}

static struct array *begin(struct claim *claim, CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels)
{
    uint64_t bytes = estimate(&shape, levels);
    struct array *array = malloc(sizeof *array);
    if (!array || !memory_claim(claim, bytes, bytes)) {
        free(array);
        return NULL;
    }
    *array = (struct array){.bytes = bytes, .context = context_current()};
    return array;
}

static CUresult finish(struct claim *claim, struct array *array, CUresult result, void *handle)
{
    vram_settle(claim, result ? 0 : array->bytes);
    if (result) {
        free(array);
        return result;
    }
    pthread_mutex_lock(&lock);
    map_add(&arrays, &array->entry, (uintptr_t)handle);
    pthread_mutex_unlock(&lock);
    return result;
}

#define CREATE_HOOK(name, parameters, passed, depth, flags, levels)                                \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ENTER(name);                                                                               \
        if (!shape)                                                                                \
            return real.name passed;                                                               \
        struct claim claim;                                                                        \
        CUDA_ARRAY3D_DESCRIPTOR full = {shape->Width,  shape->Height,      depth,                  \
                                        shape->Format, shape->NumChannels, flags};                 \
        struct array *array = begin(&claim, full, levels);                                         \
        if (!array)                                                                                \
            return CUDA_ERROR_OUT_OF_MEMORY;                                                       \
        CUresult result = real.name passed;                                                        \
        return finish(&claim, array, result, result ? NULL : *handle);                             \
    }
#define ARRAY_HOOK(name, shape_type, depth, flags)                                                 \
    CREATE_HOOK(name, (CUarray * handle, const shape_type *shape), (handle, shape), depth, flags, 1)

ARRAY_HOOK(cuArrayCreate, CUDA_ARRAY_DESCRIPTOR_v1, 0, 0)
ARRAY_HOOK(cuArrayCreate_v2, CUDA_ARRAY_DESCRIPTOR, 0, 0)
ARRAY_HOOK(cuArray3DCreate, CUDA_ARRAY3D_DESCRIPTOR_v1, shape->Depth, shape->Flags)
ARRAY_HOOK(cuArray3DCreate_v2, CUDA_ARRAY3D_DESCRIPTOR, shape->Depth, shape->Flags)
CREATE_HOOK(cuMipmappedArrayCreate,
            (CUmipmappedArray * handle, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels),
            (handle, shape, levels), shape->Depth, shape->Flags, levels)

static void drop(struct array *array)
{
    virtual_drop_array((void *)array->entry.key);
    vram_refund(array->bytes);
    map_remove(&arrays, &array->entry);
    free(array);
}

/* The lock is held across the driver's call, so that the handle cannot be reused too early. */
#define DESTROY_HOOK(name, type)                                                                   \
    CUresult name(type handle)                                                                     \
    {                                                                                              \
        ENTER_OR_POSTPONE(name, handle, 0);                                                        \
        pthread_mutex_lock(&lock);                                                                 \
        CUresult result = real.name(handle);                                                       \
        struct array *array = result ? NULL : map_find(&arrays, (uintptr_t)handle);                \
        if (array)                                                                                 \
            drop(array);                                                                           \
        pthread_mutex_unlock(&lock);                                                               \
        return result;                                                                             \
    }

DESTROY_HOOK(cuArrayDestroy, CUarray)
DESTROY_HOOK(cuMipmappedArrayDestroy, CUmipmappedArray)

void arrays_drop_context(struct context *context)
{
    pthread_mutex_lock(&lock);
    for (struct array *array = map_next(&arrays, NULL), *next; array; array = next) {
        next = map_next(&arrays, &array->entry);
        if (array->context == context)
            drop(array);
    }
    pthread_mutex_unlock(&lock);
}
