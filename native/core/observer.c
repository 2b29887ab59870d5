#include "core/observer.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/flight.h"
#include "core/link.h"
#include "core/meter.h"
#include "core/slice.h"

#define BUSY_TICK_NS (20 * MILLISECOND)
#define IDLE_TICK_NS (250 * MILLISECOND)
#define IDLE_AFTER_NS SECOND
#define REFRESH_NS (200 * MILLISECOND)

atomic_bool work_noted;

static _Atomic uint32_t dozing;
static pthread_mutex_t looking = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool exiting;
static pid_t own_pid;

COLD void observer_wake(void)
{
    atomic_store(&work_noted, true);
    if (atomic_exchange(&dozing, 0)) {
        int error = errno;
        syscall(SYS_futex, &dozing, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
        errno = error;
    }
}

static void doze(void)
{
    atomic_store(&dozing, 1);
    if (!atomic_load(&work_noted))
        syscall(SYS_futex, &dozing, FUTEX_WAIT_PRIVATE, 1, &(struct timespec){0, IDLE_TICK_NS},
                NULL, 0);
    atomic_store(&dozing, 0);
}

/* True if there has been work since the last look. */
static bool look(int64_t close_before)
{
    bool worked =
        atomic_exchange(&work_noted, false) || meter_has_open_batch() || !flight_is_empty();
    meter_close_older_than(close_before);
    flight_collect();
    if (worked)
        poke(&slice.counters->active_unix_ns, (uint64_t)clock_ns(CLOCK_REALTIME));
    link_exchange(now_ns());
    return worked;
}

static void *observe(void *unused)
{
    vendor_tread_lightly();
    int64_t worked_at = 0, refreshed_at = 0;
    for (;;) {
        int64_t now = now_ns();
        pthread_mutex_lock(&looking);
        bool stop = exiting;
        if (!stop && look(now - BUSY_TICK_NS / 4))
            worked_at = now;
        if (!stop && now > refreshed_at + REFRESH_NS) {
            vendor_refresh_memory();
            refreshed_at = now;
        }
        pthread_mutex_unlock(&looking);
        if (stop)
            return unused;
        if (now < worked_at + IDLE_AFTER_NS)
            sleep_ns(BUSY_TICK_NS);
        else
            doze();
    }
}

/* Runs before the driver's own exit handlers, which were registered earlier. */
static void finish(void)
{
    if (getpid() != own_pid)
        return;
    exiting = true;
    for (int tries = 0; tries < 100; tries++, sleep_ns(MILLISECOND)) {
        if (pthread_mutex_trylock(&looking) == 0) {
            look(INT64_MAX);
            pthread_mutex_unlock(&looking);
            return;
        }
    }
}

void observer_start(void)
{
    own_pid = getpid();
    pthread_atfork(NULL, NULL, link_drop_in_child);
    atexit(finish);
    start_thread(observe, "fracspawn-watch");
}
