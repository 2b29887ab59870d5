#include "core/gate.h"

#include "core/activity.h"
#include "core/budget.h"
#include "core/flight.h"
#include "core/interrupt.h"
#include "core/lanes.h"
#include "core/slice.h"

#define AT_CAP_FOR_NS (100 * MILLISECOND)
#define SHORTEST_NAP_NS (20 * MICROSECOND)
#define LONGEST_NAP_NS (10 * MILLISECOND)
/* Each switch between processes wastes the card's time, and the agent can tell a slice's own turns
 * from its neighbours' only to within half a turn, about 1 ms. So work that is held at all is held
 * until a bunch of it can run, over several turns. */
#define BUNCH_PIECES 16
#define LARGEST_BUNCH_NS (10 * MILLISECOND)
#define LONGEST_BUNCH_WAIT_NS (50 * MILLISECOND)
/* Work of unknown length that may be on the card at once, in a slice with time to spare. */
#define MOST_UNFAMILIAR 4
/* A short kernel can turn long with its data alone. If queueing few makes a slice fall behind, the
 * credit that it gains lets it queue more. */
#define CREDIT_PER_BATCH_NS MILLISECOND

static _Atomic int64_t at_cap_until;

/* Counts each moment once, however many threads and processes were held in it. */
static void note_held(int64_t since, int64_t now)
{
    struct counters *counters = slice.counters;
    int64_t from = later(since, (int64_t)atomic_raise(&counters->held_until_ns, (uint64_t)now));
    if (now > from && flight_is_empty())
        atomic_fetch_add(&counters->held_ns, (uint64_t)(now - from));
}

/* Work cannot be taken back once it is queued, so little may be whose length is in doubt. */
static bool must_see_work_end(bool unfamiliar, int64_t now)
{
    bool at_cap = now < peek(&at_cap_until);
    if (flight_is_overdue(now) && budget_credit_ns(now) < 0)
        return true;
    if (flight_is_empty() || !(unfamiliar || at_cap))
        return false;
    struct flight_count count = flight_count(now);
    if (unfamiliar && count.unfamiliar >= (at_cap ? 1 : MOST_UNFAMILIAR))
        return true;
    return at_cap && count.gathered >= 2 + later(budget_credit_ns(now), 0) / CREDIT_PER_BATCH_NS;
}

/* The debt, which is for this piece and the one before it, shows how large the pieces are. */
static int64_t bunch_wait_ns(int64_t now)
{
    int64_t debt_ns = later(-budget_credit_ns(now), 0);
    int64_t bunch_ns = earlier(BUNCH_PIECES * debt_ns / 2, LARGEST_BUNCH_NS - debt_ns / 2);
    return earlier(budget_time_to_earn(later(bunch_ns, 0), now), LONGEST_BUNCH_WAIT_NS);
}

struct passage gate_pass(const struct request *request)
{
    flight_collect();
    if (!budget_is_capped())
        return (struct passage){.credit_ns = INT64_MAX};
    early_note_arrival(request);
    int64_t prepaid_ns = request->prepaid_ns;
    int64_t arrived = now_ns(), now = arrived, ticket = budget_charge(prepaid_ns, now);
    if (budget_wait_ns(ticket, now) > 0)
        ticket += bunch_wait_ns(now);
    for (;;) {
        int64_t wait_ns = budget_wait_ns(ticket, now);
        bool in_turn = wait_ns <= 0 && !must_see_work_end(request->unfamiliar, now);
        if (in_turn)
            early_renew(request, now);
        if (in_turn || early_take(request, now)) {
            bool at_cap = wait_ns > 0 || now < peek(&at_cap_until);
            return (struct passage){prepaid_ns, budget_credit_ns(now), at_cap};
        }
        interrupt_watch();
        if (now == arrived)
            lanes_close_all();
        activity_note();
        /* While there is work on the card, its end may bring a refund or be what is awaited. */
        int64_t nap_ns = flight_is_empty() ? wait_ns : later(wait_ns / 2, (now - arrived) / 4);
        if (wait_ns > 0)
            nap_ns = earlier(later(nap_ns, MILLISECOND), wait_ns);
        early_sleep(later(earlier(nap_ns, LONGEST_NAP_NS), SHORTEST_NAP_NS));
        flight_collect();
        now = now_ns();
        if (wait_ns > 0) {
            poke(&at_cap_until, now + AT_CAP_FOR_NS);
            note_held(arrived, now);
        }
    }
}
