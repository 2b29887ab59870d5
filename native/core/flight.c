#include "core/flight.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/budget.h"
#include "core/costs.h"
#include "core/coverage.h"
#include "core/overlap.h"
#include "core/slice.h"

#define PATIENCE_NS SECOND
/* A batch this young is not asked whether it has started. */
#define YOUNG_NS (200 * MICROSECOND)
#define SLOW_CALL_NS (15 * MICROSECOND)
/* A wait for the card this long shows that there are neighbours. */
#define QUEUED_NS (300 * MICROSECOND)
/* More than a round of every neighbour's turn. */
#define SURPRISE_NS (40 * MILLISECOND)
/* How streams overlapped this long ago, in their own time, counts for little. */
#define SHARING_MEMORY_NS (200 * MILLISECOND)
#define WHOLE 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct batch *first, *last;
    _Atomic uint64_t finished_number;
} lanes[LANE_COUNT];
static _Atomic uint64_t lanes_in_use;
static struct batch *spares;
static _Atomic int64_t overdue_until;
static int64_t crowded_until;
/* When a pause gave up waiting for work, or 0. */
static int64_t abandoned_at;
/* Of WHOLE: what recent batches were billed, against the sum of their own lengths. */
static _Atomic int64_t billed_part = WHOLE;

/* The timer that was reached last, and when: it ties the card's clock to the host's. */
static struct {
    void *context, *timer;
    int64_t at;
} anchor;

static void free_timer(void *context, void **timer)
{
    if (*timer) {
        void *before = vendor_enter_context(context);
        vendor_timer_free(*timer);
        vendor_leave_context(context, before);
    }
    *timer = NULL;
}

struct batch *flight_new_batch(void *context)
{
    pthread_mutex_lock(&lock);
    struct batch **link = &spares;
    while (*link && (*link)->context != context)
        link = &(*link)->next;
    struct batch *batch = *link;
    if (batch)
        *link = batch->next;
    pthread_mutex_unlock(&lock);
    if (!batch && !(batch = calloc(1, sizeof *batch)))
        return NULL;
    void *start = batch->start_timer, *end = batch->end_timer;
    if (unlikely(!start || !end)) {
        unsigned capture_mode = vendor_relax_capture_mode();
        start = start ? start : vendor_timer_new();
        end = end ? end : vendor_timer_new();
        vendor_restore_capture_mode(capture_mode);
    }
    *batch = (struct batch){.context = context, .start_timer = start, .end_timer = end};
    return batch;
}

void flight_add(unsigned lane, struct batch *batch)
{
    pthread_mutex_lock(&lock);
    *(lanes[lane].first ? &lanes[lane].last->next : &lanes[lane].first) = batch;
    lanes[lane].last = batch;
    poke(&lanes_in_use, peek(&lanes_in_use) | UINT64_C(1) << lane);
    pthread_mutex_unlock(&lock);
}

/* Time behind the process's own work is not time in the card's queue. */
static int64_t queued_ns(const struct batch *batch)
{
    return later(batch->started_at - later(batch->opened_at, anchor.at), 0);
}

/* From when all of a batch's time is billed. On a crowded card, short work that had begun before it
 * was closed, or ran beside another queue's, has waited in ways that the agent cannot make out. Its
 * known cost is then the better guide, unless it takes far longer. */
static int64_t busy_since(const struct batch *batch)
{
    bool unclear = batch->started_at < batch->closed_at || batch->concurrent;
    bool doubtful = unclear && !batch->alone && batch->closed_at < crowded_until;
    return later(batch->started_at, batch->closed_at) + (doubtful ? SURPRISE_NS : 0);
}

static void bill(struct batch *batch, int64_t from, int64_t until, int64_t most_ns, int64_t now)
{
    static struct coverage own_coverage;
    if (most_ns <= 0)
        return;
    struct taken taken = coverage_take(&own_coverage, from, until, most_ns);
    int64_t own = taken.amount_ns;
    if (!own)
        return;
    /* What another stream has reported must not make busy time look like time with gaps. */
    if (most_ns >= until - from) {
        from = taken.from;
        until = taken.until;
    }
    int64_t busy = coverage_take(&slice.counters->coverage, from, until, own).amount_ns;
    atomic_fetch_add(&slice.counters->busy_ns, (uint64_t)busy);
    atomic_raise(&slice.counters->held_until_ns, (uint64_t)until);
    int64_t queued = batch->billed_ns ? 0 : queued_ns(batch);
    int64_t owed = overlap_note((struct span){from, until, busy, own, queued});
    batch->billed_ns += own;
    int64_t prepaid = earlier(owed, batch->prepaid_ns);
    batch->prepaid_ns -= prepaid;
    if (owed > prepaid)
        budget_charge(owed - prepaid, now);
}

/* A timer is reached after it is set and before it is seen to be. Keeping every reading within
 * those bounds finds the offset between the clocks, and follows their drift. */
static void find_start(struct batch *batch, int64_t latest)
{
    int64_t since = 0;
    bool known = anchor.timer && anchor.context == batch->context &&
                 vendor_time_between(anchor.timer, batch->start_timer, &since);
    batch->started_at = later(batch->opened_at, known ? earlier(anchor.at + since, latest) : 0);
    if (queued_ns(batch) > QUEUED_NS)
        crowded_until = batch->started_at + SECOND;
}

static void move_anchor(struct batch *batch, int64_t ended_at)
{
    if (anchor.context != batch->context)
        free_timer(anchor.context, &anchor.timer);
    void *spare = anchor.timer;
    anchor.context = batch->context;
    anchor.timer = batch->end_timer;
    anchor.at = ended_at;
    batch->end_timer = spare;
}

static void doubt_if_surprised(const struct batch *batch, int64_t busy_ns)
{
    if (!batch->alone && busy_ns > batch->expected_ns + SURPRISE_NS) {
        costs_doubt(batch->first_key);
        costs_doubt(batch->last_key);
    }
}

static void bill_running(struct batch *batch, int64_t now)
{
    if (!batch->started_at) {
        if (now < batch->closed_at + YOUNG_NS || vendor_timer_state(batch->start_timer) != REACHED)
            return;
        find_start(batch, now_ns());
    }
    int64_t from = later(busy_since(batch), batch->billed_until);
    int64_t since = later(batch->started_at, batch->closed_at);
    if (now > from)
        bill(batch, from, now, now - from, now);
    batch->billed_until = now;
    doubt_if_surprised(batch, now - since);
    if (now > since + 2 * batch->expected_ns)
        poke(&overdue_until, later(peek(&overdue_until), since + PATIENCE_NS));
}

/* Work that ran beside another queue's may have waited for it, which says nothing of its cost. */
static void learn(const struct batch *batch, int64_t sample_ns)
{
    struct cost *cost = batch->concurrent ? costs_find(batch->first_key) : NULL;
    if (cost && sample_ns < SURPRISE_NS)
        sample_ns = earlier(sample_ns, peek(&cost->expected_ns));
    costs_learn(batch->first_key, sample_ns);
}

static void bill_finished(struct batch *batch, int64_t elapsed_ns)
{
    int64_t now = now_ns();
    find_start(batch, now - elapsed_ns);
    int64_t start = batch->started_at, end = start + elapsed_ns;
    int64_t since = earlier(busy_since(batch), end), sure_ns = end - since;
    bill(batch, start, since, earlier(batch->expected_ns, elapsed_ns) - sure_ns, now);
    int64_t from = later(since, batch->billed_until);
    bill(batch, from, end, end - from, now);
    move_anchor(batch, end);
    doubt_if_surprised(batch, sure_ns);
    /* A slow call may have been waiting for the work itself. */
    if (batch->alone)
        learn(batch, since - start < SLOW_CALL_NS ? sure_ns : elapsed_ns);
}

static void bill_untimed(struct batch *batch, int64_t now)
{
    bill(batch, batch->opened_at, later(now, batch->opened_at + batch->expected_ns),
         batch->expected_ns - batch->billed_ns, now);
}

static void learn_sharing(const struct batch *batch)
{
    static double expected_ns, billed_ns;
    if (batch->expected_ns <= 0)
        return;
    double kept = (double)SHARING_MEMORY_NS / (double)(SHARING_MEMORY_NS + batch->expected_ns);
    expected_ns = expected_ns * kept + (double)batch->expected_ns;
    billed_ns = billed_ns * kept + (double)batch->billed_ns;
    int64_t part = (int64_t)(WHOLE * billed_ns / expected_ns);
    poke(&billed_part, later(earlier(part, WHOLE), WHOLE / LANE_COUNT));
}

int64_t flight_shared_price(int64_t price_ns) { return price_ns * peek(&billed_part) / WHOLE; }

static void retire_first(unsigned lane)
{
    struct batch *batch = lanes[lane].first;
    learn_sharing(batch);
    poke(&lanes[lane].finished_number, batch->number);
    budget_refund(batch->prepaid_ns);
    if (!(lanes[lane].first = batch->next))
        poke(&lanes_in_use, peek(&lanes_in_use) & ~(UINT64_C(1) << lane));
    batch->next = spares;
    spares = batch;
}

/* False if it is still on the card. */
static bool collect(struct batch *batch, int64_t now)
{
    void *before = vendor_enter_context(batch->context);
    enum timer_state state = batch->timed ? vendor_timer_state(batch->end_timer) : BROKEN;
    int64_t elapsed_ns;
    if (state == PENDING)
        bill_running(batch, now);
    else if (state == REACHED &&
             vendor_time_between(batch->start_timer, batch->end_timer, &elapsed_ns))
        bill_finished(batch, later(elapsed_ns, 0));
    else
        bill_untimed(batch, now);
    vendor_leave_context(batch->context, before);
    return state != PENDING;
}

static void collect_all(void)
{
    int64_t now = now_ns();
    poke(&overdue_until, 0);
    for (uint64_t left = peek(&lanes_in_use); left; left &= left - 1) {
        unsigned lane = (unsigned)__builtin_ctzll(left);
        while (lanes[lane].first && collect(lanes[lane].first, now))
            retire_first(lane);
    }
}

void flight_collect(void)
{
    if (flight_is_empty())
        return;
    pthread_mutex_lock(&lock);
    unsigned capture_mode = vendor_relax_capture_mode();
    collect_all();
    vendor_restore_capture_mode(capture_mode);
    pthread_mutex_unlock(&lock);
}

bool flight_is_empty(void) { return !peek(&lanes_in_use); }

uint64_t flight_lanes(void) { return peek(&lanes_in_use); }

bool flight_has_finished(unsigned lane, uint64_t batch_number)
{
    return batch_number <= peek(&lanes[lane].finished_number);
}

bool flight_is_overdue(int64_t now) { return now < peek(&overdue_until); }

struct flight_count flight_count(int64_t now)
{
    struct flight_count count = {0};
    pthread_mutex_lock(&lock);
    for (uint64_t left = peek(&lanes_in_use); left; left &= left - 1) {
        for (struct batch *batch = lanes[__builtin_ctzll(left)].first; batch; batch = batch->next) {
            bool recent = now < batch->closed_at + PATIENCE_NS;
            count.unfamiliar += recent && batch->unfamiliar;
            count.gathered += recent && !batch->alone;
        }
    }
    pthread_mutex_unlock(&lock);
    return count;
}

void flight_pause(void)
{
    pthread_mutex_lock(&lock);
    unsigned capture_mode = vendor_relax_capture_mode();
    int64_t deadline = now_ns() + PATIENCE_NS;
    for (collect_all(); !flight_is_empty() && now_ns() < deadline; collect_all())
        sleep_ns(MILLISECOND);
    abandoned_at = flight_is_empty() ? 0 : now_ns();
    for (unsigned lane = 0; lane < LANE_COUNT; lane++) {
        for (; lanes[lane].first; retire_first(lane))
            bill_untimed(lanes[lane].first, now_ns());
    }
    for (struct batch *batch; (batch = spares); free(batch)) {
        spares = batch->next;
        free_timer(batch->context, &batch->start_timer);
        free_timer(batch->context, &batch->end_timer);
    }
    free_timer(anchor.context, &anchor.timer);
    poke(&overdue_until, 0);
    vendor_restore_capture_mode(capture_mode);
}

/* A context's end waits for its work, so that took as long as the pause. */
void flight_resume(void)
{
    int64_t now = now_ns();
    if (abandoned_at)
        bill(&(struct batch){0}, abandoned_at, now, now - abandoned_at, now);
    pthread_mutex_unlock(&lock);
}
