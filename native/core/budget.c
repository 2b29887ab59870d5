#include "core/budget.h"

#include "core/slice.h"

/* How much an idle slice saves up, and so the longest spurt that is never held. */
#define SAVINGS_NS (50 * MILLISECOND)
#define ALLOWANCE_NS SECOND

static int64_t own_share_bp(void)
{
    int64_t share = slice_compute_bp();
    return share ? share : WHOLE_CARD_BP;
}

bool budget_is_capped(void) { return own_share_bp() < WHOLE_CARD_BP; }

static int64_t share_bp(int64_t now)
{
    struct counters *counters = slice.counters;
    if (!slice.limits.burst || now > peek(&counters->allowed_until_ns))
        return own_share_bp();
    return later(own_share_bp(), peek(&counters->allowed_bp));
}

static int64_t time_to_earn(int64_t used_ns, int64_t share)
{
    return used_ns * WHOLE_CARD_BP / share;
}

int64_t budget_time_to_earn(int64_t used_ns, int64_t now)
{
    return time_to_earn(used_ns, share_bp(now));
}

int64_t budget_charge(int64_t used_ns, int64_t now)
{
    if (!budget_is_capped())
        return 0;
    struct counters *counters = slice.counters;
    int64_t share = share_bp(now), cost = time_to_earn(used_ns, share);
    int64_t oldest = now - time_to_earn(SAVINGS_NS, share) + peek(&counters->refunded_ns);
    int64_t charged = peek(&counters->charged_ns), ticket;
    do
        ticket = later(charged, oldest);
    while (!atomic_compare_exchange_weak(&counters->charged_ns, &charged, ticket + cost));
    return ticket;
}

void budget_refund(int64_t unused_ns)
{
    if (budget_is_capped() && unused_ns > 0)
        atomic_fetch_add(&slice.counters->refunded_ns, time_to_earn(unused_ns, share_bp(now_ns())));
}

int64_t budget_wait_ns(int64_t ticket, int64_t now)
{
    return ticket - peek(&slice.counters->refunded_ns) - now;
}

int64_t budget_credit_ns(int64_t now)
{
    int64_t wait_ns = budget_wait_ns(peek(&slice.counters->charged_ns), now);
    return -wait_ns / WHOLE_CARD_BP * share_bp(now);
}

void budget_allow(int64_t share, int64_t now)
{
    poke(&slice.counters->allowed_bp, earlier(share, WHOLE_CARD_BP));
    poke(&slice.counters->allowed_until_ns, now + ALLOWANCE_NS);
}
