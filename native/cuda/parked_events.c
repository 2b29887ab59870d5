#include "cuda/parked_events.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/map.h"

/* Allocators take an untimed event for each freed tensor, and keep it until they next allocate. */
#define ALLOCATORS_SPARES 4096
#define OTHER_SPARES 64

struct event {
    struct entry entry; /* Its key is the handle. */
    struct event *next_spare;
    struct spares *lent_by;
    bool recorded;
    CUcontext context; /* With `stream`, where it was recorded. */
    CUstream stream;
};

/* Those of one context that have the same flags. */
struct spares {
    struct spares *next;
    CUcontext context;
    unsigned flags;
    struct event *first;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct spares *all_spares;
/* The spares, lent or not, and the other events that have been recorded while parked. */
static struct map events;

static CUevent handle_of(const struct event *event) { return (CUevent)event->entry.key; }

static void add_spare(struct spares *spares, struct event *event)
{
    event->lent_by = NULL;
    event->recorded = false;
    event->next_spare = spares->first;
    spares->first = event;
}

static void make_spares(CUcontext context, unsigned flags, unsigned count)
{
    struct spares *spares = malloc(sizeof *spares);
    if (!spares)
        return;
    *spares = (struct spares){all_spares, context, flags, NULL};
    all_spares = spares;
    while (count--) {
        CUevent handle;
        struct event *event = malloc(sizeof *event);
        if (!event || REAL(cuEventCreate, &handle, flags)) {
            free(event);
            return;
        }
        map_add(&events, &event->entry, (uintptr_t)handle);
        add_spare(spares, event);
    }
}

void parked_events_make_spares(CUcontext context, bool is_primary)
{
    if (!context || REAL(cuCtxSetCurrent, context))
        return;
    pthread_mutex_lock(&lock);
    for (unsigned flags = 0; flags < CU_EVENT_INTERPROCESS; flags++) {
        bool for_allocators = is_primary && flags == CU_EVENT_DISABLE_TIMING;
        make_spares(context, flags, for_allocators ? ALLOCATORS_SPARES : OTHER_SPARES);
    }
    pthread_mutex_unlock(&lock);
    REAL(cuCtxSetCurrent, NULL);
}

void parked_events_catch_up(void)
{
    pthread_mutex_lock(&lock);
    for (struct spares *spares; (spares = all_spares); free(spares)) {
        all_spares = spares->next;
        for (struct event *event = spares->first; event; event = event->next_spare)
            REAL(cuEventDestroy_v2, handle_of(event));
    }
    for (struct event *event = map_next(&events, NULL), *next; event; event = next) {
        next = map_next(&events, &event->entry);
        if (event->recorded) {
            REAL(cuCtxSetCurrent, event->context);
            REAL(cuEventRecord, handle_of(event), event->stream);
            /* The program may have been told already that it has been reached. */
            REAL(cuEventSynchronize, handle_of(event));
        }
        map_remove(&events, &event->entry);
        free(event);
    }
    REAL(cuCtxSetCurrent, NULL);
    pthread_mutex_unlock(&lock);
}

CUresult parked_event_create(CUevent *handle, unsigned flags)
{
    CUcontext context = parked_current_context();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    struct spares *spares = all_spares;
    while (spares && (spares->context != context || spares->flags != flags))
        spares = spares->next;
    struct event *event = spares ? spares->first : NULL;
    if (event) {
        spares->first = event->next_spare;
        event->lent_by = spares;
        *handle = handle_of(event);
    }
    pthread_mutex_unlock(&lock);
    return event ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* Only an event's last record counts, so a loop that records takes no more memory as it goes. */
static CUresult note_record(uintptr_t handle, CUcontext context, CUstream stream)
{
    if (!handle)
        return CUDA_ERROR_INVALID_HANDLE;
    pthread_mutex_lock(&lock);
    struct event *event = map_find(&events, handle);
    if (!event && (event = calloc(1, sizeof *event)))
        map_add(&events, &event->entry, handle);
    if (event) {
        event->recorded = true;
        event->context = context;
        event->stream = stream;
    }
    pthread_mutex_unlock(&lock);
    return event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* All streams are empty, so the legacy one serves for a thread's own. Flags are for captures. */
static STAND_IN(record)
{
    CUstream stream = (CUstream)a2 == CU_STREAM_PER_THREAD ? NULL : (CUstream)a2;
    return note_record(a1, parked_current_context(), stream);
}

static STAND_IN(record_context) { return note_record(a2, (CUcontext)a1, NULL); }

static STAND_IN(destroy)
{
    pthread_mutex_lock(&lock);
    struct event *event = map_find(&events, a1);
    struct spares *lender = event ? event->lent_by : NULL;
    if (lender)
        add_spare(lender, event);
    pthread_mutex_unlock(&lock);
    return lender ? CUDA_SUCCESS : parked_postpone(real.cuEventDestroy_v2, a1, 0);
}

const struct named_stand_in parked_event_stand_ins[] = {
    {"cuEventRecord*", record},
    {"cuCtxRecordEvent", record_context},
    {"cuEventDestroy*", destroy},
    {NULL, NULL},
};
