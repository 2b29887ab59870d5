/* Where a call in an on-demand slice waits: for a first context, or for its process to wake.
 *
 * Every wait ends, but for `attach_insist`'s. The agent says `go` or `no`, or falls silent, or the
 * program is interrupted.
 */
#pragma once

#include "core/callers.h"
#include "core/demand.h"

/* Go around a call that may take a context or memory. The second is only for one admitted. */
enum verdict attach_begin_taking(void);
void attach_end_taking(void);

/* Tells the agent `none` if the process has nothing left on the card. */
void attach_let_go_if_empty(void);

/* For a call that has begun and found the gate shut. */
enum verdict attach_admit(enum call_kind kind);

/* The same for a call whose failure would abort the program. After a refusal or an interrupt it
 * asks again, so it gives only ADMITTED, LOST or EXITING. */
enum verdict attach_insist(void);
