#include "hip/sizes.h"

bool sizes_add(struct sizes *sizes, uint64_t key, uint64_t bytes)
{
    uint64_t home = hash_mix(0, key);
    for (uint64_t step = 0; step < MOST_SIZES; step++) {
        uint64_t index = (home + step) % MOST_SIZES, unused = 0;
        if (atomic_compare_exchange_strong(&sizes->entries[index].key, &unused, key)) {
            sizes->entries[index].bytes = bytes;
            atomic_raise(&sizes->longest_search, step + 1);
            return true;
        }
    }
    return false;
}

uint64_t sizes_take(struct sizes *sizes, uint64_t key)
{
    uint64_t home = hash_mix(0, key), steps = key ? atomic_load(&sizes->longest_search) : 0;
    for (uint64_t step = 0; step < steps; step++) {
        uint64_t index = (home + step) % MOST_SIZES;
        if (atomic_load(&sizes->entries[index].key) != key)
            continue;
        uint64_t bytes = sizes->entries[index].bytes;
        atomic_store_explicit(&sizes->entries[index].key, 0, memory_order_release);
        return bytes;
    }
    return 0;
}
