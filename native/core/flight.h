/* Batches of work that are on the card, and what each is billed.
 *
 * A batch lies between two timers. Once it is closed, all of it has been submitted, so from then
 * until its end the slice was surely busy. Before that the card may have waited for the CPU, and
 * only what its pieces are known to take is billed. That is how gaps go unbilled.
 */
#pragma once

#include "core/vendor.h"

#define LANE_COUNT 64

struct batch {
    struct batch *next;
    void *context, *start_timer, *end_timer;
    uint64_t first_key, last_key;
    bool alone;          /* It is one piece, with the timers close around it. */
    bool unfamiliar;     /* That piece has never been timed. */
    bool concurrent;    /* Another queue had work when it was closed. */
    bool timed;          /* Both timers are set. */
    uint64_t number;     /* Counts its lane's batches from 1. */
    int64_t expected_ns; /* The sum of its pieces' known costs. */
    int64_t prepaid_ns;  /* Charged ahead, and not yet used up. */
    int64_t billed_ns;
    /* Moments on the host's clock. The last two are 0 until known. */
    int64_t opened_at, closed_at, started_at, billed_until;
};

/* A batch with timers of this context, which must be the one entered. NULL for lack of memory. */
struct batch *flight_new_batch(void *context);

/* Hands over a closed batch. Those of one lane are taken to finish in order. */
void flight_add(unsigned lane, struct batch *batch);

/* Bills what has finished, and what is still running up to now. Never waits for the card. */
void flight_collect(void);

bool flight_is_empty(void);
uint64_t flight_lanes(void); /* A bit for each lane with work. */
bool flight_has_finished(unsigned lane, uint64_t batch_number);

/* What work that runs beside other streams' has lately been billed, for this much of its own. */
int64_t flight_shared_price(int64_t price_ns);

/* These two leave out work that is a second old, which may be waiting for a later launch. */
bool flight_is_overdue(int64_t now);
struct flight_count {
    int64_t unfamiliar, gathered; /* Batches of one untimed piece, and of several short ones. */
} flight_count(int64_t now);

/* Waits up to a second for work to end, bills everything and frees every timer. Nothing is
 * collected until the second call. */
void flight_pause(void);
void flight_resume(void);
