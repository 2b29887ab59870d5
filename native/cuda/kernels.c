/* Kernel launches. A kernel's time is always measured. Its grid and its numeric arguments only say
 * whether it is work that has been measured before.
 *
 * A kernel's first launch may also grow the stack of every thread on the card, for good. That is
 * claimed beforehand, and the launch is refused if it does not fit.
 */
#include <string.h>

#include "cuda/contexts.h"
#include "cuda/layouts.h"
#include "cuda/streams.h"

struct launch {
    CUfunction function;
    uint64_t blocks, threads;
    CUstream stream;
    void **arguments;
};

static inline uint64_t key_of(struct launch launch, uint64_t layout)
{
    uint64_t sizes = rough_size(launch.blocks) << 16 ^ launch.threads;
    void **arguments = launch.arguments;
    for (layout = arguments ? (uint16_t)layout : 0; layout; layout >>= 2, arguments++) {
        uint64_t value = 0;
        if (layout & 1 && *arguments)
            memcpy(&value, *arguments, 4);
        else if (layout & 2 && *arguments)
            memcpy(&value, *arguments, 8);
        sizes = sizes * 16411 + rough_size(value);
    }
    return hash_mix(hash_mix(0, (uintptr_t)launch.function), sizes);
}

static inline __attribute__((always_inline)) struct lane *
launch_begin(struct launch launch, CUstream default_stream, uint64_t layout)
{
    CUstream stream = launch.stream ? launch.stream : default_stream;
    if (!is_metered())
        return work_begin(stream, 0);
    uint64_t key = key_of(launch, layout);
    if (unlikely(launch.threads == 1 && launch.blocks == 1))
        return meter_begin_single_thread(queue_of(stream), key);
    return meter_begin(queue_of(stream), key);
}

static CUresult finish_first(CUresult result, struct stack_growth growth, CUfunction function,
                             uint64_t layout)
{
    if (result == CUDA_SUCCESS)
        poke(layout_slot(function), layout);
    else
        context_return_stack(growth);
    return result;
}

/* With nothing to meter, a familiar kernel's launch is a few tests and a jump. The rest is kept out
 * of its way. */
#define LAUNCH_HOOK(name, parameters, passed, default_stream, described)                           \
    static COLD CUresult first_##name parameters                                                   \
    {                                                                                              \
        struct launch launch = described;                                                          \
        struct stack_growth growth;                                                                \
        if (!context_claim_stack(&growth, kernel_frame_bytes(launch.function)))                    \
            return CUDA_ERROR_OUT_OF_MEMORY;                                                       \
        uint64_t layout = layout_learn(launch.function);                                           \
        struct lane *lane = launch_begin(launch, default_stream, layout);                          \
        return finish_first(work_end(lane, real.name passed), growth, launch.function, layout);    \
    }                                                                                              \
    static __attribute__((noinline)) CUresult metered_##name parameters                            \
    {                                                                                              \
        ENTER(name);                                                                               \
        struct launch launch = described;                                                          \
        uint64_t layout = peek(layout_slot(launch.function));                                      \
        if (unlikely(!layout_is_of(layout, launch.function)))                                      \
            return first_##name passed;                                                            \
        struct lane *lane = launch_begin(launch, default_stream, layout);                          \
        return work_end(lane, real.name passed);                                                   \
    }                                                                                              \
    CUresult name parameters                                                                       \
    {                                                                                              \
        if (current_mode() == UNMETERED && peek(&work_noted) && real.name) {                       \
            CUfunction launched = (described).function;                                            \
            if (likely(layout_is_of(peek(layout_slot(launched)), launched)))                       \
                return real.name passed;                                                           \
        }                                                                                          \
        return metered_##name passed;                                                              \
    }

#define SHAPE                                                                                      \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z, unsigned shared_bytes
#define SHAPE_ARGUMENTS grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes
#define FROM_SHAPE                                                                                 \
    ((struct launch){function, (uint64_t)grid_x * grid_y * grid_z,                                 \
                     (uint64_t)block_x * block_y * block_z, stream, arguments})
#define FROM_CONFIG(config, function, arguments)                                                   \
    ((struct launch){function,                                                                     \
                     (uint64_t)(config)->gridDimX * (config)->gridDimY * (config)->gridDimZ,       \
                     (uint64_t)(config)->blockDimX * (config)->blockDimY * (config)->blockDimZ,    \
                     (config)->hStream, arguments})
/* A launch that the driver will refuse. */
#define NOTHING ((struct launch){0})

#define LAUNCH_HOOKS(suffix, default_stream)                                                       \
    LAUNCH_HOOK(cuLaunchKernel##suffix,                                                            \
                (CUfunction function, SHAPE, CUstream stream, void **arguments, void **extra),     \
                (function, SHAPE_ARGUMENTS, stream, arguments, extra), default_stream, FROM_SHAPE) \
    LAUNCH_HOOK(cuLaunchCooperativeKernel##suffix,                                                 \
                (CUfunction function, SHAPE, CUstream stream, void **arguments),                   \
                (function, SHAPE_ARGUMENTS, stream, arguments), default_stream, FROM_SHAPE)        \
    LAUNCH_HOOK(cuLaunchKernelEx##suffix,                                                          \
                (const CUlaunchConfig *config, CUfunction function, void **arguments,              \
                 void **extra),                                                                    \
                (config, function, arguments, extra), default_stream,                              \
                config ? FROM_CONFIG(config, function, arguments) : NOTHING)

LAUNCH_HOOKS(, CU_STREAM_LEGACY)
LAUNCH_HOOKS(_ptsz, CU_STREAM_PER_THREAD)

/* A slice has one card, so only a list of one can succeed. */
LAUNCH_HOOK(cuLaunchCooperativeKernelMultiDevice,
            (CUDA_LAUNCH_PARAMS * list, unsigned count, unsigned flags), (list, count, flags),
            CU_STREAM_LEGACY,
            list && count ? FROM_CONFIG(list, list->function, list->kernelParams) : NOTHING)
