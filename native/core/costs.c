#include "core/costs.h"

/* Steady work is timed again after this many uses, or about this much of the card's time. */
#define LONGEST_INTERVAL 4096
#define LONGEST_INTERVAL_NS (50 * MILLISECOND)
/* Work with a shorter interval has yet to show that it is steady. */
#define STEADY_INTERVAL 16
/* Timers cannot tell anything shorter from no work at all. */
#define RESOLUTION_NS MICROSECOND

/* As `uses_left`: every use is timed until a sample agrees with those before it. */
#define DOUBTED (-1)

struct cost costs[COST_COUNT];

static void make_room(uint64_t key, int32_t sample_ns)
{
    static unsigned evictions;
    struct cost *cost = &costs[key % COST_COUNT], *other = &costs[(key ^ 1) % COST_COUNT];
    if (peek(&cost->key) && (!peek(&other->key) || evictions++ % 2))
        cost = other;
    cost->samples_ns[0] = cost->samples_ns[1] = sample_ns;
    poke(&cost->interval, 0);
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
    int64_t longest = earlier(LONGEST_INTERVAL_NS / later(expected, 1), LONGEST_INTERVAL);
    int32_t interval = peek(&cost->interval);
    if (agrees)
        poke(&cost->interval, interval = (int32_t)earlier(4 * interval + 1, longest));
    poke(&cost->expected_ns, (int32_t)expected);
    poke(&cost->uses_left, agrees ? interval : DOUBTED);
}

void costs_note_sample(struct cost *cost)
{
    int32_t interval = peek(&cost->interval);
    if (interval >= STEADY_INTERVAL && peek(&cost->uses_left) == 0)
        poke(&cost->uses_left, interval);
}

void costs_doubt(uint64_t key)
{
    struct cost *cost = costs_find(key);
    if (cost)
        poke(&cost->uses_left, DOUBTED);
}

void costs_forget(uint64_t key)
{
    struct cost *cost = costs_find(key);
    if (cost)
        poke(&cost->key, 0);
}
