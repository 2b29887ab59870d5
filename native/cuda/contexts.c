/* Each context is charged for what the driver keeps for it, and its end frees its blocks. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/meter.h"
#include "core/slice.h"
#include "cuda/layouts.h"
#include "cuda/memory.h"
#include "cuda/streams.h"

/* A fit to published figures, from 100 MiB on a T4 to 520 MiB on an H100. */
#define CONTEXT_BASE_BYTES (32 * MIB)
#define CONTEXT_BYTES_PER_THREAD 1894

struct context primary;

/* Held across the driver's call, so that a handle cannot be reused before its record is. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t resident_threads(void)
{
    int processors = 0, threads = 0;
    REAL(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, own_device);
    REAL(cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
         own_device);
    return (uint64_t)processors * (uint64_t)threads;
}

static uint64_t overhead_bytes(void)
{
    if (slice.limits.context_bytes >= 0)
        return (uint64_t)slice.limits.context_bytes;
    return size_round(CONTEXT_BASE_BYTES + resident_threads() * CONTEXT_BYTES_PER_THREAD,
                      GRANULE_BYTES);
}

static bool primary_is_active(bool if_unknown)
{
    unsigned flags;
    int active;
    return REAL(cuDevicePrimaryCtxGetState, own_device, &flags, &active) ? if_unknown : active;
}

static struct context *find(CUcontext handle)
{
    struct context *context = primary.next;
    while (context && context->handle != handle)
        context = context->next;
    return context;
}

/* Any context that was not created in our sight is the primary one, or a green one within it. */
struct context *context_find_current(void)
{
    CUcontext handle = NULL;
    REAL(cuCtxGetCurrent, &handle);
    struct context *context = handle ? find(handle) : NULL;
    if (context)
        return context;
    if (handle && !primary.live && pthread_mutex_trylock(&lock) == 0) {
        /* The runtime has private ways to bring the primary context up. */
        if (!primary.live && primary_is_active(false)) {
            books_charge(primary.overhead_bytes = overhead_bytes());
            primary.live = true;
        }
        pthread_mutex_unlock(&lock);
    }
    return &primary;
}

static void drop_contents(struct context *context)
{
    books_refund(blocks_clear(&context->blocks));
    arrays_drop_context(context);
    for (size_t limit = 0; limit < COUNT_OF(context->limits); limit++)
        books_refund(context->limits[limit].extra_bytes);
    memset(context->limits, 0, sizeof context->limits);
    layouts_forget();
    memory_refresh();
}

static void drop(struct context *context)
{
    drop_contents(context);
    books_refund(atomic_exchange(&context->overhead_bytes, 0));
    context->live = false;
    context->handle = NULL;
    context->users = 0;
}

/* Takes the lock, unless it fails. */
static CUresult begin(struct claim *claim, CUdevice device, bool is_primary)
{
    if (device != own_device)
        return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&lock);
    uint64_t bytes = is_primary && primary.live ? 0 : overhead_bytes();
    if (memory_claim(claim, bytes, bytes))
        return CUDA_SUCCESS;
    pthread_mutex_unlock(&lock);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult finish(struct claim *claim, CUresult result, struct context *context)
{
    books_settle(claim, result ? 0 : claim->bytes);
    if (result == CUDA_SUCCESS) {
        context->overhead_bytes += claim->bytes;
        context->live = true;
        context->users++;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult finish_create(struct claim *claim, CUresult result, const CUcontext *handle)
{
    struct context *context = result ? NULL : find(NULL);
    if (!result && !context && (context = calloc(1, sizeof *context))) {
        context->next = primary.next;
        primary.next = context;
    }
    if (context) {
        context->handle = *handle;
        many_contexts = true;
    } else if (result == CUDA_SUCCESS) {
        REAL(cuCtxDestroy_v2, *handle);
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    return finish(claim, result, context);
}

#define CREATE(name, ...)                                                                          \
    ENTER(name);                                                                                   \
    struct claim claim;                                                                            \
    CUresult refusal = begin(&claim, device, false);                                               \
    return refusal ? refusal : finish_create(&claim, real.name(handle, __VA_ARGS__), handle)

CUresult cuCtxCreate(CUcontext *handle, unsigned flags, CUdevice device)
{
    CREATE(cuCtxCreate, flags, device);
}

CUresult cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice device)
{
    CREATE(cuCtxCreate_v2, flags, device);
}

CUresult cuCtxCreate_v3(CUcontext *handle, CUexecAffinityParam *affinities, int count,
                        unsigned flags, CUdevice device)
{
    CREATE(cuCtxCreate_v3, affinities, count, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *handle, CUctxCreateParams *parameters, unsigned flags,
                        CUdevice device)
{
    CREATE(cuCtxCreate_v4, parameters, flags, device);
}

static CUresult destroy(__typeof__(cuCtxDestroy) *call, CUcontext handle, bool only_if_last)
{
    pthread_mutex_lock(&lock);
    struct context *context = handle ? find(handle) : NULL;
    bool ends = context && (!only_if_last || context->users == 1);
    meter_pause();
    CUresult result = call(handle);
    meter_resume();
    if (result == CUDA_SUCCESS && ends)
        drop(context);
    else if (result == CUDA_SUCCESS && context)
        context->users--;
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult cuCtxDestroy(CUcontext handle)
{
    ENTER(cuCtxDestroy);
    return destroy(real.cuCtxDestroy, handle, false);
}

CUresult cuCtxDestroy_v2(CUcontext handle)
{
    ENTER(cuCtxDestroy_v2);
    return destroy(real.cuCtxDestroy_v2, handle, false);
}

CUresult cuCtxDetach(CUcontext handle)
{
    ENTER(cuCtxDetach);
    return destroy(real.cuCtxDetach, handle, true);
}

CUresult cuCtxAttach(CUcontext *handle, unsigned flags)
{
    ENTER(cuCtxAttach);
    pthread_mutex_lock(&lock);
    CUresult result = real.cuCtxAttach(handle, flags);
    struct context *context = result ? NULL : find(*handle);
    if (context)
        context->users++;
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    ENTER(cuDevicePrimaryCtxRetain);
    struct claim claim;
    CUresult refusal = begin(&claim, device, true);
    return refusal ? refusal
                   : finish(&claim, real.cuDevicePrimaryCtxRetain(handle, device), &primary);
}

/* A green context retains the primary one. */
CUresult cuGreenCtxCreate(CUgreenCtx *handle, CUdevResourceDesc resources, CUdevice device,
                          unsigned flags)
{
    ENTER(cuGreenCtxCreate);
    struct claim claim;
    CUresult refusal = begin(&claim, device, true);
    if (refusal)
        return refusal;
    many_contexts = true;
    return finish(&claim, real.cuGreenCtxCreate(handle, resources, device, flags), &primary);
}

enum release { RELEASE, RESET, GREEN };

/* The meter's events die with their context, so it lets go of them if this could be the end. */
static bool begin_release(enum release how)
{
    pthread_mutex_lock(&lock);
    bool may_end = how != RELEASE || primary.users <= 1;
    if (may_end)
        meter_pause();
    return may_end;
}

static CUresult finish_release(enum release how, bool may_end, CUresult result)
{
    if (may_end)
        meter_resume();
    if (result == CUDA_SUCCESS) {
        unsigned users = primary.users - (how != RESET && primary.users);
        if (!primary_is_active(how != RESET && users))
            drop(&primary);
        else if (how == RESET)
            drop_contents(&primary);
        /* Whether a reset also releases varies, and too low a count is the safe error. */
        primary.users = primary.live && how != RESET ? users : 0;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

#define RELEASE_HOOK(name, how, type)                                                              \
    CUresult name(type argument)                                                                   \
    {                                                                                              \
        ENTER(name);                                                                               \
        bool may_end = begin_release(how);                                                         \
        return finish_release(how, may_end, real.name(argument));                                  \
    }

RELEASE_HOOK(cuDevicePrimaryCtxRelease, RELEASE, CUdevice)
RELEASE_HOOK(cuDevicePrimaryCtxRelease_v2, RELEASE, CUdevice)
RELEASE_HOOK(cuDevicePrimaryCtxReset, RESET, CUdevice)
RELEASE_HOOK(cuDevicePrimaryCtxReset_v2, RESET, CUdevice)
RELEASE_HOOK(cuGreenCtxDestroy, GREEN, CUgreenCtx)

/* The stack, the printf buffer and the heap. Their first sizes are part of the overhead, and this
 * is what a new value takes beyond that. */
static uint64_t extra_bytes(struct context_limit *state, CUlimit limit, size_t before, size_t value)
{
    uint64_t copies = limit == CU_LIMIT_STACK_SIZE ? resident_threads() : 1;
    if (!state->known)
        state->first_bytes = size_times(before, copies);
    state->known = true;
    uint64_t bytes = size_times(value, copies);
    return bytes > state->first_bytes ? bytes - state->first_bytes : 0;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    ENTER(cuCtxSetLimit);
    size_t before;
    if (limit > CU_LIMIT_MALLOC_HEAP_SIZE || REAL(cuCtxGetLimit, &before, limit))
        return real.cuCtxSetLimit(limit, value);
    struct context_limit *state = &context_current()->limits[limit];

    pthread_mutex_lock(&lock);
    uint64_t extra = extra_bytes(state, limit, before, value);
    uint64_t growth = extra > state->extra_bytes ? extra - state->extra_bytes : 0;
    struct claim claim;
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    if (memory_claim(&claim, growth, growth)) {
        result = real.cuCtxSetLimit(limit, value);
        books_settle(&claim, result ? 0 : growth);
    }
    if (result == CUDA_SUCCESS) {
        books_refund(state->extra_bytes + growth - extra);
        state->extra_bytes = extra;
        layouts_forget();
    }
    pthread_mutex_unlock(&lock);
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

    pthread_mutex_lock(&lock);
    uint64_t extra = extra_bytes(state, CU_LIMIT_STACK_SIZE, before, frame_bytes);
    uint64_t bytes = extra > state->extra_bytes ? extra - state->extra_bytes : 0;
    struct claim claim;
    bool fits = memory_claim(&claim, bytes, bytes);
    if (fits) {
        books_settle(&claim, bytes);
        state->extra_bytes += bytes;
        *growth = (struct stack_growth){context, bytes};
    }
    pthread_mutex_unlock(&lock);
    return fits;
}

void context_return_stack(struct stack_growth growth)
{
    if (!growth.bytes)
        return;
    pthread_mutex_lock(&lock);
    uint64_t *extra = &growth.context->limits[CU_LIMIT_STACK_SIZE].extra_bytes;
    uint64_t bytes = growth.bytes < *extra ? growth.bytes : *extra;
    *extra -= bytes;
    books_refund(bytes);
    /* Another thread's kernel may have counted on it. */
    layouts_forget();
    pthread_mutex_unlock(&lock);
}
