/* The size of each allocation, by its handle or address. It takes no lock and never allocates. */
#pragma once

#include "core/base.h"

/* In blocks of 2 MiB, the least that HSA takes for a program, this is 512 GiB. */
#define MOST_SIZES (1u << 18)

/* All zeros is an empty table. Only the pages that are used take memory. */
struct sizes {
    _Atomic uint64_t longest_search;
    struct {
        _Atomic uint64_t key; /* 0 if the entry is free. */
        uint64_t bytes;
    } entries[MOST_SIZES];
};

/* False if the table is full. */
bool sizes_add(struct sizes *sizes, uint64_t key, uint64_t bytes);

/* Removes an entry and returns its size, or 0 if there is none. Take it before the allocation is
 * freed, since its key may be reused at once. */
uint64_t sizes_take(struct sizes *sizes, uint64_t key);

static inline bool sizes_were_used(struct sizes *sizes) { return peek(&sizes->longest_search); }
