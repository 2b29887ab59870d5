/* How long each kind of work takes, learnt by timing one piece alone now and then.
 *
 * Any thread reads and counts down with no lock. A race costs at most an extra or a late sample.
 */
#pragma once

#include "core/base.h"

#define COST_COUNT 16384

struct cost {
    _Atomic uint64_t key;
    _Atomic int32_t expected_ns;
    _Atomic int32_t uses_left; /* Before it is timed again. */
    int32_t samples_ns[2];
    _Atomic int32_t interval;
};

extern INTERNAL struct cost costs[COST_COUNT];

/* NULL for work that has never been timed. */
static inline struct cost *costs_find(uint64_t key)
{
    struct cost *cost = &costs[key % COST_COUNT];
    if (likely(peek(&cost->key) == key))
        return cost;
    cost = &costs[(key ^ 1) % COST_COUNT];
    return peek(&cost->key) == key ? cost : NULL;
}

/* One thread at a time. */
void costs_learn(uint64_t key, int64_t elapsed_ns);

/* A piece is being timed. If it is steady work, later pieces need not wait for the result. */
void costs_note_sample(struct cost *cost);

/* Has the work timed at its next use, or treated as new. */
void costs_doubt(uint64_t key);
void costs_forget(uint64_t key);
