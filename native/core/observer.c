#include "core/observer.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/activity.h"
#include "core/flight.h"
#include "core/lanes.h"
#include "core/link.h"
#include "core/slice.h"

#define BUSY_TICK_NS (20 * MILLISECOND)
#define IDLE_TICK_NS (250 * MILLISECOND)
#define IDLE_AFTER_NS SECOND
#define REFRESH_NS (200 * MILLISECOND)

static pthread_mutex_t observing = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool exiting;
static bool paused;
static pid_t own_pid;
static void (*refresh_memory)(void);

/* True if there has been work since the last call. */
static bool observe_once(int64_t close_before)
{
    bool worked =
        atomic_exchange(&work_noted, false) || lanes_have_open_batch() || !flight_is_empty();
    lanes_close_older_than(close_before);
    flight_collect();
    if (worked) {
        uint64_t unix_ns = (uint64_t)clock_ns(CLOCK_REALTIME);
        poke(&slice.slot->active_unix_ns, unix_ns);
        poke(&slice.counters->active_unix_ns, unix_ns);
    }
    link_exchange(now_ns());
    return worked;
}

static void *observe(void *unused)
{
    vendor_relax_capture_mode();
    int64_t worked_at = 0, refreshed_at = 0;
    for (;;) {
        int64_t now = now_ns();
        pthread_mutex_lock(&observing);
        bool stop = exiting;
        if (!stop && !paused && observe_once(now - BUSY_TICK_NS / 4))
            worked_at = now;
        if (!stop && !paused && now > refreshed_at + REFRESH_NS) {
            refresh_memory();
            refreshed_at = now;
        }
        pthread_mutex_unlock(&observing);
        if (stop)
            return unused;
        if (now < worked_at + IDLE_AFTER_NS)
            sleep_ns(BUSY_TICK_NS);
        else
            activity_wait(IDLE_TICK_NS);
    }
}

/* Runs before the driver's own exit handlers, which were registered earlier. */
static void finish(void)
{
    if (getpid() != own_pid)
        return;
    exiting = true;
    for (int tries = 0; tries < 100; tries++, sleep_ns(MILLISECOND)) {
        if (pthread_mutex_trylock(&observing) == 0) {
            if (!paused)
                observe_once(INT64_MAX);
            pthread_mutex_unlock(&observing);
            return;
        }
    }
}

void observer_pause(bool pause)
{
    pthread_mutex_lock(&observing);
    paused = pause;
    work_noted = false;
    pthread_mutex_unlock(&observing);
}

void observer_start(void (*refresh)(void))
{
    refresh_memory = refresh;
    own_pid = getpid();
    pthread_atfork(NULL, NULL, link_drop_in_child);
    atexit(finish);
    start_thread(observe, "fracspawn-watch");
}
