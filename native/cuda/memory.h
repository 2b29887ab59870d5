/* What the hooks for each kind of memory need from one another. */
#pragma once

#include "core/blocks.h"
#include "core/books.h"
#include "cuda/entry.h"

/* memory.c */

/* After a claim has failed: has pools and graphs give back what they keep idle, and tries again.
 * Given a stream, also waits for the frees queued on it. Notes the refusal if all that fails. */
bool memory_claim_harder(struct claim *claim, uint64_t bytes, uint64_t asked_bytes,
                         CUstream stream);
CUresult memory_refuse(uint64_t asked_bytes);

static inline bool memory_claim(struct claim *claim, uint64_t bytes, uint64_t asked_bytes)
{
    return likely(books_claim(claim, bytes)) ||
           memory_claim_harder(claim, bytes, asked_bytes, NULL);
}

/* Brings the books up to date with what the driver has let go of unasked. */
void memory_refresh(void);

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

/* contexts.c */

/* A record is reused but never freed, so the list can be walked with no lock. */
struct context {
    struct context *_Atomic next;
    CUcontext _Atomic handle; /* NULL for the primary context, and in an unused record. */
    _Atomic uint64_t overhead_bytes;
    atomic_bool live;
    unsigned users;
    struct context_limit {
        bool known;
        uint64_t first_bytes, extra_bytes;
    } limits[CU_LIMIT_MALLOC_HEAP_SIZE + 1];
    struct blocks blocks;
};

/* The head of the list. */
extern INTERNAL struct context primary;

struct context *context_find_current(void);

static inline struct context *context_current(void)
{
    return likely(peek(&primary.live) && !peek(&primary.next)) ? &primary : context_find_current();
}

struct stack_growth {
    struct context *context;
    uint64_t bytes;
};

/* Charges what the current context's stacks will grow by for a kernel with this frame. False if
 * that does not fit. If the kernel then does not run, the growth must be returned. */
bool context_claim_stack(struct stack_growth *growth, uint64_t frame_bytes);
void context_return_stack(struct stack_growth growth);

/* pools.c */
extern INTERNAL atomic_bool pools_used;
void pools_refresh(void);
void pools_trim(void);

/* graphs.c */
extern INTERNAL atomic_bool graph_memory_used;
void graphs_refresh(void);
void graphs_trim(void);
/* For a free that may have been of a graph's memory. */
void graphs_note_free(void);

/* arrays.c */
void arrays_drop_context(struct context *context);

/* virtual.c */
void virtual_drop_array(void *array);
