#include "core/meter.h"

#include "core/activity.h"
#include "core/budget.h"
#include "core/flight.h"
#include "core/gate.h"
#include "core/slice.h"

/* Each batch costs the host several microseconds of the driver's calls. So batches grow with the
 * slice's credit, of which one takes at most half. */
#define SMALL_BATCH_NS (2 * MILLISECOND)
#define LARGEST_BATCH_NS (20 * MILLISECOND)
#define PIECES_IN_SMALL_BATCH 256

_Thread_local struct lane *last_lane;

bool meter_wanted(void)
{
    return budget_is_capped() || slice.limits.timed || slice.limits.agent[0];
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
    if (lanes_may_be_capturing())
        lane->room = 0;
}

static bool open_batch(struct lane *lane, uint64_t key, struct passage passage)
{
    void *context = vendor_context_of(&lane->queue);
    if (!context || vendor_is_capturing(&lane->queue))
        return false;
    void *before = vendor_enter_context(context);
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
        lane_note_open(lane);
        activity_note();
        batch->opened_at = now_ns();
        batch->timed = batch->start_timer && batch->end_timer &&
                       vendor_timer_set(batch->start_timer, &lane->queue);
    }
    vendor_leave_context(context, before);
    return batch != NULL;
}

struct lane *meter_begin_slowly(struct queue queue, uint64_t key, bool single_thread)
{
    if (lanes_may_be_capturing() && vendor_is_capturing(&queue))
        return NULL;
    struct lane *lane = last_lane = lane_lock_for(queue);
    if (lane_join(lane, queue, key))
        return lane;
    lane_close_batch(lane);
    lane_unlock(lane);

    int64_t price_ns = work_price_ns(key);
    struct passage passage = gate_pass(&(struct request){
        .lane = lane_index(lane),
        .price_ns = price_ns,
        .prepaid_ns = other_lanes_have_work(lane) ? flight_shared_price(price_ns) : price_ns,
        .unfamiliar = !costs_find(key),
        .single_thread = single_thread,
    });
    lane = last_lane = lane_lock_for(queue);
    lane_close_batch(lane);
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
        early_note_single_thread(lane_index(lane), lane->batches_opened);
    return lane;
}

void meter_end_slowly(struct lane *lane, bool submitted)
{
    if (!submitted && lane->batch->alone) {
        lane->batch->timed = false;
        lane->expected_ns = 0;
    }
    lane_close_batch(lane);
    lane_unlock(lane);
}
