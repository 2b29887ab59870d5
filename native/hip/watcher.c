#include "hip/watcher.h"

#include <stdlib.h>

#include "core/link.h"
#include "core/overlap.h"
#include "core/slice.h"
#include "hip/queues.h"

#define TICK_NS (100 * MILLISECOND)

static pid_t own_pid;

static void watch_once(void)
{
    int64_t now = now_ns();
    if (queues_take_activity()) {
        uint64_t unix_ns = (uint64_t)clock_ns(CLOCK_REALTIME);
        poke(&slice.slot->active_unix_ns, unix_ns);
        poke(&slice.counters->active_unix_ns, unix_ns);
        /* The work is not timed, so the agent hears only that there was some. */
        overlap_note((struct span){.from = now, .until = now});
    }
    link_exchange(now);
}

static void *watch(void *unused)
{
    for (;; sleep_ns(TICK_NS))
        watch_once();
    return unused;
}

/* For work that came after the last tick. */
static void finish(void)
{
    if (getpid() == own_pid)
        watch_once();
}

void watcher_start(void)
{
    own_pid = getpid();
    atexit(finish);
    start_thread(watch, "fracspawn-watch");
}
