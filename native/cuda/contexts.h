/* Finds the current context's record, and charges a context's overhead and limits. */
#pragma once

#include <pthread.h>

#include "cuda/context_list.h"

/* Held across the driver's call, so that a handle cannot be reused before its record is. */
extern INTERNAL pthread_mutex_t contexts_lock;

/* What the driver keeps for a new context. */
uint64_t context_overhead_bytes(void);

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
