#include "core/costs.h"

#define LONGEST_INTERVAL 256
/* Timers cannot tell anything shorter from no work at all. */
#define RESOLUTION_NS MICROSECOND

struct cost costs[COST_COUNT];

static void make_room(uint64_t key, int32_t sample_ns)
{
    static unsigned evictions;
    struct cost *cost = &costs[key % COST_COUNT], *other = &costs[(key ^ 1) % COST_COUNT];
    if (peek(&cost->key) && (!peek(&other->key) || evictions++ % 2))
        cost = other;
    cost->samples_ns[0] = cost->samples_ns[1] = sample_ns;
    cost->interval = 0;
    poke(&cost->expected_ns, sample_ns);
    poke(&cost->uses_left, 0);
    poke(&cost->key, key);
}

void costs_learn(uint64_t key, int64_t elapsed_ns)
{
    int32_t sample = elapsed_ns < RESOLUTION_NS ? 0 : (int32_t)earlier(elapsed_ns, INT32_MAX);
    struct cost *cost = costs_find(key);
    if (!cost) {
        make_room(key, sample);
        return;
    }
    /* A neighbour's turn can only lengthen a sample, so the least of the last three counts. */
    int64_t expected = earlier(sample, earlier(cost->samples_ns[0], cost->samples_ns[1]));
    cost->samples_ns[1] = cost->samples_ns[0];
    cost->samples_ns[0] = sample;
    bool agrees = sample <= expected + expected / 2 + 10 * MICROSECOND;
    if (agrees)
        cost->interval = (int32_t)earlier(4 * cost->interval + 1, LONGEST_INTERVAL);
    poke(&cost->expected_ns, (int32_t)expected);
    poke(&cost->uses_left, agrees ? cost->interval : 0);
}

void costs_doubt(uint64_t key)
{
    struct cost *cost = costs_find(key);
    if (cost)
        poke(&cost->uses_left, 0);
}

void costs_forget(uint64_t key)
{
    struct cost *cost = costs_find(key);
    if (cost)
        poke(&cost->key, 0);
}
