/* The one place where a launch waits. It waits for the clock or the card, never for the agent. */
#pragma once

#include "core/base.h"

struct passage {
    int64_t prepaid_ns;
    bool at_cap; /* It has been held lately. */
};

/* Charges `prepaid_ns` and waits for its turn. */
struct passage gate_pass(int64_t prepaid_ns, bool unfamiliar);
