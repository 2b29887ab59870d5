#include "core/demand.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/callers.h"
#include "core/flight.h"
#include "core/lanes.h"
#include "core/slice.h"

#define ORDER_STANDS_NS (3 * SECOND)

struct demand demand = {.lock = PTHREAD_MUTEX_INITIALIZER, .state = NONE};

void demand_announce(void)
{
    bool open = demand.state == HOLDS && !demand.parking && !demand.lost;
    atomic_store(&gate_is_open, open);
    atomic_fetch_add(&demand.changes, 1);
    futex_wake_all(&demand.changes);
}

void demand_set_state(enum demand_state state)
{
    demand.state = state;
    atomic_store(&slice.slot->parked_bytes, demand.parked_bytes);
    atomic_store(&slice.slot->demand_state, state);
    demand_announce();
}

void demand_await_change(int64_t most_ns)
{
    uint32_t seen = atomic_load(&demand.changes);
    demand_unlock();
    futex_wait(&demand.changes, seen, most_ns);
    demand_lock();
}

bool demand_is_asking(void) { return demand.state == WANTS || demand.state == WAKES; }

static void copy_text(char kept[TEXT_SIZE], const char *text)
{
    snprintf(kept, TEXT_SIZE, "%s", text[0] == '-' && !text[1] ? "" : text);
}

void demand_fail_ask(enum verdict verdict, const char *text)
{
    demand.failed_ask = demand.ask;
    demand.failed_as = verdict;
    copy_text(demand.failure, text);
    demand_set_state(demand.state == WANTS ? NONE : PARKED);
}

void demand_on_go(uint64_t ask)
{
    demand_lock();
    if (demand_is_asking() && ask == demand.ask) {
        demand.park_until = demand.leave_until = 0;
        poke(&demand.used_at, now_ns());
        demand_set_state(demand.state == WANTS ? HOLDS : RESTORING);
    }
    demand_unlock();
}

void demand_on_wait(uint64_t ask, const char *text, int64_t now)
{
    demand_lock();
    if (demand_is_asking() && ask == demand.ask) {
        demand.heard_at = now;
        copy_text(demand.news, text);
        demand_announce();
    }
    demand_unlock();
}

void demand_on_no(uint64_t ask, const char *text)
{
    demand_lock();
    if (demand_is_asking() && ask == demand.ask)
        demand_fail_ask(UNAVAILABLE, text);
    demand_unlock();
}

void demand_on_park(int64_t idle_ns, int64_t now)
{
    demand_lock();
    demand.park_until = now + ORDER_STANDS_NS;
    demand.park_idle_ns = idle_ns;
    demand_announce();
    demand_unlock();
}

void demand_on_leave(int64_t within_ns, bool parks, const char *text, int64_t now)
{
    demand_lock();
    demand.leave_until = now + ORDER_STANDS_NS;
    demand.leave_by = now + within_ns;
    demand.leave_parks = parks;
    copy_text(demand.leave_text, text);
    demand_announce();
    demand_unlock();
}

static bool has_work(void) { return !flight_is_empty() || lanes_have_open_batch(); }

void demand_note_use(int64_t now)
{
    if (callers_take_use() || has_work())
        poke(&demand.used_at, now);
    atomic_raise(&slice.counters->used_at_ns, (uint64_t)peek(&demand.used_at));
}

uint64_t demand_describe(char *line, size_t size, int64_t now)
{
    static const char *const words[] = {
        [NONE] = "none",           [WANTS] = "wants", [WAKES] = "wakes",
        [RESTORING] = "restoring", [HOLDS] = "holds", [PARKED] = "parked",
    };
    int64_t idle_ns = has_work() ? 0 : later(now - peek(&demand.used_at), 0);
    demand_lock();
    const char *why = demand.state == HOLDS && demand.obstacle[0] ? demand.obstacle : "-";
    snprintf(line, size, "gate %s %" PRIu64 " %" PRIu64 " %" PRId64 " %s\n", words[demand.state],
             demand.ask, demand.parked_bytes, idle_ns, why);
    uint64_t digest = hash_mix(hash_mix(1, demand.state), demand.ask);
    while (*why)
        digest = hash_mix(digest, (unsigned char)*why++);
    demand_unlock();
    return digest;
}
