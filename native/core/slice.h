/* The slice that this process is in. Nothing is read or started until the process asks for a GPU.
 */
#pragma once

#include "core/counters.h"
#include "core/limits.h"

struct slice {
    struct limits limits;
    struct counters *counters;
    struct slot *slot;
};

extern INTERNAL struct slice slice;

/* Reads the limits and maps the counters. False if the slice has no card or is broken: a slice
 * that cannot be enforced shows no card, and says why on standard error, once. */
bool slice_open(void);

/* Takes a slot, which the kernel vacates when the process ends. Call it once, after slice_open. */
bool slice_take_slot(void);

bool slice_has_any_card(void);

/* Opens the slice if need be, and says nothing if it is broken. */
bool slice_is_on_demand(void);

/* The ceiling and the share (0: launches never wait) at present. The agent of an on-demand slice
 * may change them at any moment. */
static inline uint64_t slice_vram_bytes(void)
{
    uint64_t sizes = peek(&slice.counters->sizes);
    return sizes ? sizes / MIB * MIB : slice.limits.vram_bytes;
}

static inline int64_t slice_compute_bp(void)
{
    uint64_t sizes = peek(&slice.counters->sizes);
    return sizes ? (int64_t)(sizes % MIB) : slice.limits.compute_bp;
}

/* Starts a thread that takes no signal and is never joined. */
bool start_thread(void *(*body)(void *), const char *name);
