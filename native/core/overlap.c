#include "core/overlap.h"

#include <pthread.h>
#include <string.h>

#include "core/budget.h"
#include "core/slice.h"

#define JOINED_GAP_NS (100 * MICROSECOND)
#define SILENCE_NS SECOND
#define WHOLE 1024
/* What the agent settled this long ago, in busy time, counts for little. */
#define MEMORY_NS (100 * MILLISECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct span spans[MOST_SPANS];
static size_t span_count;
static _Atomic int64_t others_part;

static struct account {
    int64_t unsettled_ns, advanced_ns;
    int64_t lately_settled_ns, lately_others_ns;
    int64_t heard_at;
} account;

static int64_t part_of(int64_t amount, int64_t part, int64_t whole)
{
    return (int64_t)((double)amount * (double)part / (double)whole);
}

int64_t overlap_discount(int64_t busy_ns) { return busy_ns - busy_ns * peek(&others_part) / WHOLE; }

static void add_span(struct span span)
{
    struct span *last = span_count ? &spans[span_count - 1] : NULL;
    if (last && (span_count == MOST_SPANS || (span.from <= last->until + JOINED_GAP_NS &&
                                              span.until >= last->from - JOINED_GAP_NS)))
        *last = (struct span){earlier(last->from, span.from), later(last->until, span.until),
                              last->busy_ns + span.busy_ns, last->own_ns + span.own_ns,
                              last->queued_ns + span.queued_ns};
    else
        spans[span_count++] = span;
}

int64_t overlap_note(struct span span)
{
    if (!slice.limits.agent[0])
        return span.busy_ns;
    pthread_mutex_lock(&lock);
    int64_t advance = span.busy_ns - overlap_discount(span.busy_ns);
    add_span(span);
    if (!account.unsettled_ns)
        account.heard_at = now_ns();
    account.unsettled_ns += span.busy_ns;
    account.advanced_ns += advance;
    pthread_mutex_unlock(&lock);
    return span.busy_ns - advance;
}

size_t overlap_take_spans(struct span taken[MOST_SPANS])
{
    pthread_mutex_lock(&lock);
    size_t count = span_count;
    memcpy(taken, spans, sizeof spans);
    span_count = 0;
    pthread_mutex_unlock(&lock);
    return count;
}

static void learn_part(int64_t settled_ns, int64_t others_ns)
{
    account.lately_settled_ns =
        part_of(account.lately_settled_ns, MEMORY_NS, MEMORY_NS + settled_ns) + settled_ns;
    account.lately_others_ns =
        part_of(account.lately_others_ns, MEMORY_NS, MEMORY_NS + settled_ns) + others_ns;
    poke(&others_part, part_of(WHOLE, account.lately_others_ns, account.lately_settled_ns));
}

void overlap_settle(int64_t settled_ns, int64_t others_ns, int64_t now)
{
    pthread_mutex_lock(&lock);
    /* Never more than was reported, whatever the agent says. */
    int64_t settled = earlier(settled_ns, account.unsettled_ns);
    if (settled > 0) {
        int64_t refund = part_of(settled, earlier(others_ns, settled_ns), settled_ns);
        int64_t advance = part_of(account.advanced_ns, settled, account.unsettled_ns);
        account.unsettled_ns -= settled;
        account.advanced_ns -= advance;
        account.heard_at = now;
        learn_part(settled, refund);
        atomic_fetch_add(&slice.counters->overlap_ns, (uint64_t)refund);
        if (refund >= advance)
            budget_refund(refund - advance);
        else
            budget_charge(advance - refund, now);
    }
    pthread_mutex_unlock(&lock);
}

void overlap_check_agent(bool connected, int64_t now)
{
    pthread_mutex_lock(&lock);
    if (account.unsettled_ns && (!connected || now > account.heard_at + SILENCE_NS)) {
        budget_charge(account.advanced_ns, now);
        account = (struct account){0};
        poke(&others_part, 0);
    }
    pthread_mutex_unlock(&lock);
}
