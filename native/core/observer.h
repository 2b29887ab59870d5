/* The thread that does what no launch should wait for: it bills work that nobody asks after, keeps
 * the counters fresh and talks to the agent. It looks 50 times a second while there is work.
 */
#pragma once

#include "core/base.h"

extern INTERNAL atomic_bool work_noted;

void observer_start(void);
void observer_wake(void);

static inline void observer_note_work(void)
{
    if (unlikely(!peek(&work_noted)))
        observer_wake();
}
