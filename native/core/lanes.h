/* A lane holds the open batch of one queue. This finds a queue's lane, and closes open batches. */
#pragma once

#include "core/vendor.h"

/* From this length on, a pair of timers is cheap beside the work. */
#define SHORT_WORK_NS (250 * MICROSECOND)
/* At its cap a slice has CPU time to spare, and small batches let little through unexamined. */
#define PIECES_AT_CAP 8

/* One queue's open batch. It is locked from `meter_begin` to `meter_end`, so across the driver's
 * call, which holds up only work that would have been queued behind. */
struct lane {
    _Alignas(64) atomic_bool locked;
    unsigned room; /* For more pieces. 0 when no batch is open. */
    int64_t expected_ns, longest_ns;
    uint64_t last_key;
    struct queue queue;
    _Atomic uint64_t queue_hash;
    struct batch *batch;
    uint64_t batches_opened;
};

static inline bool lane_try_lock(struct lane *lane)
{
    return !atomic_exchange_explicit(&lane->locked, true, memory_order_acquire);
}

static inline void lane_unlock(struct lane *lane)
{
    atomic_store_explicit(&lane->locked, false, memory_order_release);
}

static inline bool lane_serves(const struct lane *lane, struct queue queue)
{
    return lane->queue.stream == queue.stream && lane->queue.context == queue.context &&
           lane->queue.thread == queue.thread;
}

/* Finds the queue's lane, or gives it one, and returns it locked. */
struct lane *lane_lock_for(struct queue queue);
unsigned lane_index(const struct lane *lane);
/* Whether any other lane has work, in an open batch or on the card. */
bool other_lanes_have_work(const struct lane *lane);
/* For a locked lane. Closing hands its batch, if it has one, to flight.c. */
void lane_note_open(struct lane *lane);
void lane_close_batch(struct lane *lane);

/* What to charge ahead for work of this key, or 0 if it has never been timed. */
int64_t work_price_ns(uint64_t key);

/* Ends open batches, before whatever should not be timed with them. */
void lanes_close(struct queue queue);
void lanes_close_all(void);
void lanes_close_older_than(int64_t moment);
bool lanes_have_open_batch(void);

/* Go around a call that may begin or end a capture. `change` is how many more are open after it. */
void lanes_before_capture(void);
void lanes_after_capture(int change);
bool lanes_may_be_capturing(void);

/* Go around a call that may destroy a context, and with it the timers. */
void lanes_pause(void);
void lanes_resume(void);
