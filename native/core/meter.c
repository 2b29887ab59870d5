#include "core/meter.h"

#include <sched.h>

#include "core/budget.h"
#include "core/early.h"
#include "core/flight.h"
#include "core/gate.h"
#include "core/observer.h"
#include "core/overlap.h"
#include "core/slice.h"

/* Each batch costs the host several microseconds of the driver's calls. So batches grow with the
 * slice's credit, of which one takes at most half. */
#define SMALL_BATCH_NS (2 * MILLISECOND)
#define LARGEST_BATCH_NS (20 * MILLISECOND)
#define PIECES_IN_SMALL_BATCH 256
#define TIMER_CALL_NS (5 * MICROSECOND)
/* The rest of a longer piece is charged as it runs, so a killed process leaves little debt. */
#define MOST_PREPAID_NS (250 * MILLISECOND)

_Thread_local char this_thread;
_Thread_local struct lane *last_lane;

static struct lane lanes[LANE_COUNT];
static _Atomic uint64_t open_lanes;
static _Atomic int captures;

#define EACH_OPEN(lane, left)                                                                      \
    (uint64_t left = peek(&open_lanes); left && (lane = &lanes[__builtin_ctzll(left)]);            \
     left &= left - 1)

bool meter_wanted(void)
{
    return budget_is_capped() || slice.limits.timed || slice.limits.agent[0];
}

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
static int64_t price_of(uint64_t key)
{
    struct cost *cost = costs_find(key);
    int64_t expected_ns = cost ? peek(&cost->expected_ns) : 0;
    if (expected_ns < SHORT_WORK_NS)
        return expected_ns;
    return earlier(overlap_discount(expected_ns), MOST_PREPAID_NS);
}

static unsigned index_of(const struct lane *lane) { return (unsigned)(lane - lanes); }

static bool has_company(const struct lane *lane)
{
    return (peek(&open_lanes) | flight_lanes()) & ~(UINT64_C(1) << index_of(lane));
}

static void prepay(struct batch *batch, int64_t price_ns, int64_t now)
{
    if (price_ns > batch->prepaid_ns) {
        budget_charge(price_ns - batch->prepaid_ns, now);
        batch->prepaid_ns = price_ns;
    }
}

static void close_batch(struct lane *lane)
{
    struct batch *batch = lane->batch;
    if (!batch)
        return;
    int64_t submitted_at = now_ns();
    void *before = vendor_visit(batch->context);
    batch->timed = batch->timed && is_in_reach(lane) && !vendor_is_capturing(&lane->queue) &&
                   vendor_timer_set(batch->end_timer, &lane->queue);
    vendor_leave(batch->context, before);
    /* If the host took this thread away just now, the card may have been idle until the timer. */
    batch->closed_at = later(submitted_at, now_ns() - TIMER_CALL_NS);
    batch->expected_ns = lane->expected_ns;
    batch->last_key = lane->last_key;
    /* A piece that was unfamiliar when it came to the gate may have been timed since. */
    int64_t price_ns = batch->alone ? price_of(batch->first_key) : batch->expected_ns;
    batch->accompanied = has_company(lane);
    prepay(batch, batch->accompanied ? flight_shared_price(price_ns) : price_ns, batch->closed_at);
    flight_add(index_of(lane), batch);
    atomic_fetch_and(&open_lanes, ~(UINT64_C(1) << index_of(lane)));
    lane->batch = NULL;
    lane->room = 0;
}

static uint64_t hash_of(struct queue queue)
{
    uint64_t hash = hash_mix(hash_mix(1, (uintptr_t)queue.stream), (uintptr_t)queue.context);
    return hash_mix(hash, (uintptr_t)queue.thread) | 1;
}

/* Locks the queue's own lane, or else an unused one, or else one that has no batch open. */
static struct lane *lock_lane_for(struct queue queue)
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
        close_batch(chosen);
        chosen->queue = queue;
        poke(&chosen->queue_hash, hash);
    }
    return last_lane = chosen;
}

static void size_batch(struct lane *lane, struct passage passage)
{
    int64_t allowed_ns = passage.at_cap ? 0 : earlier(passage.credit_ns / 2, LARGEST_BATCH_NS);
    lane->expected_ns = 0;
    lane->longest_ns = later(allowed_ns, SMALL_BATCH_NS);
    lane->room = passage.at_cap
                     ? PIECES_AT_CAP
                     : (unsigned)(PIECES_IN_SMALL_BATCH * lane->longest_ns / SMALL_BATCH_NS);
    /* While a capture is open, any stream may join it, so no batch is left open. */
    if (meter_may_be_capturing())
        lane->room = 0;
}

static bool open_batch(struct lane *lane, uint64_t key, struct passage passage)
{
    void *context = vendor_context_of(&lane->queue);
    if (!context || vendor_is_capturing(&lane->queue))
        return false;
    void *before = vendor_visit(context);
    struct batch *batch = lane->batch = flight_new_batch(context);
    if (batch) {
        size_batch(lane, passage);
        batch->alone = !lane_join(lane, lane->queue, key);
        if (batch->alone) {
            struct cost *cost = costs_find(key);
            batch->unfamiliar = !cost;
            lane->expected_ns = cost ? peek(&cost->expected_ns) : 0;
            lane->room = 0;
            if (cost)
                costs_note_sample(cost);
        }
        batch->number = ++lane->batches_opened;
        batch->first_key = key;
        batch->prepaid_ns = passage.prepaid_ns;
        atomic_fetch_or(&open_lanes, UINT64_C(1) << index_of(lane));
        observer_note_work();
        batch->opened_at = now_ns();
        batch->timed = batch->start_timer && batch->end_timer &&
                       vendor_timer_set(batch->start_timer, &lane->queue);
    }
    vendor_leave(context, before);
    return batch != NULL;
}

struct lane *meter_begin_slowly(struct queue queue, uint64_t key, bool single_thread)
{
    if (meter_may_be_capturing() && vendor_is_capturing(&queue))
        return NULL;
    struct lane *lane = lock_lane_for(queue);
    if (lane_join(lane, queue, key))
        return lane;
    close_batch(lane);
    lane_unlock(lane);

    int64_t price_ns = price_of(key);
    struct passage passage = gate_pass(&(struct request){
        .lane = index_of(lane),
        .price_ns = price_ns,
        .prepaid_ns = has_company(lane) ? flight_shared_price(price_ns) : price_ns,
        .unfamiliar = !costs_find(key),
        .single_thread = single_thread,
    });
    lane = lock_lane_for(queue);
    close_batch(lane);
    if (open_batch(lane, key, passage))
        return lane;
    lane_unlock(lane);
    budget_refund(passage.prepaid_ns);
    return NULL;
}

struct lane *meter_begin_single_thread(struct queue queue, uint64_t key)
{
    struct lane *lane = meter_begin_slowly(queue, key, true);
    if (lane)
        early_note_single_thread(index_of(lane), lane->batches_opened);
    return lane;
}

void meter_end_slowly(struct lane *lane, bool submitted)
{
    if (!submitted && lane->batch->alone) {
        lane->batch->timed = false;
        lane->expected_ns = 0;
    }
    close_batch(lane);
    lane_unlock(lane);
}

void meter_close(struct queue queue)
{
    uint64_t hash = hash_of(queue);
    struct lane *lane;
    for EACH_OPEN(lane, left) {
        if (peek(&lane->queue_hash) != hash)
            continue;
        lock_lane(lane);
        close_batch(lane);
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
            close_batch(lane);
        lane_unlock(lane);
    }
}

void meter_close_all(void) { close_idle(INT64_MAX, false); }
void meter_close_older_than(int64_t moment) { close_idle(moment, true); }
bool meter_has_open_batch(void) { return peek(&open_lanes); }

void meter_before_capture(void)
{
    atomic_fetch_add(&captures, 1);
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++) {
        lock_lane(lane);
        close_batch(lane);
        lane_unlock(lane);
    }
}

void meter_after_capture(int change) { atomic_fetch_add(&captures, change - 1); }
bool meter_may_be_capturing(void) { return atomic_load(&captures) != 0; }

void meter_pause(void)
{
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++) {
        lock_lane(lane);
        close_batch(lane);
    }
    flight_pause();
}

void meter_resume(void)
{
    flight_resume();
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++)
        lane_unlock(lane);
}
