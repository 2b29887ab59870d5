#include "core/lanes.h"

#include <sched.h>

#include "core/budget.h"
#include "core/costs.h"
#include "core/flight.h"
#include "core/overlap.h"

#define TIMER_CALL_NS (5 * MICROSECOND)
/* The rest of a longer piece is charged as it runs, so a killed process leaves little debt. */
#define MOST_PREPAID_NS (250 * MILLISECOND)

_Thread_local char this_thread;

static struct lane lanes[LANE_COUNT];
static _Atomic uint64_t open_lanes;
static _Atomic int captures;

#define EACH_OPEN(lane, left)                                                                      \
    (uint64_t left = peek(&open_lanes); left && (lane = &lanes[__builtin_ctzll(left)]);            \
     left &= left - 1)

static void lock_lane(struct lane *lane)
{
    for (unsigned tries = 0; !lane_try_lock(lane); tries++) {
        if (tries < 20)
            sched_yield();
        else
            sleep_ns(tries < 200 ? 20 * MICROSECOND : MILLISECOND);
    }
}

static bool is_in_reach(const struct lane *lane)
{
    return !lane->queue.thread || lane->queue.thread == &this_thread;
}

/* Short work is timed within one turn, so only long work has neighbours in its cost. */
int64_t work_price_ns(uint64_t key)
{
    struct cost *cost = costs_find(key);
    int64_t expected_ns = cost ? peek(&cost->expected_ns) : 0;
    if (expected_ns < SHORT_WORK_NS)
        return expected_ns;
    return earlier(overlap_discount(expected_ns), MOST_PREPAID_NS);
}

unsigned lane_index(const struct lane *lane) { return (unsigned)(lane - lanes); }

bool other_lanes_have_work(const struct lane *lane)
{
    return (peek(&open_lanes) | flight_lanes()) & ~(UINT64_C(1) << lane_index(lane));
}

void lane_note_open(struct lane *lane) { open_lanes |= UINT64_C(1) << lane_index(lane); }

static void prepay(struct batch *batch, int64_t price_ns, int64_t now)
{
    if (price_ns > batch->prepaid_ns) {
        budget_charge(price_ns - batch->prepaid_ns, now);
        batch->prepaid_ns = price_ns;
    }
}

void lane_close_batch(struct lane *lane)
{
    struct batch *batch = lane->batch;
    if (!batch)
        return;
    int64_t submitted_at = now_ns();
    void *before = vendor_enter_context(batch->context);
    batch->timed = batch->timed && is_in_reach(lane) && !vendor_is_capturing(&lane->queue) &&
                   vendor_timer_set(batch->end_timer, &lane->queue);
    vendor_leave_context(batch->context, before);
    /* If the host took this thread away just now, the card may have been idle until the timer. */
    batch->closed_at = later(submitted_at, now_ns() - TIMER_CALL_NS);
    batch->expected_ns = lane->expected_ns;
    batch->last_key = lane->last_key;
    /* A piece that was unfamiliar when it came to the gate may have been timed since. */
    int64_t price_ns = batch->alone ? work_price_ns(batch->first_key) : batch->expected_ns;
    batch->concurrent = other_lanes_have_work(lane);
    prepay(batch, batch->concurrent ? flight_shared_price(price_ns) : price_ns, batch->closed_at);
    flight_add(lane_index(lane), batch);
    atomic_fetch_and(&open_lanes, ~(UINT64_C(1) << lane_index(lane)));
    lane->batch = NULL;
    lane->room = 0;
}

static uint64_t hash_of(struct queue queue)
{
    uint64_t hash = hash_mix(hash_mix(1, (uintptr_t)queue.stream), (uintptr_t)queue.context);
    return hash_mix(hash, (uintptr_t)queue.thread) | 1;
}

/* Locks the queue's own lane, or else an unused one, or else one that has no batch open. */
struct lane *lane_lock_for(struct queue queue)
{
    uint64_t hash = hash_of(queue), open = peek(&open_lanes);
    struct lane *chosen = NULL;
    for (unsigned step = 0; step < LANE_COUNT; step++) {
        unsigned index = (unsigned)(hash / 2 + step) % LANE_COUNT;
        uint64_t theirs = peek(&lanes[index].queue_hash);
        if (theirs == hash || !theirs) {
            chosen = &lanes[index];
            break;
        }
        if (!chosen && !(open >> index & 1))
            chosen = &lanes[index];
    }
    chosen = chosen ? chosen : &lanes[hash / 2 % LANE_COUNT];
    lock_lane(chosen);
    if (!lane_serves(chosen, queue)) {
        lane_close_batch(chosen);
        chosen->queue = queue;
        poke(&chosen->queue_hash, hash);
    }
    return chosen;
}

void lanes_close(struct queue queue)
{
    uint64_t hash = hash_of(queue);
    struct lane *lane;
    for EACH_OPEN(lane, left) {
        if (peek(&lane->queue_hash) != hash)
            continue;
        lock_lane(lane);
        lane_close_batch(lane);
        lane_unlock(lane);
    }
}

/* A lane that is locked is in use, and its user will close it. */
static void close_idle(int64_t opened_before, bool out_of_reach_too)
{
    struct lane *lane;
    for EACH_OPEN(lane, left) {
        if (!lane_try_lock(lane))
            continue;
        if (lane->batch && lane->batch->opened_at < opened_before &&
            (out_of_reach_too || is_in_reach(lane)))
            lane_close_batch(lane);
        lane_unlock(lane);
    }
}

void lanes_close_all(void) { close_idle(INT64_MAX, false); }
void lanes_close_older_than(int64_t moment) { close_idle(moment, true); }
bool lanes_have_open_batch(void) { return peek(&open_lanes); }

void lanes_before_capture(void)
{
    atomic_fetch_add(&captures, 1);
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++) {
        lock_lane(lane);
        lane_close_batch(lane);
        lane_unlock(lane);
    }
}

void lanes_after_capture(int change) { atomic_fetch_add(&captures, change - 1); }
bool lanes_may_be_capturing(void) { return atomic_load(&captures) != 0; }

void lanes_pause(void)
{
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++) {
        lock_lane(lane);
        lane_close_batch(lane);
    }
    flight_pause();
}

void lanes_resume(void)
{
    flight_resume();
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++)
        lane_unlock(lane);
}
