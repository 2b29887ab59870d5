/* Stream-ordered memory. A pool is charged for what it holds from the card, in use or not.
 *
 * Whether an allocation will make its pool grow cannot be known, so each claims room as if it
 * would, or failing that counts on the pool's idle memory. Afterwards the driver's own figure for
 * the pool replaces the claim. Threads take turns from the driver's call to that reading, so that
 * none is charged for another's growth.
 */
#include <pthread.h>
#include <stdlib.h>

#include "core/map.h"
#include "cuda/contexts.h"
#include "cuda/entry.h"
#include "cuda/memory.h"
#include "cuda/obstacles.h"
#include "cuda/timers.h"

struct pool {
    struct entry entry;
    uint64_t bytes;
    bool on_host;
    /* Destroyed with allocations left. The driver would keep their memory and answer no more
     * questions about it, so the pool is kept until they are freed. */
    bool destroy_pending;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map pools;
static _Atomic uint64_t step_bytes = USUAL_STEP_BYTES;

static CUmemoryPool handle_of(const struct pool *pool) { return (CUmemoryPool)pool->entry.key; }

static struct pool *find_or_add(CUmemoryPool handle)
{
    struct pool *pool = map_find(&pools, (uintptr_t)handle);
    if (!pool && (pool = calloc(1, sizeof *pool)))
        map_add(&pools, &pool->entry, (uintptr_t)handle);
    return pool;
}

static void forget(struct pool *pool)
{
    vram_refund(pool->bytes);
    map_remove(&pools, &pool->entry);
    free(pool);
}

static uint64_t attribute(const struct pool *pool, CUmemPool_attribute name, uint64_t if_unknown)
{
    cuuint64_t bytes;
    return REAL(cuMemPoolGetAttribute, handle_of(pool), name, &bytes) ? if_unknown : bytes;
}

/* Refunds what the pool has released, and returns what it has grown by. */
static uint64_t reread(struct pool *pool, uint64_t expected_growth)
{
    uint64_t before = pool->bytes;
    pool->bytes = attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, before + expected_growth);
    if (pool->bytes >= before)
        return pool->bytes - before;
    vram_refund(before - pool->bytes);
    return 0;
}

static void refresh_all(bool trim)
{
    pthread_mutex_lock(&lock);
    for (struct pool *pool = map_next(&pools, NULL), *next; pool; pool = next) {
        next = map_next(&pools, &pool->entry);
        if (!pool->bytes && !pool->destroy_pending)
            continue;
        if (trim || pool->destroy_pending)
            REAL(cuMemPoolTrimTo, handle_of(pool), 0);
        /* Growth is left for the next allocation, which can be refused. */
        uint64_t growth = reread(pool, 0);
        pool->bytes -= growth;
        if (pool->destroy_pending && !attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 0)) {
            REAL(cuMemPoolDestroy, handle_of(pool));
            forget(pool);
        }
    }
    pthread_mutex_unlock(&lock);
}

static void pools_refresh(void) { refresh_all(false); }
static void pools_trim(void) { refresh_all(true); }
static const struct cache cache = {pools_refresh, pools_trim};

static bool is_free_of_charge(CUmemoryPool handle)
{
    pthread_mutex_lock(&lock);
    struct pool *pool = map_find(&pools, (uintptr_t)handle);
    bool on_host = pool && pool->on_host;
    pthread_mutex_unlock(&lock);
    return on_host;
}

/* Claims only what a block needs beyond the memory that its pool holds idle. */
static bool claim_beyond_idle(struct claim *claim, CUmemoryPool handle, uint64_t size)
{
    struct pool *pool = map_find(&pools, (uintptr_t)handle);
    if (!pool || size >= HUGE_BYTES)
        return false;
    uint64_t needed = attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, HUGE_BYTES) + size;
    uint64_t held = attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 0);
    return vram_claim(claim, needed > held ? size_round(needed - held, peek(&step_bytes)) : 0);
}

/* False if the pool grew by more than was claimed, and more than fits. */
static bool settle(struct claim *claim, CUmemoryPool handle)
{
    struct pool *pool = find_or_add(handle);
    uint64_t growth = pool ? reread(pool, claim->bytes) : 0;
    learn_step(&step_bytes, growth);
    bool fits = pool && vram_extend(claim, growth);
    vram_settle(claim, growth);
    return fits;
}

struct request {
    __typeof__(cuMemAllocAsync) *from_current;
    __typeof__(cuMemAllocFromPoolAsync) *from_pool;
    CUmemoryPool pool;
    CUstream stream;
    CUstream named_stream;
};

static CUresult ask(const struct request *request, CUdeviceptr *address, size_t size)
{
    return request->from_pool ? request->from_pool(address, size, request->pool, request->stream)
                              : request->from_current(address, size, request->stream);
}

/* Takes the block for a claim, and releases the lock. False if it was given back again. */
static bool take(const struct request *request, struct claim *claim, CUdeviceptr *address,
                 size_t size, CUresult *result)
{
    if ((*result = ask(request, address, size)))
        vram_settle(claim, 0);
    bool fits = *result || settle(claim, request->pool);
    pthread_mutex_unlock(&lock);
    if (unlikely(!fits)) {
        REAL(cuMemFreeAsync, *address, request->named_stream);
        REAL(cuStreamSynchronize, request->named_stream);
        pools_trim();
    }
    return fits;
}

static CUresult allocate(struct request request, CUdeviceptr *address, size_t size)
{
    /* A captured allocation belongs to its graph, and is charged when that is launched. */
    if (!size || stream_is_capturing(request.named_stream))
        return ask(&request, address, size);
    if (request.from_current)
        REAL(cuDeviceGetMemPool, &request.pool, own_device);
    if (is_free_of_charge(request.pool))
        return ask(&request, address, size);

    poke(&caches[POOL_CACHE], &cache);
    context_current();
    struct claim claim;
    CUresult result;
    uint64_t bytes = size_round(size, peek(&step_bytes));
    pthread_mutex_lock(&lock);
    if (!vram_claim(&claim, bytes) && !claim_beyond_idle(&claim, request.pool, size))
        pthread_mutex_unlock(&lock);
    else if (take(&request, &claim, address, size, &result))
        return result;

    /* There was no room, or the pool could not use what it had idle. Trimmed, it may fit. */
    if (!memory_claim_harder(&claim, bytes, size, request.named_stream))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    return take(&request, &claim, address, size, &result) ? result : memory_refuse(size);
}

#define ALLOCATION_HOOKS(suffix, default_stream)                                                   \
    CUresult cuMemAllocAsync##suffix(CUdeviceptr *address, size_t size, CUstream stream)           \
    {                                                                                              \
        ENTER(cuMemAllocAsync##suffix);                                                            \
        struct request request = {real.cuMemAllocAsync##suffix, NULL, NULL, stream,                \
                                  stream ? stream : default_stream};                               \
        return allocate(request, address, size);                                                   \
    }                                                                                              \
    CUresult cuMemAllocFromPoolAsync##suffix(CUdeviceptr *address, size_t size, CUmemoryPool pool, \
                                             CUstream stream)                                      \
    {                                                                                              \
        ENTER(cuMemAllocFromPoolAsync##suffix);                                                    \
        struct request request = {NULL, real.cuMemAllocFromPoolAsync##suffix, pool, stream,        \
                                  stream ? stream : default_stream};                               \
        return allocate(request, address, size);                                                   \
    }

ALLOCATION_HOOKS(, CU_STREAM_LEGACY)
ALLOCATION_HOOKS(_ptsz, CU_STREAM_PER_THREAD)

static void note_location(CUmemoryPool handle, CUmemAllocationType type, const CUmemLocation *where)
{
    if (type == CU_MEM_ALLOCATION_TYPE_MANAGED)
        obstacle = MANAGED_MEMORY;
    pthread_mutex_lock(&lock);
    struct pool *pool = find_or_add(handle);
    if (pool)
        pool->on_host = is_on_host(type, where);
    pthread_mutex_unlock(&lock);
}

CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
    ENTER(cuMemPoolCreate);
    CUresult result = real.cuMemPoolCreate(handle, properties);
    if (result == CUDA_SUCCESS)
        note_location(*handle, properties->allocType, &properties->location);
    return result;
}

#define LOCATING_HOOK(name)                                                                        \
    CUresult name(CUmemoryPool *handle, CUmemLocation *location, CUmemAllocationType type)         \
    {                                                                                              \
        ENTER(name);                                                                               \
        CUresult result = real.name(handle, location, type);                                       \
        if (result == CUDA_SUCCESS)                                                                \
            note_location(*handle, type, location);                                                \
        return result;                                                                             \
    }

LOCATING_HOOK(cuMemGetDefaultMemPool)
LOCATING_HOOK(cuMemGetMemPool)

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t kept_bytes)
{
    ENTER_OR_POSTPONE(cuMemPoolTrimTo, handle, kept_bytes);
    CUresult result = real.cuMemPoolTrimTo(handle, kept_bytes);
    pools_refresh();
    return result;
}

/* Marks a pool to be destroyed once it is empty. False for the default pool, which never is. */
static bool defer_destroy(struct pool *pool)
{
    CUmemoryPool standard = NULL, current = NULL;
    REAL(cuDeviceGetDefaultMemPool, &standard, own_device);
    REAL(cuDeviceGetMemPool, &current, own_device);
    if (handle_of(pool) == standard)
        return false;
    if (handle_of(pool) == current)
        REAL(cuDeviceSetMemPool, own_device, standard);
    return pool->destroy_pending = true;
}

CUresult cuMemPoolDestroy(CUmemoryPool handle)
{
    ENTER_OR_POSTPONE(cuMemPoolDestroy, handle, 0);
    pthread_mutex_lock(&lock);
    struct pool *pool = map_find(&pools, (uintptr_t)handle);
    CUresult result = CUDA_SUCCESS;
    if (!(pool && pool->bytes && attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 0) &&
          defer_destroy(pool))) {
        result = real.cuMemPoolDestroy(handle);
        if (result == CUDA_SUCCESS && pool)
            forget(pool);
    }
    pthread_mutex_unlock(&lock);
    pools_refresh();
    return result;
}
