/* Gathers the work put on each queue into batches, which are what is timed and paced.
 *
 * A short, familiar piece of work joins the open batch: no clock, no system call and nothing shared
 * with another process. Anything else is a batch of its own. No timer is ever set on a queue that
 * is being captured, and captured work is neither held nor billed.
 */
#pragma once

#include "core/costs.h"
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

extern INTERNAL _Thread_local struct lane *last_lane;

bool meter_wanted(void);

struct lane *meter_begin_slowly(struct queue queue, uint64_t key, bool single_thread);
void meter_end_slowly(struct lane *lane, bool submitted);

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

static inline bool lane_join(struct lane *lane, struct queue queue, uint64_t key)
{
    struct cost *cost = costs_find(key);
    if (!cost || !lane->room || !lane_serves(lane, queue))
        return false;
    int32_t expected_ns = peek(&cost->expected_ns), uses_left = peek(&cost->uses_left);
    if (expected_ns >= SHORT_WORK_NS || uses_left <= 0)
        return false;
    poke(&cost->uses_left, uses_left - 1);
    lane->expected_ns += expected_ns;
    lane->room = lane->expected_ns < lane->longest_ns ? lane->room - 1 : 0;
    lane->last_key = key;
    return true;
}

/* Goes before a piece of work, and may wait. Work of one `key` should take about the same time. */
static inline struct lane *meter_begin(struct queue queue, uint64_t key)
{
    struct lane *lane = last_lane;
    if (likely(lane && lane_try_lock(lane))) {
        if (likely(lane_join(lane, queue, key)))
            return lane;
        lane_unlock(lane);
    }
    return meter_begin_slowly(queue, key, false);
}

/* The same for a kernel of one thread, which may be there only to wait for the host. */
struct lane *meter_begin_single_thread(struct queue queue, uint64_t key);

static inline void meter_end(struct lane *lane, bool submitted)
{
    if (likely(lane && lane->room && submitted))
        lane_unlock(lane);
    else if (lane)
        meter_end_slowly(lane, submitted);
}

/* Ends open batches, before whatever should not be timed with them. */
void meter_close(struct queue queue);
void meter_close_all(void);
void meter_close_older_than(int64_t moment);
bool meter_has_open_batch(void);

/* Go around a call that may begin or end a capture. `change` is how many more are open after it. */
void meter_before_capture(void);
void meter_after_capture(int change);
bool meter_may_be_capturing(void);

/* Go around a call that may destroy a context, and with it the timers. */
void meter_pause(void);
void meter_resume(void);
