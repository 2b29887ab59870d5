/* The record of each context: its blocks, and what its overhead and its limits are charged. */
#pragma once

#include <pthread.h>

#include "core/blocks.h"
#include "cuda/driver.h"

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

/* Held across the driver's call, so that a handle cannot be reused before its record is. */
extern INTERNAL pthread_mutex_t contexts_lock;

/* What the driver keeps for a new context. */
uint64_t context_overhead_bytes(void);

/* NULL if the handle has no record. A handle of NULL finds an unused record. */
struct context *context_find(CUcontext handle);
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
