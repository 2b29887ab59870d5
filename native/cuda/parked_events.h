/* Events in a parked process.
 *
 * PyTorch creates and records an event when it frees certain tensors, and aborts if either fails.
 * A locked driver can do neither. So spare events are made before the lock and handed out, and
 * records are put off until the wake. Every handle is the driver's own, so none needs translating.
 */
#pragma once

#include "cuda/parked.h"

/* For each context, just before the driver is locked. */
void parked_events_make_spares(CUcontext context, bool is_primary);

/* Once it runs again: makes the records that were put off, and destroys the unused spares. */
void parked_events_catch_up(void);

/* CUDA_ERROR_NOT_READY if there is no spare with these flags in the thread's context. */
CUresult parked_event_create(CUevent *event, unsigned flags);

/* For the calls that record or destroy an event. */
extern INTERNAL const struct named_stand_in parked_event_stand_ins[];
