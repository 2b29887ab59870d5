#include "cuda/contexts.h"

#include "core/slice.h"
#include "cuda/entry.h"
#include "cuda/holding.h"
#include "cuda/layouts.h"
#include "cuda/memory.h"

/* A fit to published figures, from 100 MiB on a T4 to 520 MiB on an H100. */
#define CONTEXT_BASE_BYTES (32 * MIB)
#define CONTEXT_BYTES_PER_THREAD 1894

pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t resident_threads(void)
{
    int processors = 0, threads = 0;
    REAL(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, own_device);
    REAL(cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
         own_device);
    return (uint64_t)processors * (uint64_t)threads;
}

uint64_t context_overhead_bytes(void)
{
    if (slice.limits.context_bytes >= 0)
        return (uint64_t)slice.limits.context_bytes;
    return size_round(CONTEXT_BASE_BYTES + resident_threads() * CONTEXT_BYTES_PER_THREAD,
                      GRANULE_BYTES);
}

/* Any context that was not created in our sight is the primary one, or a green one within it. */
struct context *context_find_current(void)
{
    CUcontext handle = NULL;
    REAL(cuCtxGetCurrent, &handle);
    struct context *context = handle ? context_find(handle) : NULL;
    if (context)
        return context;
    if (handle && !primary.live && pthread_mutex_trylock(&contexts_lock) == 0) {
        /* The runtime has private ways to bring the primary context up. */
        if (!primary.live && primary_is_active(false)) {
            vram_charge(primary.overhead_bytes = context_overhead_bytes());
            primary_handle = handle;
            primary.live = true;
        }
        pthread_mutex_unlock(&contexts_lock);
    }
    return &primary;
}

/* The stack, the printf buffer and the heap. Their first sizes are part of the overhead, and this
 * is what a new value takes beyond that. */
static uint64_t extra_bytes(struct context_limit *state, CUlimit limit, size_t before, size_t value)
{
    uint64_t copies = limit == CU_LIMIT_STACK_SIZE ? resident_threads() : 1;
    if (!state->known)
        state->first_bytes = size_times(before, copies);
    state->known = true;
    return size_beyond(size_times(value, copies), state->first_bytes);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    ENTER(cuCtxSetLimit);
    size_t before;
    if (limit > CU_LIMIT_MALLOC_HEAP_SIZE || REAL(cuCtxGetLimit, &before, limit))
        return real.cuCtxSetLimit(limit, value);
    struct context_limit *state = &context_current()->limits[limit];

    pthread_mutex_lock(&contexts_lock);
    uint64_t extra = extra_bytes(state, limit, before, value);
    uint64_t growth = size_beyond(extra, state->extra_bytes);
    struct claim claim;
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    if (memory_claim(&claim, growth, growth)) {
        result = real.cuCtxSetLimit(limit, value);
        vram_settle(&claim, result ? 0 : growth);
    }
    if (result == CUDA_SUCCESS) {
        vram_refund(state->extra_bytes + growth - extra);
        state->extra_bytes = extra;
        layouts_forget();
    }
    pthread_mutex_unlock(&contexts_lock);
    return result;
}

bool context_claim_stack(struct stack_growth *growth, uint64_t frame_bytes)
{
    *growth = (struct stack_growth){0};
    size_t before;
    if (!frame_bytes || REAL(cuCtxGetLimit, &before, CU_LIMIT_STACK_SIZE) || frame_bytes <= before)
        return true;
    struct context *context = context_current();
    struct context_limit *state = &context->limits[CU_LIMIT_STACK_SIZE];

    pthread_mutex_lock(&contexts_lock);
    uint64_t extra = extra_bytes(state, CU_LIMIT_STACK_SIZE, before, frame_bytes);
    uint64_t bytes = size_beyond(extra, state->extra_bytes);
    struct claim claim;
    bool fits = memory_claim(&claim, bytes, bytes);
    if (fits) {
        vram_settle(&claim, bytes);
        state->extra_bytes += bytes;
        *growth = (struct stack_growth){context, bytes};
    }
    pthread_mutex_unlock(&contexts_lock);
    return fits;
}

void context_return_stack(struct stack_growth growth)
{
    if (!growth.bytes)
        return;
    pthread_mutex_lock(&contexts_lock);
    uint64_t *extra = &growth.context->limits[CU_LIMIT_STACK_SIZE].extra_bytes;
    uint64_t bytes = growth.bytes < *extra ? growth.bytes : *extra;
    *extra -= bytes;
    vram_refund(bytes);
    /* Another thread's kernel may have counted on it. */
    layouts_forget();
    pthread_mutex_unlock(&contexts_lock);
}
