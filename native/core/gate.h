/* The one place where a launch waits. It waits for the clock or the card, never for the agent. */
#pragma once

#include "core/base.h"

struct request {
    unsigned lane;
    int64_t price_ns;   /* What the piece would be billed if it ran alone. */
    int64_t prepaid_ns; /* What to charge ahead: less, if it will run beside other streams' work. */
    bool unfamiliar;    /* It has never been timed. */
    bool single_thread; /* A kernel of one thread, which may be waiting for the host. */
};

struct passage {
    int64_t prepaid_ns;
    int64_t credit_ns; /* The card's time that the slice has in hand. */
    bool at_cap;       /* It has been held lately. */
};

/* Charges `prepaid_ns` and waits for its turn. */
struct passage gate_pass(const struct request *request);
