#include "core/activity.h"

atomic_bool work_noted;

static _Atomic uint32_t waiting;

COLD void activity_note_slowly(void)
{
    atomic_store(&work_noted, true);
    if (atomic_exchange(&waiting, 0))
        futex_wake_all(&waiting);
}

void activity_wait(int64_t most_ns)
{
    atomic_store(&waiting, 1);
    if (!atomic_load(&work_noted))
        futex_wait(&waiting, 1, most_ns);
    atomic_store(&waiting, 0);
}
