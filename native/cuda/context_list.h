/* The record of each context: its blocks, and what its overhead and its limits are charged. */
#pragma once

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

/* What the driver calls the primary context. NULL until it has been seen. */
extern INTERNAL CUcontext _Atomic primary_handle;

/* NULL if the handle has no record. A handle of NULL finds an unused record. */
struct context *context_find(CUcontext handle);
