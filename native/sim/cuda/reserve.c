/* The memory that pools and graphs take from the card in chunks, and keep when it is freed. */
#include "driver.h"

result device_at(struct location location, struct device **out) {
    *out = NULL;
    if (location.type != ON_DEVICE) return location.type > 0 ? SUCCESS : INVALID_VALUE;
    REQUIRE(location.id >= 0 && location.id < device_count, INVALID_DEVICE);
    *out = &devices[location.id];
    return SUCCESS;
}

result reserve_grow(struct reserve *reserve, struct device *device, uint64_t bytes) {
    REQUIRE(bytes <= MAX_BYTES, OUT_OF_MEMORY);
    uint64_t needed_bytes = round_up(reserve->used_bytes + bytes, POOL_CHUNK);
    if (needed_bytes > reserve->reserved_bytes) {
        REQUIRE(!device || device_join(device), OUT_OF_MEMORY);
        REQUIRE(!device || card_take(&device->card, needed_bytes - reserve->reserved_bytes),
                OUT_OF_MEMORY);
        reserve->reserved_bytes = needed_bytes;
    }
    reserve->used_bytes += bytes;
    reserve->used_high_bytes = MAX(reserve->used_high_bytes, reserve->used_bytes);
    reserve->reserved_high_bytes = MAX(reserve->reserved_high_bytes, reserve->reserved_bytes);
    return SUCCESS;
}

void reserve_trim(struct reserve *reserve, struct device *device, uint64_t keep_bytes) {
    if (keep_bytes >= reserve->reserved_bytes) return;
    keep_bytes = round_up(MAX(keep_bytes, reserve->used_bytes), POOL_CHUNK);
    if (device) card_give(&device->card, reserve->reserved_bytes - keep_bytes);
    reserve->reserved_bytes = keep_bytes;
}

/* In the order of the graph attributes: used, its peak, reserved, its peak. */
result reserve_attribute(struct reserve *reserve, int which, uint64_t *out) {
    REQUIRE(out && which >= 0 && which < 4, INVALID_VALUE);
    *out = (uint64_t[]){reserve->used_bytes, reserve->used_high_bytes, reserve->reserved_bytes,
                        reserve->reserved_high_bytes}[which];
    return SUCCESS;
}

/* A destroyed pool lasts until its last allocation is freed. */
void pool_put_back(struct pool *pool, uint64_t bytes) {
    pool->reserve.used_bytes -= bytes;
    if (!pool->destroyed || pool->reserve.used_bytes) return;
    reserve_trim(&pool->reserve, pool->device, 0);
    object_free(pool);
}

void pools_release(void) {
    EACH(struct pool, pool, POOL) reserve_trim(&pool->reserve, pool->device, pool->threshold_bytes);
}
