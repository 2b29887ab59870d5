/* Where a process of an on-demand slice stands with the card, and what the agent last told it.
 *
 * This is only the record. link.c reports it and enters the agent's orders, attach.c makes calls
 * wait on it, and parking.c acts on it. docs/library.md gives the states and the messages.
 */
#pragma once

#include <pthread.h>

#include "core/base.h"

#define TEXT_SIZE 400

/* counters.py has these numbers. */
enum demand_state { NONE = 1, WANTS, WAKES, RESTORING, HOLDS, PARKED };

/* What becomes of a call that has come to the gate. */
enum verdict {
    ADMITTED,
    LEFT_PARKED, /* It spares the card, and must be answered without a wake. */
    UNAVAILABLE, /* It was refused, interrupted or never answered, and may be made again. */
    NO_ROOM,     /* What is parked does not fit under the ceiling at present. */
    LOST,        /* The driver has lost the process's state for good. */
    EXITING,
};

struct demand {
    pthread_mutex_t lock; /* Over all but the atomic members. Never held across a driver's call. */
    _Atomic uint32_t changes;
    enum demand_state state;
    bool parking; /* It still holds, and new calls wait to see whether it parks. */
    bool checkpointing, lost, exiting;
    unsigned takers; /* Calls under way that may take a context. */
    uint64_t parked_bytes;
    _Atomic int64_t used_at;
    char obstacle[TEXT_SIZE]; /* Why it cannot park, or empty. */

    /* The present wait, which all waiting threads share. */
    uint64_t ask;
    unsigned waiters;
    int64_t heard_at;
    char news[TEXT_SIZE];

    /* The last wait that failed. `failure` is emptied by the thread that prints it. */
    uint64_t failed_ask;
    enum verdict failed_as;
    char failure[TEXT_SIZE];

    /* Orders, each of which lapses unless it is repeated. */
    int64_t park_until, park_idle_ns;
    int64_t leave_until, leave_by;
    bool leave_parks;
    char leave_text[TEXT_SIZE];
};

extern INTERNAL struct demand demand;

static inline void demand_lock(void) { pthread_mutex_lock(&demand.lock); }
static inline void demand_unlock(void) { pthread_mutex_unlock(&demand.lock); }

/* These need the lock. */
void demand_set_state(enum demand_state state);
void demand_announce(void); /* After any other change that a thread may be waiting for. */
void demand_await_change(int64_t most_ns);
void demand_fail_ask(enum verdict verdict, const char *text);
bool demand_is_asking(void);

/* These take it. */
void demand_on_go(uint64_t ask);
void demand_on_wait(uint64_t ask, const char *text, int64_t now);
void demand_on_no(uint64_t ask, const char *text);
void demand_on_park(int64_t idle_ns, int64_t now);
void demand_on_leave(int64_t within_ns, bool parks, const char *text, int64_t now);

/* Brings `used_at` up to date, here and in the slice's counters. */
void demand_note_use(int64_t now);

/* Writes the `gate` line. Returns a number that differs when anything but its IDLE does. */
uint64_t demand_describe(char *line, size_t size, int64_t now);
