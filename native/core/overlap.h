/* Time between two timers includes the neighbours' turns, which only the agent can tell apart.
 *
 * This keeps what is to be reported to it, and the account of its refunds. They come late, so each
 * is advanced at the rate of the last ones, and the advance is taken back if the agent goes quiet.
 */
#pragma once

#include "core/base.h"

#define MOST_SPANS 16

struct span {
    int64_t from, until;
    int64_t busy_ns;   /* New to the slice. */
    int64_t own_ns;    /* New to this process. */
    int64_t queued_ns; /* Spent waiting for a first turn, before any of that. */
};

/* Notes busy time, and returns what to charge now. */
int64_t overlap_note(struct span span);

/* What would be charged now for this much busy time. */
int64_t overlap_discount(int64_t busy_ns);

/* The observer's side. */
size_t overlap_take_spans(struct span spans[MOST_SPANS]);
void overlap_settle(int64_t settled_ns, int64_t others_ns, int64_t now);
void overlap_check_agent(bool connected, int64_t now);
