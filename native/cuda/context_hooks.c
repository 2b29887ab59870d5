/* Creating a context is charged for what the driver keeps for it. Its end refunds all it held. */
#include <stdlib.h>
#include <string.h>

#include "core/lanes.h"
#include "cuda/arrays.h"
#include "cuda/entry.h"
#include "cuda/holding.h"
#include "cuda/layouts.h"
#include "cuda/memory.h"
#include "cuda/timers.h"

static void drop_contents(struct context *context)
{
    vram_refund(blocks_clear(&context->blocks));
    arrays_drop_context(context);
    for (size_t limit = 0; limit < COUNT_OF(context->limits); limit++)
        vram_refund(context->limits[limit].extra_bytes);
    memset(context->limits, 0, sizeof context->limits);
    layouts_forget();
    memory_refresh();
}

static void drop(struct context *context)
{
    drop_contents(context);
    vram_refund(atomic_exchange(&context->overhead_bytes, 0));
    created_contexts -= context != &primary;
    context->live = false;
    context->handle = NULL;
    context->users = 0;
}

/* Takes the lock, unless it fails. */
static CUresult begin(struct claim *claim, CUdevice device, bool is_primary)
{
    if (device != own_device)
        return CUDA_ERROR_INVALID_DEVICE;
    CUresult refusal = begin_taking();
    if (refusal)
        return refusal;
    pthread_mutex_lock(&contexts_lock);
    uint64_t bytes = is_primary && primary.live ? 0 : context_overhead_bytes();
    if (memory_claim(claim, bytes, bytes))
        return CUDA_SUCCESS;
    pthread_mutex_unlock(&contexts_lock);
    return end_taking(CUDA_ERROR_OUT_OF_MEMORY);
}

static CUresult finish(struct claim *claim, CUresult result, struct context *context)
{
    vram_settle(claim, result ? 0 : claim->bytes);
    if (result == CUDA_SUCCESS) {
        context->overhead_bytes += claim->bytes;
        context->live = true;
        context->users++;
    }
    pthread_mutex_unlock(&contexts_lock);
    return end_taking(result);
}

static CUresult finish_create(struct claim *claim, CUresult result, const CUcontext *handle)
{
    struct context *context = result ? NULL : context_find(NULL);
    if (!result && !context && (context = calloc(1, sizeof *context))) {
        context->next = primary.next;
        primary.next = context;
    }
    if (context) {
        context->handle = *handle;
        created_contexts++;
        many_contexts = true;
    } else if (result == CUDA_SUCCESS) {
        REAL(cuCtxDestroy_v2, *handle);
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    return finish(claim, result, context);
}

#define CREATE_HOOK(name, parameters, passed)                                                      \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ENTER(name);                                                                               \
        struct claim claim;                                                                        \
        CUresult refusal = begin(&claim, device, false);                                           \
        return refusal ? refusal : finish_create(&claim, real.name passed, handle);                \
    }

#define LAST unsigned flags, CUdevice device
CREATE_HOOK(cuCtxCreate, (CUcontext * handle, LAST), (handle, flags, device))
CREATE_HOOK(cuCtxCreate_v2, (CUcontext * handle, LAST), (handle, flags, device))
CREATE_HOOK(cuCtxCreate_v3, (CUcontext * handle, CUexecAffinityParam *affinities, int count, LAST),
            (handle, affinities, count, flags, device))
CREATE_HOOK(cuCtxCreate_v4, (CUcontext * handle, CUctxCreateParams *parameters, LAST),
            (handle, parameters, flags, device))

static CUresult destroy(__typeof__(cuCtxDestroy) *call, CUcontext handle, bool only_if_last)
{
    pthread_mutex_lock(&contexts_lock);
    struct context *context = handle ? context_find(handle) : NULL;
    bool ends = context && (!only_if_last || context->users == 1);
    lanes_pause();
    CUresult result = call(handle);
    lanes_resume();
    if (result == CUDA_SUCCESS && ends)
        drop(context);
    else if (result == CUDA_SUCCESS && context)
        context->users--;
    pthread_mutex_unlock(&contexts_lock);
    return after_giving_back(result);
}

#define DESTROY_HOOK(name, only_if_last)                                                           \
    CUresult name(CUcontext handle)                                                                \
    {                                                                                              \
        ENTER_OR_POSTPONE(name, handle, 0);                                                        \
        return destroy(real.name, handle, only_if_last);                                           \
    }

DESTROY_HOOK(cuCtxDestroy, false)
DESTROY_HOOK(cuCtxDestroy_v2, false)
DESTROY_HOOK(cuCtxDetach, true)

CUresult cuCtxAttach(CUcontext *handle, unsigned flags)
{
    ENTER(cuCtxAttach);
    pthread_mutex_lock(&contexts_lock);
    CUresult result = real.cuCtxAttach(handle, flags);
    struct context *context = result ? NULL : context_find(*handle);
    if (context)
        context->users++;
    pthread_mutex_unlock(&contexts_lock);
    return result;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    ENTER(cuDevicePrimaryCtxRetain);
    struct claim claim;
    CUresult refusal = begin(&claim, device, true);
    if (refusal)
        return refusal;
    CUresult result = real.cuDevicePrimaryCtxRetain(handle, device);
    if (result == CUDA_SUCCESS)
        primary_handle = *handle;
    return finish(&claim, result, &primary);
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

/* The meter's timers end with their context, so they are freed first if this call may end it. */
static bool begin_release(enum release how)
{
    pthread_mutex_lock(&contexts_lock);
    bool may_end = how != RELEASE || primary.users <= 1;
    if (may_end)
        lanes_pause();
    return may_end;
}

static CUresult finish_release(enum release how, bool may_end, CUresult result)
{
    if (may_end)
        lanes_resume();
    if (result == CUDA_SUCCESS) {
        unsigned users = primary.users - (how != RESET && primary.users);
        if (!primary_is_active(how != RESET && users))
            drop(&primary);
        else if (how == RESET)
            drop_contents(&primary);
        /* Whether a reset also releases varies, and too low a count is the safe error. */
        primary.users = primary.live && how != RESET ? users : 0;
    }
    pthread_mutex_unlock(&contexts_lock);
    return after_giving_back(result);
}

#define RELEASE_HOOK(name, how, type)                                                              \
    CUresult name(type argument)                                                                   \
    {                                                                                              \
        ENTER_OR_POSTPONE(name, argument, 0);                                                      \
        bool may_end = begin_release(how);                                                         \
        return finish_release(how, may_end, real.name(argument));                                  \
    }

RELEASE_HOOK(cuDevicePrimaryCtxRelease, RELEASE, CUdevice)
RELEASE_HOOK(cuDevicePrimaryCtxRelease_v2, RELEASE, CUdevice)
RELEASE_HOOK(cuDevicePrimaryCtxReset, RESET, CUdevice)
RELEASE_HOOK(cuDevicePrimaryCtxReset_v2, RESET, CUdevice)
RELEASE_HOOK(cuGreenCtxDestroy, GREEN, CUgreenCtx)
