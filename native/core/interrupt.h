/* Notices Ctrl-C, so that a held launch does not keep a program from handling it.
 *
 * Python and its like only note the signal, and act once the call that they are in has returned.
 * The held thread need not be the one that gets the signal, so the library stands in front of the
 * program's handler for SIGINT. It does that only once a launch has been held, and never where the
 * signal is ignored or ends the process.
 */
#pragma once

#include "core/base.h"

/* Call it again now and then: the program may have set another handler since. */
void interrupt_watch(void);

/* When the program was last interrupted, or 0. */
int64_t interrupt_moment(void);
