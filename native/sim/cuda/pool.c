/* Stream-ordered allocation. A free gives bytes back to the pool, which gives them back to the
 * card only when trimmed, or at a synchronisation if it holds more than its release threshold.
 */
#include "driver.h"

enum { THRESHOLD = 4, RESERVED_NOW, RESERVED_HIGH, USED_NOW, USED_HIGH, TYPE, HANDLE_TYPES,
       LOCATION_ID, LOCATION_TYPE, MAX_SIZE };

static struct pool *pool_new(struct device *device, struct pool_properties properties) {
    struct pool *pool = object_new(POOL, sizeof *pool, NULL);
    pool->device = device;
    pool->properties = properties;
    return pool;
}

static result device_pool(struct device *device, bool current, struct pool **out) {
    REQUIRE(device->spec->pools, NOT_SUPPORTED);
    REQUIRE(out, INVALID_VALUE);
    if (!device->default_pool) {
        struct location location = {ON_DEVICE, (int)(device - devices)};
        device->default_pool =
            pool_new(device, (struct pool_properties){.type = 1, .location = location});
        device->default_pool->is_default = true;
    }
    *out = current && device->pool ? device->pool : device->default_pool;
    return SUCCESS;
}

#define ENTER_POOL(pool)                                                                           \
    ENTER();                                                                                       \
    REQUIRE(IS(pool, POOL) && !pool->destroyed, INVALID_VALUE)

API(cuDeviceGetDefaultMemPool, 11020, , struct pool **out, int ordinal) {
    ENTER_DEVICE(ordinal);
    return device_pool(device, false, out);
}

API(cuDeviceGetMemPool, 11020, , struct pool **out, int ordinal) {
    ENTER_DEVICE(ordinal);
    return device_pool(device, true, out);
}

API(cuDeviceSetMemPool, 11020, , int ordinal, struct pool *pool) {
    ENTER_DEVICE(ordinal);
    REQUIRE(IS(pool, POOL) && !pool->destroyed && pool->device == device, INVALID_VALUE);
    device->pool = pool;
    return SUCCESS;
}

API(cuMemGetDefaultMemPool, 13000, , struct pool **out, struct location *location, int type) {
    REQUIRE(location && location->type == ON_DEVICE && type == 1, NOT_SUPPORTED);
    return cuDeviceGetDefaultMemPool(out, location->id);
}

API(cuMemGetMemPool, 13000, , struct pool **out, struct location *location, int type) {
    REQUIRE(location && location->type == ON_DEVICE && type == 1, NOT_SUPPORTED);
    return cuDeviceGetMemPool(out, location->id);
}

API(cuMemSetMemPool, 13000, , struct location *location, int type, struct pool *pool) {
    REQUIRE(location && location->type == ON_DEVICE && type == 1, NOT_SUPPORTED);
    return cuDeviceSetMemPool(location->id, pool);
}

API(cuMemPoolCreate, 11020, , struct pool **out, const struct pool_properties *properties) {
    ENTER();
    struct device *device;
    REQUIRE(out && properties, INVALID_VALUE);
    TRY(device_at(properties->location, &device));
    REQUIRE((device ? device : devices)->spec->pools, NOT_SUPPORTED);
    *out = pool_new(device, *properties);
    return SUCCESS;
}

API(cuMemPoolDestroy, 11020, , struct pool *pool) {
    ENTER_POOL(pool);
    REQUIRE(!pool->is_default, INVALID_VALUE);
    if (pool->device && pool->device->pool == pool) pool->device->pool = NULL;
    pool->destroyed = true;
    pool_put_back(pool, 0);
    return SUCCESS;
}

API(cuMemPoolTrimTo, 11020, , struct pool *pool, size_t keep_bytes) {
    ENTER_POOL(pool);
    reserve_trim(&pool->reserve, pool->device, keep_bytes);
    return SUCCESS;
}

API(cuMemPoolSetAttribute, 11020, , struct pool *pool, int attribute, void *value) {
    ENTER_POOL(pool);
    REQUIRE(value && attribute > 0, INVALID_VALUE);
    switch (attribute) {
    case THRESHOLD: pool->threshold_bytes = *(uint64_t *)value; return SUCCESS;
    case RESERVED_HIGH: pool->reserve.reserved_high_bytes = 0; return SUCCESS;
    case USED_HIGH: pool->reserve.used_high_bytes = 0; return SUCCESS;
    default: return attribute < THRESHOLD ? SUCCESS : INVALID_VALUE;
    }
}

API(cuMemPoolGetAttribute, 11020, , struct pool *pool, int attribute, void *out) {
    ENTER_POOL(pool);
    REQUIRE(out && attribute > 0 && attribute <= MAX_SIZE, INVALID_VALUE);
    switch (attribute) {
    case THRESHOLD: *(uint64_t *)out = pool->threshold_bytes; break;
    case RESERVED_NOW: case RESERVED_HIGH:
        return reserve_attribute(&pool->reserve, attribute - RESERVED_NOW + 2, out);
    case USED_NOW: case USED_HIGH:
        return reserve_attribute(&pool->reserve, attribute - USED_NOW, out);
    case TYPE: *(int *)out = pool->properties.type; break;
    case HANDLE_TYPES: *(int *)out = pool->properties.handle_types; break;
    case LOCATION_ID: *(int *)out = pool->properties.location.id; break;
    case LOCATION_TYPE: *(int *)out = pool->properties.location.type; break;
    case MAX_SIZE: *(uint64_t *)out = pool->properties.max_bytes; break;
    default: *(int *)out = 1; /* The three reuse policies. */
    }
    return SUCCESS;
}

API(cuMemPoolSetAccess, 11020, , struct pool *pool, UNUSED const void *map, UNUSED size_t count) {
    ENTER_POOL(pool);
    return SUCCESS;
}

API(cuMemPoolGetAccess, 11020, , int *out, struct pool *pool, struct location *location) {
    ENTER_POOL(pool);
    REQUIRE(location, INVALID_VALUE);
    return ANSWER(out, memcmp(location, &pool->properties.location, sizeof *location) ? 0 : 3);
}

static result allocate(address *out, size_t bytes, struct pool *pool, struct stream *stream) {
    REQUIRE(out, INVALID_VALUE);
    TRY(capture_forbids_stream(stream));
    *out = 0;
    if (!bytes) return SUCCESS;
    if (stream->capture) return graph_allocate(stream->capture, pool->device, bytes, out);
    struct block *block = block_new(POOLED, bytes, pool->device);
    REQUIRE(block, OUT_OF_MEMORY);
    size_t max_bytes = pool->properties.max_bytes;
    result problem = max_bytes && pool->reserve.used_bytes + bytes > max_bytes
                         ? OUT_OF_MEMORY
                         : reserve_grow(&pool->reserve, pool->device, bytes);
    if (problem) {
        block_forget(block);
        return problem;
    }
    block->pool = pool;
    *out = block->start;
    return SUCCESS;
}

TWINS(cuMemAllocAsync, 11020, , _ptsz, (address *out, size_t bytes, struct stream *handle),
      (out, bytes, handle)) {
    ENTER_STREAM(handle);
    struct pool *pool;
    TRY(device_pool(stream->object.context->device, true, &pool));
    return allocate(out, bytes, pool, stream);
}

TWINS(cuMemAllocFromPoolAsync, 11020, , _ptsz,
      (address *out, size_t bytes, struct pool *pool, struct stream *handle),
      (out, bytes, pool, handle)) {
    ENTER_STREAM(handle);
    REQUIRE(IS(pool, POOL) && !pool->destroyed, INVALID_VALUE);
    return allocate(out, bytes, pool, stream);
}

TWINS(cuMemFreeAsync, 11020, , _ptsz, (address pointer, struct stream *handle), (pointer, handle)) {
    ENTER_STREAM(handle);
    if (!pointer) return SUCCESS;
    TRY(capture_forbids_stream(stream));
    if (stream->capture) return graph_free(stream->capture, pointer);
    struct block *block = block_find(pointer);
    REQUIRE(block && block->start == pointer && block->use != PINNED, INVALID_VALUE);
    return memory_free(block);
}
