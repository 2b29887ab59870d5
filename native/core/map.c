#include "core/map.h"

#include <stdlib.h>

static struct entry **bucket_of(struct map *map, uint64_t key)
{
    return map->buckets ? &map->buckets[hash_mix(0, key) % map->bucket_count] : &map->only_bucket;
}

static void link_entry(struct map *map, struct entry *entry)
{
    struct entry **bucket = bucket_of(map, entry->key);
    entry->next = *bucket;
    *bucket = entry;
}

static void grow(struct map *map)
{
    struct map grown = {.bucket_count = 4 * map->count + 1, .count = map->count};
    if (!(grown.buckets = calloc(grown.bucket_count, sizeof *grown.buckets)))
        return;
    for (struct entry *entry = map_next(map, NULL), *next; entry; entry = next) {
        next = map_next(map, entry);
        link_entry(&grown, entry);
    }
    free(map->buckets);
    *map = grown;
}

void map_add(struct map *map, struct entry *entry, uint64_t key)
{
    if (map->count > map->bucket_count + 4)
        grow(map);
    entry->key = key;
    link_entry(map, entry);
    map->count++;
}

void *map_find(struct map *map, uint64_t key)
{
    struct entry *entry = *bucket_of(map, key);
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

void map_remove(struct map *map, struct entry *entry)
{
    struct entry **link = bucket_of(map, entry->key);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    map->count--;
}

void *map_next(struct map *map, const struct entry *entry)
{
    if (entry && entry->next)
        return entry->next;
    if (!map->buckets)
        return entry ? NULL : map->only_bucket;
    size_t index = entry ? (size_t)(bucket_of(map, entry->key) - map->buckets) + 1 : 0;
    while (index < map->bucket_count && !map->buckets[index])
        index++;
    return index < map->bucket_count ? map->buckets[index] : NULL;
}
