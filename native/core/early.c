#include "core/early.h"

#include <limits.h>

#include "core/flight.h"
#include "core/interrupt.h"
#include "core/lanes.h"

/* A process counts as having several streams for this many arrivals after it changed stream. */
#define STREAM_MEMORY 256
/* The card's time that may follow, on any stream, a piece that passed in its turn. */
#define GROUP_NS (50 * MILLISECOND)
/* Where streams are filled one after another, so many of those fillings may follow as well. */
#define GROUP_FILLINGS 3
/* Beyond that, each further stream may still add one piece, up to this much in all. */
#define LARGEST_GROUP_NS SECOND
/* Enough for the thread that passed to make its launch, and for the others to wake. */
#define GROUP_START_NS MILLISECOND

#define BEHIND_WAITING_KERNEL_NS (250 * MILLISECOND)
#define BEHIND_WAITING_KERNEL_PIECES 64

/* For this long, the program may still be on its way to its handler. */
#define INTERRUPT_WINDOW_NS (500 * MILLISECOND)
#define AFTER_EACH_INTERRUPT_NS (2 * SECOND)
#define AFTER_ALL_INTERRUPTS_NS (10 * SECOND)
/* What work of unknown length is taken for there. */
#define UNFAMILIAR_NS (50 * MILLISECOND)

static _Atomic unsigned last_lane_index = UINT_MAX;
static _Atomic int several_streams_left;
/* The work that has come without a change of stream: now, before that, and the lesser of the last
 * two such fillings. A stream that only copies now and then keeps the last figure small. */
static _Atomic int64_t filling_ns, previous_filling_ns, usual_filling_ns;

/* What has passed since a piece last did so in its turn. A race costs at most a piece too many. */
static struct {
    _Atomic uint32_t number;
    _Atomic int sleepers;
    _Atomic int64_t began_at, taken_ns;
    _Atomic uint64_t lanes;
} group;

static struct {
    _Atomic int64_t latest_at, taken_after_latest_ns, taken_ns;
} interrupts;

static _Thread_local struct {
    unsigned lane, taken_pieces;
    uint64_t batch_number; /* 0 if this thread has launched no kernel of one thread. */
    int64_t taken_ns;
} waiting_kernel;

/* A short piece opens a batch, which several more will join. */
static int64_t with_followers_ns(const struct request *request, int64_t own_ns)
{
    return later(own_ns, MICROSECOND) * (request->price_ns < SHORT_WORK_NS ? PIECES_AT_CAP : 1);
}

void early_note_arrival(const struct request *request)
{
    unsigned before = atomic_exchange(&last_lane_index, request->lane);
    if (before != request->lane && before != UINT_MAX) {
        int64_t ended_ns = atomic_exchange(&filling_ns, 0);
        poke(&usual_filling_ns, earlier(ended_ns, atomic_exchange(&previous_filling_ns, ended_ns)));
        poke(&several_streams_left, STREAM_MEMORY);
    } else if (peek(&several_streams_left) > 0) {
        poke(&several_streams_left, peek(&several_streams_left) - 1);
    }
    /* A filling of one piece needs no more than the allowance for each stream's first. */
    if (before == request->lane)
        filling_ns += with_followers_ns(request, request->price_ns);
}

void early_note_single_thread(unsigned lane, uint64_t batch_number)
{
    waiting_kernel.lane = lane;
    waiting_kernel.batch_number = batch_number;
}

static bool take_beside_other_streams(const struct request *request, int64_t now)
{
    bool under_way = !flight_is_empty() || lanes_have_open_batch() ||
                     now < peek(&group.began_at) + GROUP_START_NS;
    if (!peek(&several_streams_left) || !under_way || request->unfamiliar || request->single_thread)
        return false;
    uint64_t lane = UINT64_C(1) << request->lane;
    int64_t allowed_ns = LARGEST_GROUP_NS;
    if (peek(&group.lanes) & lane)
        allowed_ns = earlier(GROUP_NS + GROUP_FILLINGS * peek(&usual_filling_ns), allowed_ns);
    if (peek(&group.taken_ns) + request->prepaid_ns > allowed_ns)
        return false;
    atomic_fetch_or(&group.lanes, lane);
    group.taken_ns += with_followers_ns(request, request->prepaid_ns);
    return true;
}

static bool take_behind_waiting_kernel(const struct request *request)
{
    /* A loop of long kernels of one thread, as a first exercise makes, is held like any other. */
    bool may_be_long = request->unfamiliar || request->price_ns >= SHORT_WORK_NS;
    if ((request->single_thread && may_be_long) ||
        flight_has_finished(waiting_kernel.lane, waiting_kernel.batch_number) ||
        waiting_kernel.taken_ns >= BEHIND_WAITING_KERNEL_NS ||
        waiting_kernel.taken_pieces >= BEHIND_WAITING_KERNEL_PIECES)
        return false;
    waiting_kernel.taken_ns += request->unfamiliar ? UNFAMILIAR_NS / 4 : request->price_ns;
    waiting_kernel.taken_pieces++;
    return true;
}

static bool take_after_interrupt(const struct request *request, int64_t now)
{
    int64_t interrupted_at = interrupt_moment();
    if (!interrupted_at || now > interrupted_at + INTERRUPT_WINDOW_NS)
        return false;
    if (atomic_exchange(&interrupts.latest_at, interrupted_at) != interrupted_at)
        poke(&interrupts.taken_after_latest_ns, 0);
    if (peek(&interrupts.taken_after_latest_ns) >= AFTER_EACH_INTERRUPT_NS ||
        peek(&interrupts.taken_ns) >= AFTER_ALL_INTERRUPTS_NS)
        return false;
    int64_t work_ns = request->unfamiliar ? UNFAMILIAR_NS : later(request->price_ns, SHORT_WORK_NS);
    interrupts.taken_after_latest_ns += work_ns;
    interrupts.taken_ns += work_ns;
    return true;
}

bool early_take(const struct request *request, int64_t now)
{
    return take_behind_waiting_kernel(request) || take_beside_other_streams(request, now) ||
           take_after_interrupt(request, now);
}

void early_renew(const struct request *request, int64_t now)
{
    waiting_kernel.taken_ns = waiting_kernel.taken_pieces = 0;
    poke(&interrupts.taken_ns, 0);
    poke(&group.began_at, now);
    poke(&group.taken_ns, request->prepaid_ns);
    poke(&group.lanes, UINT64_C(1) << request->lane);
    group.number++;
    if (group.sleepers && peek(&several_streams_left))
        futex_wake_all(&group.number);
}

void early_sleep(int64_t duration_ns)
{
    group.sleepers++;
    futex_wait(&group.number, peek(&group.number), duration_ns);
    group.sleepers--;
}
