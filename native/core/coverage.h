/* Which moments of the last seconds the slice has been billed for.
 *
 * Streams and processes of one slice run together or take turns, so their times overlap. Each takes
 * its moments from one shared map, and a moment can be taken only once.
 */
#pragma once

#include "core/base.h"

#define COVERAGE_WORDS 16384

struct coverage {
    _Atomic uint64_t words[COVERAGE_WORDS];
};

struct taken {
    int64_t amount_ns;
    int64_t from, until; /* Where it lay, if there was any. */
};

/* Takes up to `wanted_ns` of what is free in a span, latest first. */
struct taken coverage_take(struct coverage *map, int64_t from, int64_t until, int64_t wanted_ns);
