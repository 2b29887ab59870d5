/* Whether the process has used the card lately. Launches note it, and the observer waits for it. */
#pragma once

#include "core/base.h"

extern INTERNAL atomic_bool work_noted;

void activity_note_slowly(void);

/* Sleeps until work is noted, for `most_ns` at most. One thread only. */
void activity_wait(int64_t most_ns);

static inline void activity_note(void)
{
    if (unlikely(!peek(&work_noted)))
        activity_note_slowly();
}
