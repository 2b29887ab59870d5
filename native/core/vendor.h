/* All that the accounting and the pacing need from a vendor's driver. */
#pragma once

#include "core/base.h"

/* Somewhere that work runs in order. */
struct queue {
    void *stream;
    void *context;      /* NULL if the stream alone says which. */
    const void *thread; /* Set if no other thread can name this queue. */
};

/* An address that is this thread's alone. */
extern INTERNAL _Thread_local char this_thread;

/* Whether the process has a context on the card, however it came by it. */
bool vendor_has_context(void);

/* Whether work put on the queue is being recorded for later, and not run. */
bool vendor_is_capturing(const struct queue *queue);
void *vendor_context_of(const struct queue *queue);

/* Timers are used only between these two. Entering returns the context to go back to. */
void *vendor_enter_context(void *context);
void vendor_leave_context(void *context, void *before);

/* Between these two, nothing that this thread asks the driver can spoil another's capture. */
unsigned vendor_relax_capture_mode(void);
void vendor_restore_capture_mode(unsigned capture_mode);

/* A timer notes when its queue reaches it, on the card's clock. */
enum timer_state { REACHED, PENDING, BROKEN };
void *vendor_timer_new(void);
void vendor_timer_free(void *timer);
bool vendor_timer_set(void *timer, const struct queue *queue);
enum timer_state vendor_timer_state(void *timer);
bool vendor_time_between(void *first, void *second, int64_t *elapsed_ns);
