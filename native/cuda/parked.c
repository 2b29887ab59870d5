#include "cuda/parked.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/callers.h"

#define MOST_PUSHES 8
/* Several times what the driver has. */
#define MOST_ATTRIBUTES 512

struct postponed {
    struct postponed *next;
    CUresult (*function)(uintptr_t, uintptr_t);
    uintptr_t first, second;
    CUcontext context;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct postponed *first_postponed, **last_link = &first_postponed;

static int device_count, primary_active;
static unsigned primary_flags;

static struct {
    bool known;
    char name[256];
    CUuuid uuid;
    struct {
        CUresult result;
        int value;
    } attributes[MOST_ATTRIBUTES];
} card;

/* What this thread has done to its stack of contexts that the driver has not heard of. */
static _Thread_local struct {
    bool replaced;
    unsigned pushes;
    CUcontext contexts[MOST_PUSHES + 1]; /* The replacement of the driver's top, then the pushes. */
} stack;

static void remember_card(void)
{
    REAL(cuDeviceGetName, card.name, sizeof card.name - 1, own_device);
    REAL(cuDeviceGetUuid, &card.uuid, own_device);
    for (unsigned index = 0; index < MOST_ATTRIBUTES; index++)
        card.attributes[index].result =
            REAL(cuDeviceGetAttribute, &card.attributes[index].value, index, own_device);
    card.known = true;
}

void parked_remember(void)
{
    if (!card.known)
        remember_card();
    REAL(cuDeviceGetCount, &device_count);
    REAL(cuDevicePrimaryCtxGetState, own_device, &primary_flags, &primary_active);
}

CUcontext parked_current_context(void)
{
    CUcontext context = NULL;
    if (stack.pushes || stack.replaced)
        return stack.contexts[stack.pushes];
    REAL(cuCtxGetCurrent, &context);
    return context;
}

CUresult parked_postpone(void *function, uintptr_t first, uintptr_t second)
{
    struct postponed *call = malloc(sizeof *call);
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *call = (struct postponed){NULL, function, first, second, parked_current_context()};
    pthread_mutex_lock(&lock);
    *last_link = call;
    last_link = &call->next;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

void parked_make_postponed_calls(void)
{
    pthread_mutex_lock(&lock);
    struct postponed *call = first_postponed;
    first_postponed = NULL;
    last_link = &first_postponed;
    pthread_mutex_unlock(&lock);
    /* As calls within a call, they pass the gate while it is still shut to all others. */
    struct caller *caller = caller_begin(SPARES_CARD);
    for (struct postponed *next; call; call = next) {
        REAL(cuCtxSetCurrent, call->context);
        call->function(call->first, call->second);
        next = call->next;
        free(call);
    }
    REAL(cuCtxSetCurrent, NULL);
    caller_end(&caller);
}

void parked_catch_up_thread(void)
{
    if (stack.replaced)
        REAL(cuCtxSetCurrent, stack.contexts[0]);
    for (unsigned index = 1; index <= stack.pushes; index++)
        REAL(cuCtxPushCurrent_v2, stack.contexts[index]);
    stack.replaced = false;
    stack.pushes = 0;
    this_caller->behind = false;
}

static CUresult give_int(uintptr_t where, int value)
{
    if (!where)
        return CUDA_ERROR_INVALID_VALUE;
    *(int *)where = value;
    return CUDA_SUCCESS;
}

static STAND_IN(get_current)
{
    if (!a1)
        return CUDA_ERROR_INVALID_VALUE;
    *(CUcontext *)a1 = parked_current_context();
    return CUDA_SUCCESS;
}

static STAND_IN(set_current)
{
    if ((CUcontext)a1 == parked_current_context())
        return CUDA_SUCCESS;
    if (!a1 && stack.pushes) {
        stack.pushes--;
        return CUDA_SUCCESS;
    }
    stack.contexts[stack.pushes] = (CUcontext)a1;
    stack.replaced |= !stack.pushes;
    this_caller->behind = true;
    return CUDA_SUCCESS;
}

/* What the notes cannot hold goes to the driver. If it blocks there, the process is woken. */
static STAND_IN(push_current)
{
    if (!a1 || stack.pushes == MOST_PUSHES) {
        parked_catch_up_thread();
        return REAL(cuCtxPushCurrent_v2, (CUcontext)a1);
    }
    stack.contexts[++stack.pushes] = (CUcontext)a1;
    this_caller->behind = true;
    return CUDA_SUCCESS;
}

static STAND_IN(pop_current)
{
    if (!stack.pushes) {
        parked_catch_up_thread();
        return REAL(cuCtxPopCurrent_v2, (CUcontext *)a1);
    }
    if (a1)
        *(CUcontext *)a1 = stack.contexts[stack.pushes];
    stack.pushes--;
    return CUDA_SUCCESS;
}

static STAND_IN(get_device)
{
    return parked_current_context() ? give_int(a1, own_device) : CUDA_ERROR_INVALID_CONTEXT;
}

/* The second version names a context, and means the current one if that is NULL. */
static STAND_IN(get_device_v2) { return a2 ? give_int(a1, own_device) : get_device(a1, 0, 0); }
static STAND_IN(count_devices) { return give_int(a1, device_count); }

static STAND_IN(get_ordinal)
{
    int ordinal = (int)a2;
    bool exists = ordinal >= 0 && ordinal < device_count;
    return exists ? give_int(a1, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

static STAND_IN(get_primary_state)
{
    if ((int)a1 != own_device)
        return CUDA_ERROR_INVALID_DEVICE;
    CUresult result = give_int(a2, (int)primary_flags);
    return result ? result : give_int(a3, primary_active);
}

/* Locking waited for all the process's work. */
static STAND_IN(has_finished) { return CUDA_SUCCESS; }

/* A process that is capturing does not park. The outputs after the status, which differ between
 * versions, are defined only during a capture. */
static STAND_IN(is_not_capturing) { return give_int(a2, CU_STREAM_CAPTURE_STATUS_NONE); }
static STAND_IN(get_stream_device) { return give_int(a2, own_device); }

static STAND_IN(get_attribute)
{
    unsigned attribute = (unsigned)a2;
    if ((int)a3 != own_device)
        return CUDA_ERROR_INVALID_DEVICE;
    if (attribute >= MOST_ATTRIBUTES)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = card.attributes[attribute].result;
    return result ? result : give_int(a1, card.attributes[attribute].value);
}

static STAND_IN(get_name)
{
    if ((int)a3 != own_device)
        return CUDA_ERROR_INVALID_DEVICE;
    if (!a1 || (int)a2 <= 0)
        return CUDA_ERROR_INVALID_VALUE;
    snprintf((char *)a1, (size_t)(int)a2, "%s", card.name);
    return CUDA_SUCCESS;
}

static STAND_IN(get_uuid)
{
    if ((int)a2 != own_device)
        return CUDA_ERROR_INVALID_DEVICE;
    if (!a1)
        return CUDA_ERROR_INVALID_VALUE;
    *(CUuuid *)a1 = card.uuid;
    return CUDA_SUCCESS;
}

const struct named_stand_in parked_stand_ins[] = {
    {"cuCtxGetCurrent", get_current},
    {"cuCtxSetCurrent", set_current},
    {"cuCtxPushCurrent*", push_current},
    {"cuCtxPopCurrent*", pop_current},
    {"cuCtxGetDevice", get_device},
    {"cuCtxGetDevice_v2", get_device_v2},
    {"cuDeviceGetCount", count_devices},
    {"cuDeviceGet", get_ordinal},
    {"cuDeviceGetAttribute", get_attribute},
    {"cuDeviceGetName", get_name},
    {"cuDeviceGetUuid*", get_uuid},
    {"cuDevicePrimaryCtxGetState", get_primary_state},
    {"cuEventQuery", has_finished},
    {"cuStreamQuery*", has_finished},
    {"cuCtxWaitEvent", has_finished},
    {"cuGreenCtxWaitEvent", has_finished},
    {"cuStreamIsCapturing*", is_not_capturing},
    {"cuStreamGetCaptureInfo*", is_not_capturing},
    {"cuStreamGetDevice*", get_stream_device},
    {NULL, NULL},
};
