/* Which 2 MiB granules of the address space a context's blocks touch.
 *
 * The driver backs whole granules and packs small blocks into them, so granules are what a slice
 * pays for. They are kept in a radix tree: no lock, and a few steps however many blocks there are.
 */
#pragma once

#include "core/base.h"

#define GRANULE_BYTES (2 * MIB)
#define RADIX_BITS 12

struct granule;

struct blocks {
    void *_Atomic root[1 << RADIX_BITS];
};

/* A block on its way out. It is taken first, since its address may be reused at once. */
struct removal {
    struct blocks *blocks;
    struct granule *first;
    uint64_t address;
    uint64_t crossing;
};

/* Records a block and gives the bytes that it newly occupies. False if the host has no memory. */
bool blocks_add(struct blocks *blocks, uint64_t address, uint64_t size, uint64_t *new_bytes);

/* False if no block is there. Otherwise follow with one of the next two. */
bool blocks_take(struct blocks *blocks, uint64_t address, struct removal *removal);
void blocks_put_back(const struct removal *removal);

/* These return the bytes that are no longer occupied. */
uint64_t blocks_drop(const struct removal *removal);
uint64_t blocks_clear(struct blocks *blocks);
