#include "core/blocks.h"

#include <stdlib.h>

#define FANOUT (1u << RADIX_BITS)

struct granule {
    /* Blocks that start or end here. A block has the granules between those two to itself. */
    _Atomic uint64_t blocks;
    /* At most one block starts here and ends in a later granule: how many later, times
     * GRANULE_BYTES, plus its offset. */
    _Atomic uint64_t crossing;
};

static COLD void *grow(void *_Atomic *link, size_t entry_size)
{
    void *node = calloc(FANOUT, entry_size), *winner = NULL;
    if (!node || atomic_compare_exchange_strong(link, &winner, node))
        return node;
    free(node);
    return winner;
}

static inline void *follow(void *_Atomic *link, size_t entry_size, bool create)
{
    void *node = atomic_load_explicit(link, memory_order_acquire);
    return likely(node) || !create ? node : grow(link, entry_size);
}

static inline struct granule *granule_at(struct blocks *blocks, uint64_t number, bool create)
{
    void *_Atomic *middle =
        follow(&blocks->root[number / FANOUT / FANOUT % FANOUT], sizeof *middle, create);
    if (!middle)
        return NULL;
    struct granule *leaf = follow(&middle[number / FANOUT % FANOUT], sizeof *leaf, create);
    return leaf ? &leaf[number % FANOUT] : NULL;
}

static inline uint64_t enter(struct granule *granule)
{
    return atomic_fetch_add(&granule->blocks, 1) == 0;
}

/* Never below zero: the context may have been cleared since the block was taken. */
static inline uint64_t leave(struct granule *granule)
{
    uint64_t count = peek(&granule->blocks);
    while (count && !atomic_compare_exchange_weak(&granule->blocks, &count, count - 1)) {
    }
    return count == 1;
}

bool blocks_add(struct blocks *blocks, uint64_t address, uint64_t size, uint64_t *new_bytes)
{
    uint64_t number = address / GRANULE_BYTES, offset = address % GRANULE_BYTES;
    uint64_t reach = (offset + size - 1) / GRANULE_BYTES;
    struct granule *first = granule_at(blocks, number, true);
    struct granule *last = reach ? granule_at(blocks, number + reach, true) : first;
    if (unlikely(!first || !last))
        return false;
    uint64_t granules = enter(first);
    if (reach) {
        granules += reach - 1 + enter(last);
        poke(&first->crossing, reach * GRANULE_BYTES + offset);
    }
    *new_bytes = granules * GRANULE_BYTES;
    return true;
}

bool blocks_take(struct blocks *blocks, uint64_t address, struct removal *removal)
{
    struct granule *first = granule_at(blocks, address / GRANULE_BYTES, false);
    if (!first || !peek(&first->blocks))
        return false;
    uint64_t crossing = peek(&first->crossing);
    if (!crossing || crossing % GRANULE_BYTES != address % GRANULE_BYTES)
        crossing = 0;
    else if (!atomic_compare_exchange_strong(&first->crossing, &crossing, 0))
        return false;
    *removal = (struct removal){blocks, first, address, crossing};
    return true;
}

void blocks_put_back(const struct removal *removal)
{
    if (removal->crossing)
        poke(&removal->first->crossing, removal->crossing);
}

uint64_t blocks_drop(const struct removal *removal)
{
    uint64_t granules = leave(removal->first), reach = removal->crossing / GRANULE_BYTES;
    if (reach) {
        uint64_t number = removal->address / GRANULE_BYTES + reach;
        granules += reach - 1 + leave(granule_at(removal->blocks, number, false));
    }
    return granules * GRANULE_BYTES;
}

static uint64_t clear_leaf(struct granule *leaf)
{
    uint64_t granules = 0;
    for (struct granule *granule = leaf; granule < leaf + FANOUT; granule++) {
        if (!peek(&granule->blocks))
            continue;
        uint64_t reach = atomic_exchange(&granule->crossing, 0) / GRANULE_BYTES;
        granules += (atomic_exchange(&granule->blocks, 0) != 0) + (reach ? reach - 1 : 0);
    }
    return granules;
}

/* Nodes are kept, since another thread may be walking them. */
uint64_t blocks_clear(struct blocks *blocks)
{
    uint64_t granules = 0;
    for (unsigned high = 0; high < FANOUT; high++) {
        void *_Atomic *middle = blocks->root[high];
        for (unsigned low = 0; middle && low < FANOUT; low++) {
            struct granule *leaf = middle[low];
            granules += leaf ? clear_leaf(leaf) : 0;
        }
    }
    return granules * GRANULE_BYTES;
}
