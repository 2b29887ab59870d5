/* Claims against the ceiling for every kind of memory, and the last resort before a refusal. */
#pragma once

#include "core/vram.h"
#include "cuda/driver.h"

/* Pools and graphs keep memory that is not in use. Each names its cache here on first use. */
enum { POOL_CACHE, GRAPH_CACHE, CACHE_COUNT };
struct cache {
    void (*refresh)(void); /* Refunds what the driver has released unasked. */
    void (*trim)(void);    /* Has the driver release all that is idle, and refunds it. */
};
extern INTERNAL const struct cache *_Atomic caches[CACHE_COUNT];

/* After a claim has failed: has pools and graphs give back what they keep idle, and tries again.
 * Given a stream, also waits for the frees queued on it. Notes the refusal if all that fails. */
bool memory_claim_harder(struct claim *claim, uint64_t bytes, uint64_t asked_bytes,
                         CUstream stream);
CUresult memory_refuse(uint64_t asked_bytes);

static inline bool memory_claim(struct claim *claim, uint64_t bytes, uint64_t asked_bytes)
{
    return likely(vram_claim(claim, bytes)) ||
           memory_claim_harder(claim, bytes, asked_bytes, NULL);
}

void memory_refresh_slowly(void);

/* Refunds what the driver has released unasked. */
static inline void memory_refresh(void)
{
    if (unlikely(peek(&caches[POOL_CACHE]) || peek(&caches[GRAPH_CACHE])))
        memory_refresh_slowly();
}

static inline bool is_on_host(CUmemAllocationType type, const CUmemLocation *location)
{
    return type != CU_MEM_ALLOCATION_TYPE_MANAGED && location->type >= CU_MEM_LOCATION_TYPE_HOST &&
           location->type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT;
}

/* Pools and graph memory grow in steps. Until this driver shows smaller ones, expect the usual. */
#define USUAL_STEP_BYTES (32 * MIB)

static inline void learn_step(_Atomic uint64_t *step_bytes, uint64_t growth)
{
    uint64_t step = growth & -growth;
    if (step && step < peek(step_bytes))
        poke(step_bytes, step);
}
