/* The one place where a launch waits. It waits for the clock or the card, never for the agent. */
#pragma once

#include "core/early.h"

struct passage {
    int64_t prepaid_ns;
    int64_t credit_ns; /* The card's time that the slice has in hand. */
    bool at_cap;       /* It has been held lately. */
};

/* Charges `prepaid_ns` and waits for its turn. */
struct passage gate_pass(const struct request *request);
