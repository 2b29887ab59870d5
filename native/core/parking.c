#include "core/parking.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/attach.h"
#include "core/blocked.h"
#include "core/checkpoint.h"
#include "core/lanes.h"
#include "core/link.h"
#include "core/observer.h"
#include "core/ram.h"
#include "core/slice.h"
#include "core/vram.h"

#define TICK_NS (50 * MILLISECOND)
#define PARKED_TICK_NS (250 * MILLISECOND)
#define OBSTACLES_EVERY_NS SECOND
/* Whatever the agent asks, the gap between two calls of one computation is not idleness. */
#define LEAST_IDLE_NS (100 * MILLISECOND)
/* How long an idle process may take to fall quiet, and when it tries again if it does not. */
#define QUIET_WITHIN_NS (250 * MILLISECOND)
#define RETRY_NS SECOND
#define RAM_MARGIN_BYTES (128 * MIB)
#define UNLOCK_TRIES 5
#define RESCUE_AGAIN_NS (10 * SECOND)
#define EXIT_PATIENCE_NS (10 * SECOND)

static pid_t own_pid;
static int exit_status;
static int64_t exit_began_at;
/* A failure of the driver's that trying again would only repeat. */
static char driver_failure[TEXT_SIZE];
static uint64_t counted_when_parked;

static void describe_obstacle(char text[TEXT_SIZE])
{
    const char *known = driver_failure[0] ? driver_failure : checkpoint_obstacle();
    if (!known && lanes_may_be_capturing())
        known = "it is capturing a CUDA graph";
    snprintf(text, TEXT_SIZE, "%s", known ? known : "");
    if (known)
        return;
    /* The slice's other processes park at the same moment, and into the same RAM. */
    uint64_t needed = vram_used() + RAM_MARGIN_BYTES, left = ram_available_bytes("");
    if (needed > left)
        snprintf(text, TEXT_SIZE, "there is too little free RAM for its %" PRIu64 " MiB of VRAM",
                 vram_used() / MIB);
}

static bool has_obstacle(void)
{
    char text[TEXT_SIZE];
    describe_obstacle(text);
    demand_lock();
    strcpy(demand.obstacle, text);
    demand_unlock();
    return text[0];
}

static void note_failure(const char *step, unsigned error)
{
    snprintf(driver_failure, TEXT_SIZE, "the driver could not %s it (CUDA error %u)", step, error);
}

/* These two need the lock. */
static bool must_leave(int64_t now) { return now < demand.leave_until && demand.leave_parks; }

static bool is_due(int64_t now)
{
    if (demand.state != HOLDS || demand.lost || demand.exiting)
        return false;
    int64_t idle_ns = now - (int64_t)peek(&slice.counters->used_at_ns);
    return must_leave(now) || (now < demand.park_until && !demand.waiters &&
                               idle_ns >= later(demand.park_idle_ns, LEAST_IDLE_NS));
}

/* How much longer the attempt may take. 0 if it is to be given up, as when a call has come. */
static int64_t patience_ns(int64_t began_at)
{
    int64_t now = now_ns();
    demand_note_use(now);
    demand_lock();
    int64_t left_ns = 0;
    if (is_due(now) && must_leave(now))
        left_ns = later(demand.leave_by - now, QUIET_WITHIN_NS);
    else if (is_due(now) && peek(&demand.used_at) < began_at)
        left_ns = QUIET_WITHIN_NS;
    demand_unlock();
    return left_ns;
}

static bool await_quiet(int64_t began_at)
{
    if (!callers_fence()) {
        strcpy(driver_failure, "this system does not allow the membarrier call");
        return false;
    }
    for (int64_t deadline = began_at + patience_ns(began_at); callers_are_inside();) {
        if (now_ns() > deadline || !patience_ns(began_at))
            return false;
        sleep_ns(MILLISECOND);
    }
    return true;
}

/* False if the process stays locked, and so is lost. */
static bool unlock_driver(void)
{
    unsigned error = 0;
    for (int tries = 0; tries < UNLOCK_TRIES; tries++, sleep_ns(TICK_NS)) {
        if (!(error = checkpoint_unlock()) || checkpoint_state() == PROCESS_RUNNING)
            return true;
    }
    if (!driver_failure[0])
        note_failure("unlock", error);
    return false;
}

static enum checkpoint_state give_up(void)
{
    return checkpoint_state() == PROCESS_RUNNING || unlock_driver() ? PROCESS_RUNNING
                                                                    : PROCESS_FAILED;
}

static enum checkpoint_state lock_and_save(int64_t began_at)
{
    /* This bills the last work, and leaves the meter with no timer to ask about. */
    lanes_pause();
    int64_t within_ns = patience_ns(began_at);
    bool timed_out = !within_ns;
    unsigned error = within_ns ? checkpoint_lock(within_ns, &timed_out) : 0;
    lanes_resume();
    if (error && !timed_out)
        note_failure("lock", error);
    if (error || timed_out)
        return checkpoint_state() == PROCESS_LOCKED ? give_up() : PROCESS_RUNNING;
    if (!patience_ns(began_at))
        return give_up();
    demand_lock();
    demand.checkpointing = true;
    demand_unlock();
    if (!(error = checkpoint_save()) || checkpoint_state() == PROCESS_SAVED)
        return PROCESS_SAVED;
    note_failure("checkpoint", error);
    return give_up();
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != own_pid)
        return;
    demand_lock();
    demand.exiting = true;
    exit_status = status;
    exit_began_at = now_ns();
    /* The driver's own exit handlers come next, and must not meet a checkpoint half done. */
    while ((demand.parking || demand.state == RESTORING) &&
           now_ns() < exit_began_at + EXIT_PATIENCE_NS)
        demand_await_change(TICK_NS);
    demand_unlock();
}

static void prepare_first_parking(void)
{
    blocked_prepare();
    /* Handlers run in reverse, so this puts ours before those that frameworks have added since. */
    on_exit(note_exit, NULL);
}

static bool park(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_first_parking);
    int64_t began_at = now_ns();
    demand_lock();
    bool due = demand.parking = is_due(began_at);
    demand_announce();
    demand_unlock();
    if (!due)
        return false;

    enum checkpoint_state reached = PROCESS_RUNNING;
    if (await_quiet(began_at) && !has_obstacle()) {
        observer_pause(true);
        reached = lock_and_save(began_at);
        if (reached == PROCESS_RUNNING)
            checkpoint_catch_up();
        observer_pause(reached != PROCESS_RUNNING);
    }
    demand_lock();
    demand.parking = demand.checkpointing = false;
    demand.lost = reached == PROCESS_FAILED;
    if (driver_failure[0])
        strcpy(demand.obstacle, driver_failure);
    if (reached == PROCESS_SAVED) {
        /* The unseen bytes may be another process's, but too high a figure is the safe error. */
        uint64_t unseen_bytes = peek(&slice.slot->unseen_bytes);
        counted_when_parked = atomic_exchange(&slice.slot->bytes, 0);
        demand.parked_bytes = counted_when_parked + unseen_bytes;
    }
    demand_set_state(reached == PROCESS_SAVED ? PARKED : HOLDS);
    demand_unlock();
    return reached == PROCESS_SAVED;
}

static void stay_parked(enum verdict verdict, const char *text)
{
    demand_lock();
    demand_fail_ask(verdict, text);
    demand_unlock();
}

static void end_waking(enum demand_state state, bool lost)
{
    demand_lock();
    demand.lost = lost;
    demand.parked_bytes = 0;
    strcpy(demand.obstacle, driver_failure);
    poke(&demand.used_at, now_ns());
    demand_note_use(now_ns());
    demand_set_state(state);
    demand_unlock();
}

static void wake(void)
{
    char text[TEXT_SIZE];
    struct claim claim;
    if (!vram_claim(&claim, counted_when_parked)) {
        vram_note_refusal(counted_when_parked);
        snprintf(text, sizeof text,
                 "This process needs %" PRIu64 " MiB to bring its GPU memory back, and the slice "
                 "has %" PRIu64 " MiB free. Free some in another notebook, or choose a larger "
                 "slice, and try again. Nothing is lost.",
                 size_round(counted_when_parked, MIB) / MIB, vram_available() / MIB);
        stay_parked(NO_ROOM, text);
        return;
    }
    unsigned error = checkpoint_restore();
    enum checkpoint_state reached = error ? checkpoint_state() : PROCESS_LOCKED;
    bool restored = reached == PROCESS_LOCKED || reached == PROCESS_RUNNING;
    vram_settle(&claim, restored ? claim.bytes : 0);
    if (reached == PROCESS_SAVED) {
        snprintf(text, sizeof text,
                 "The driver could not bring this process's GPU memory back (CUDA error %u). If "
                 "that happens again, restart the kernel or program.", error);
        stay_parked(UNAVAILABLE, text);
    } else if (!restored || !unlock_driver()) {
        end_waking(restored ? HOLDS : NONE, true);
    } else {
        /* Calls that were let in while it was parked may still be adding to what was put off. */
        while (callers_are_inside())
            sleep_ns(100 * MICROSECOND);
        checkpoint_catch_up();
        observer_pause(false);
        end_waking(HOLDS, false);
    }
}

static atomic_bool rescuing;

/* Waits at the gate on behalf of a thread that is blocked behind it. */
static void *rescue(void *unused)
{
    struct caller *caller = caller_begin(USES_CARD);
    enum verdict verdict = attach_admit(USES_CARD);
    caller_end(&caller);
    if (verdict != ADMITTED)
        sleep_ns(RESCUE_AGAIN_NS);
    rescuing = false;
    return unused;
}

static void watch_while_parked(void)
{
    uintptr_t from, until;
    checkpoint_driver_code(&from, &until);
    bool blocked = callers_are_stuck() || blocked_thread_exists(from, until);
    demand_lock();
    bool exiting = demand.exiting, lost = demand.lost;
    bool overdue = exiting && now_ns() > exit_began_at + EXIT_PATIENCE_NS;
    demand_unlock();
    if (overdue || (exiting && blocked)) {
        fcloseall();
        _exit(exit_status);
    }
    if (blocked && !lost && !atomic_exchange(&rescuing, true) &&
        !start_thread(rescue, "fracspawn-wake"))
        rescuing = false;
}

static void watch_while_holding(void)
{
    static int64_t obstacles_at, retry_at;
    static bool obstructed;
    attach_let_go_if_empty();
    int64_t now = now_ns();
    demand_note_use(now);
    demand_lock();
    bool due = is_due(now) && now >= retry_at;
    demand_unlock();
    if (now >= obstacles_at) {
        obstructed = has_obstacle();
        obstacles_at = now + OBSTACLES_EVERY_NS;
    }
    if (due && !obstructed && !park())
        retry_at = now_ns() + RETRY_NS;
}

static void *park_and_wake(void *unused)
{
    int64_t watched_at = 0;
    for (;;) {
        demand_lock();
        uint32_t changes = demand.changes;
        enum demand_state state = demand.state;
        bool frozen = state == PARKED || state == WAKES || demand.lost;
        bool holding = state == HOLDS && !demand.lost && !demand.exiting;
        demand_unlock();
        if (state == RESTORING) {
            wake();
        } else if (holding) {
            watch_while_holding();
        } else if (frozen && now_ns() >= watched_at + PARKED_TICK_NS) {
            watch_while_parked();
            watched_at = now_ns();
        }
        if (changes != demand.changes)
            link_exchange(now_ns());
        futex_wait(&demand.changes, changes, holding ? TICK_NS : PARKED_TICK_NS);
    }
    return unused;
}

bool parking_start(void)
{
    own_pid = getpid();
    on_exit(note_exit, NULL);
    return start_thread(park_and_wake, "fracspawn-park");
}
