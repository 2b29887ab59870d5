/* Gathers the work put on each queue into batches, which are what is timed and paced.
 *
 * A short, familiar piece of work joins the open batch: no clock, no system call and nothing shared
 * with another process. Anything else is a batch of its own. No timer is ever set on a queue that
 * is being captured, and captured work is neither held nor billed.
 */
#pragma once

#include "core/costs.h"
#include "core/lanes.h"

extern INTERNAL _Thread_local struct lane *last_lane;

bool meter_wanted(void);

struct lane *meter_begin_slowly(struct queue queue, uint64_t key, bool single_thread);
void meter_end_slowly(struct lane *lane, bool submitted);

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
