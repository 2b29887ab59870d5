/* Where a call in an on-demand slice waits: for a first context, or for its process to wake.
 *
 * Every wait ends. The agent says `go` or `no`, or falls silent, or the program is interrupted.
 */
#pragma once

#include "core/callers.h"
#include "core/demand.h"

/* Go around a call that may take a context or memory. The second is only for one admitted. */
enum verdict attach_begin_taking(void);
void attach_end_taking(void);

/* Tells the agent `none` if the process has nothing left on the card. */
void attach_let_go_if_empty(void);

/* For a call that has begun and found the gate shut. A GIVE_BACK that is ANSWERED leaves the record
 * locked, so that its caller can queue it before any wake. */
enum verdict attach_admit(enum call_kind kind);

/* Begins a wait, or joins the one that there is, and ends it. Both need the lock. */
uint64_t attach_join_ask(void);
void attach_leave_ask(uint64_t ask);
