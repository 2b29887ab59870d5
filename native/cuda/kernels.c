/* Kernel launches. A kernel's time is always measured. Its grid and its numeric arguments only say
 * whether it is work that has been measured before.
 */
#include <string.h>

#include "cuda/streams.h"

#define LAYOUT_COUNT 4096
#define ARGUMENTS_READ 8
#define LAYOUT_BITS (2 * ARGUMENTS_READ)

/* A kernel's handle, and below it two bits for each of its first arguments: its size in words of
 * four bytes, or 0 if it is not a number. */
static _Atomic uint64_t layouts[LAYOUT_COUNT];

void kernels_forget(void)
{
    for (size_t index = 0; index < LAYOUT_COUNT; index++) {
        if (peek(&layouts[index]))
            poke(&layouts[index], 0);
    }
}

static COLD uint64_t learn_layout(CUfunction function)
{
    uint64_t layout = (uintptr_t)function << LAYOUT_BITS;
    size_t offset, size;
    /* A launch takes either kind of handle. */
    bool is_kernel =
        REAL(cuFuncGetParamInfo, function, 0, &offset, &size) == CUDA_ERROR_INVALID_HANDLE;
    for (size_t index = 0; index < ARGUMENTS_READ; index++) {
        if (is_kernel ? REAL(cuKernelGetParamInfo, (CUkernel)function, index, &offset, &size)
                      : REAL(cuFuncGetParamInfo, function, index, &offset, &size))
            break;
        if (size == 4 || size == 8)
            layout |= size / 4 << 2 * index;
    }
    return layout;
}

static inline uint64_t key_of(CUfunction function, uint64_t blocks, uint64_t threads,
                              void **arguments)
{
    uint64_t key = hash_mix(0, (uintptr_t)function);
    _Atomic uint64_t *known = &layouts[key % LAYOUT_COUNT];
    uint64_t layout = peek(known), sizes = rough_size(blocks) << 16 ^ threads;
    if (unlikely(layout >> LAYOUT_BITS != (uintptr_t)function))
        poke(known, layout = learn_layout(function));
    for (layout = arguments ? (uint16_t)layout : 0; layout; layout >>= 2, arguments++) {
        uint64_t value = 0;
        if (layout & 1 && *arguments)
            memcpy(&value, *arguments, 4);
        else if (layout & 2 && *arguments)
            memcpy(&value, *arguments, 8);
        sizes = sizes * 16411 + rough_size(value);
    }
    return hash_mix(key, sizes);
}

#define SHAPE                                                                                      \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z, unsigned shared_bytes
#define SHAPE_ARGUMENTS grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes
#define SHAPE_KEY                                                                                  \
    key_of(function, (uint64_t)grid_x * grid_y * grid_z, (uint64_t)block_x * block_y * block_z,    \
           arguments)
#define CONFIG_KEY(config, function, arguments)                                                    \
    key_of(function, (uint64_t)(config)->gridDimX * (config)->gridDimY * (config)->gridDimZ,       \
           (uint64_t)(config)->blockDimX * (config)->blockDimY * (config)->blockDimZ, arguments)

/* With nothing to meter, a launch is two tests and a jump. The rest is kept out of its way. */
#define LAUNCH_HOOK(name, parameters, passed, stream, default_stream, key)                         \
    static __attribute__((noinline)) CUresult metered_##name parameters                            \
    {                                                                                              \
        ENTER(name);                                                                               \
        struct lane *lane = work_begin((stream) ? (stream) : default_stream,                       \
                                       current_mode() == METERED ? (key) : 0);                     \
        return work_end(lane, real.name passed);                                                   \
    }                                                                                              \
    CUresult name parameters                                                                       \
    {                                                                                              \
        if (current_mode() == UNMETERED && peek(&work_noted) && real.name)                         \
            return real.name passed;                                                               \
        return metered_##name passed;                                                              \
    }

#define LAUNCH_HOOKS(suffix, default_stream)                                                       \
    LAUNCH_HOOK(cuLaunchKernel##suffix,                                                            \
                (CUfunction function, SHAPE, CUstream stream, void **arguments, void **extra),     \
                (function, SHAPE_ARGUMENTS, stream, arguments, extra), stream, default_stream,     \
                SHAPE_KEY)                                                                         \
    LAUNCH_HOOK(cuLaunchCooperativeKernel##suffix,                                                 \
                (CUfunction function, SHAPE, CUstream stream, void **arguments),                   \
                (function, SHAPE_ARGUMENTS, stream, arguments), stream, default_stream, SHAPE_KEY) \
    LAUNCH_HOOK(cuLaunchKernelEx##suffix,                                                          \
                (const CUlaunchConfig *config, CUfunction function, void **arguments,              \
                 void **extra),                                                                    \
                (config, function, arguments, extra), config ? config->hStream : NULL,             \
                default_stream, config ? CONFIG_KEY(config, function, arguments) : 1)

LAUNCH_HOOKS(, CU_STREAM_LEGACY)
LAUNCH_HOOKS(_ptsz, CU_STREAM_PER_THREAD)

/* A slice has one card, so only a list of one can succeed. */
LAUNCH_HOOK(cuLaunchCooperativeKernelMultiDevice,
            (CUDA_LAUNCH_PARAMS * list, unsigned count, unsigned flags), (list, count, flags),
            list && count ? list->hStream : NULL, CU_STREAM_LEGACY,
            list && count ? CONFIG_KEY(list, list->function, list->kernelParams) : 1)

#define UNLOAD_HOOK(name, type)                                                                    \
    CUresult name(type handle)                                                                     \
    {                                                                                              \
        ENTER(name);                                                                               \
        kernels_forget();                                                                          \
        return real.name(handle);                                                                  \
    }

UNLOAD_HOOK(cuModuleUnload, CUmodule)
UNLOAD_HOOK(cuLibraryUnload, CUlibrary)
