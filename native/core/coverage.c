#include "core/coverage.h"

/* A word has a bit for each of 32 slots, and above them which lap of the ring it is on. */
#define SLOT_NS 16384
#define SLOTS 32

/* To the nearest, so that spans shorter than a slot are right on average. */
static int64_t slot_at(int64_t moment) { return (moment + SLOT_NS / 2) / SLOT_NS; }

static uint32_t take_from_word(struct coverage *map, int64_t number, uint32_t span, int64_t most)
{
    _Atomic uint64_t *word = &map->words[number % COVERAGE_WORDS];
    uint64_t lap = (uint64_t)(number / COVERAGE_WORDS), old = peek(word);
    for (;;) {
        uint32_t before = old >> 32 == lap ? (uint32_t)old : 0, taken = span & ~before;
        for (int64_t excess = __builtin_popcount(taken) - most; excess > 0; excess--)
            taken &= taken - 1;
        bool forgotten = old >> 32 > lap;
        if (forgotten || atomic_compare_exchange_weak(word, &old, lap << 32 | before | taken))
            return taken;
    }
}

struct taken coverage_take(struct coverage *map, int64_t from, int64_t until, int64_t wanted_ns)
{
    int64_t first = slot_at(later(from, 0)), end = slot_at(until);
    int64_t wanted = end - slot_at(until - wanted_ns);
    struct taken taken = {0};
    while (end > first && wanted > 0) {
        int64_t number = (end - 1) / SLOTS, start = later(first, number * SLOTS);
        uint32_t span = (uint32_t)(((UINT64_C(1) << (end - start)) - 1) << start % SLOTS);
        uint32_t slots = take_from_word(map, number, span, wanted);
        if (slots) {
            taken.from = (number * SLOTS + __builtin_ctz(slots)) * SLOT_NS;
            if (!taken.until)
                taken.until = ((number + 1) * SLOTS - __builtin_clz(slots)) * SLOT_NS;
            taken.amount_ns += __builtin_popcount(slots) * SLOT_NS;
            wanted -= __builtin_popcount(slots);
        }
        end = start;
    }
    return taken;
}
