/* Which threads of an on-demand process are in a call to the driver.
 *
 * A call marks its thread and then looks at the gate. Parking shuts the gate and then looks at the
 * marks. So either the call sees the gate shut, or parking sees the call. The memory barrier that
 * this needs is issued for every thread by the side that parks, and a call pays for none.
 */
#pragma once

#include "core/base.h"

/* A call that uses the card wakes a parked process, and keeps any other from being idle. One that
 * only frees something, picks a context or asks about finished work spares it. */
enum call_kind { USES_CARD, SPARES_CARD };

/* A record is reused but never freed, so the list can be walked with no lock. */
struct caller {
    _Alignas(64) _Atomic uint32_t depth; /* Of calls within calls. 0 while it waits at the gate. */
    atomic_bool used, taken;
    bool behind; /* It has something to tell the driver before its next call. */
    _Atomic uint32_t parked_calls; /* Counts those that were let in while parked. */
    uint32_t parked_calls_seen;
    struct caller *next;
};

extern INTERNAL atomic_bool gate_is_open;
extern INTERNAL _Thread_local struct caller *this_caller;

struct caller *callers_add_this_thread(void);

static inline struct caller *caller_begin(enum call_kind kind)
{
    struct caller *caller = likely(this_caller) ? this_caller : callers_add_this_thread();
    poke(&caller->depth, peek(&caller->depth) + 1);
    if (kind == USES_CARD)
        poke(&caller->used, true);
    atomic_signal_fence(memory_order_seq_cst);
    return caller;
}

static inline bool caller_may_pass(const struct caller *caller)
{
    return atomic_load_explicit(&gate_is_open, memory_order_acquire) && !caller->behind;
}

/* Takes the address of a variable, so as to serve as its cleanup function. That may hold NULL. */
static inline void caller_end(struct caller *const *caller)
{
    if (*caller)
        atomic_store_explicit(&(*caller)->depth, peek(&(*caller)->depth) - 1, memory_order_release);
}

/* Whether any thread has used the card since this was last asked. */
bool callers_take_use(void);

/* Call it between shutting the gate and looking at the marks. False if the kernel cannot do it. */
bool callers_fence(void);
bool callers_are_inside(void);

/* Whether a thread is still in the call that it was in when this was last asked. */
bool callers_are_stuck(void);
