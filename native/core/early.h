/* The three cases in which work passes the gate before its turn, because holding it does harm.
 *
 *   beside other streams    Streams that are let through one at a time never run side by side.
 *   behind a waiting kernel XLA times a candidate behind a kernel of one thread, which spins until
 *                           the host has queued that candidate.
 *   after an interrupt      The program cannot stop until its call returns.
 *
 * Such work is charged as usual. Each case has an allowance, which is renewed only when work passes
 * in its turn, with all earlier debts paid. So the cap still holds on average.
 */
#pragma once

#include "core/base.h"

/* A piece of work that has come to the gate. */
struct request {
    unsigned lane;
    int64_t price_ns;   /* What the piece would be billed if it ran alone. */
    int64_t prepaid_ns; /* What to charge ahead: less, if it will run beside other streams' work. */
    bool unfamiliar;    /* It has never been timed. */
    bool single_thread; /* A kernel of one thread, which may be waiting for the host. */
};

/* Every piece that comes to the gate is noted first. */
void early_note_arrival(const struct request *request);

/* Whether the piece may pass now. If so, it has been taken from an allowance. */
bool early_take(const struct request *request, int64_t now);

/* Renews the allowances, for a piece that passes in its turn. */
void early_renew(const struct request *request, int64_t now);

/* Sleeps, but no longer than until another thread's piece passes in its turn. */
void early_sleep(int64_t duration_ns);

/* This thread has just put a kernel of one thread in the batch of this number on this lane. */
void early_note_single_thread(unsigned lane, uint64_t batch_number);
