/* The file that a slice's processes share. fracspawner/slice/counters.py reads it too.
 *
 * All zeros is a valid new slice. There is no lock, and each change is one atomic instruction that
 * leaves the file valid, so a process may be killed or stopped anywhere.
 */
#pragma once

#include "core/coverage.h"

#define SLOT_COUNT 1024

/* One process's figures. It counts only while its owner has both a thread and a pid. */
struct slot {
    /* Low half: a robust futex with a thread's id, which the kernel clears when the process exits
     * or execs. High half: the pid, written once the slot is clean. */
    _Atomic uint64_t owner;
    _Atomic uint64_t unseen_bytes;
    /* The most that `bytes` has been. It never falls. */
    _Atomic uint64_t most_bytes;
    /* In an on-demand slice: an `enum demand_state`, and what it had in `bytes` when it parked. */
    _Atomic uint64_t demand_state, parked_bytes;
    /* Every allocation writes this, so it is off the cache line that the other processes read. */
    _Alignas(64) _Atomic uint64_t bytes;
    /* The process's last GPU work. It stays after the process ends, until the slot is claimed. */
    _Atomic uint64_t active_unix_ns;
};

struct counters {
    _Atomic uint64_t slots_used;
    _Atomic uint64_t peak_bytes;
    _Atomic uint64_t refusals;
    _Atomic uint64_t refused_unix_ns;
    _Atomic uint64_t refused_bytes;
    _Atomic uint64_t refused_pid;
    _Atomic uint64_t stop_unix_ns;
    _Atomic uint64_t recent_peak_bytes; /* Without unseen bytes, since the last report. */

    _Alignas(64) _Atomic uint64_t busy_ns;
    _Atomic uint64_t overlap_ns;
    _Atomic uint64_t held_ns;
    _Atomic uint64_t active_unix_ns;
    _Atomic uint64_t held_until_ns;

    _Alignas(64) _Atomic int64_t charged_ns;
    _Atomic int64_t refunded_ns;
    _Atomic int64_t allowed_bp;
    _Atomic int64_t allowed_until_ns;
    _Atomic uint64_t used_at_ns; /* When any process of an on-demand slice last used the card. */

    /* As the agent last set them, or 0: the ceiling, which is whole MiB, plus the share. */
    _Alignas(64) _Atomic uint64_t sizes;

    _Alignas(256) struct slot slots[SLOT_COUNT];
    struct coverage coverage;
};

_Static_assert(offsetof(struct counters, busy_ns) == 64, "counters.py has this offset");
_Static_assert(offsetof(struct counters, sizes) == 192, "counters.py has this offset");
_Static_assert(offsetof(struct counters, slots) == 256, "counters.py has this offset");
_Static_assert(sizeof(struct slot) == 128, "counters.py has this size");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the futex is the owner's low half");

/* The pid of a slot's process, or 0 if the slot is free or not yet clean. */
static inline uint32_t slot_pid(struct slot *slot)
{
    uint64_t owner = atomic_load(&slot->owner);
    return owner & 0x3fffffff ? (uint32_t)(owner >> 32) : 0;
}
