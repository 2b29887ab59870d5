/* A hash table from the driver's handles to records. Its user does the locking. */
#pragma once

#include "core/base.h"

/* The first member of whatever is kept in a map. Keys may repeat. */
struct entry {
    uint64_t key;
    struct entry *next;
};

struct map {
    struct entry **buckets;
    struct entry *only_bucket; /* Until the first growth, so that adding can never fail. */
    size_t bucket_count;
    size_t count;
};

void map_add(struct map *map, struct entry *entry, uint64_t key);
void *map_find(struct map *map, uint64_t key);
void map_remove(struct map *map, struct entry *entry);

/* The entry after `entry`, or the first if that is NULL. Ask before removing `entry`. */
void *map_next(struct map *map, const struct entry *entry);
