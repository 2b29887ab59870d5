#include "core/vram.h"

#include <unistd.h>

#include "core/slice.h"

#define SMALL_CLAIM_BYTES (2 * MIB)

enum precision { EXACTLY, AT_MOST };

struct sum {
    uint64_t counted_bytes, used_bytes;
};

static inline struct sum sum_slots(enum precision precision)
{
    struct counters *counters = slice.counters;
    uint64_t count = atomic_load(&counters->slots_used), counted = 0, unseen = 0;
    for (uint64_t index = 0; index < count && index < SLOT_COUNT; index++) {
        struct slot *slot = &counters->slots[index];
        if (!slot_pid(slot))
            continue;
        bool exact = precision == EXACTLY || slot == slice.slot;
        counted += atomic_load(exact ? &slot->bytes : &slot->most_bytes);
        /* Every process is told the whole slice's figure. */
        uint64_t told = peek(&slot->unseen_bytes);
        unseen = told > unseen ? told : unseen;
    }
    return (struct sum){counted, counted + unseen};
}

uint64_t vram_counted(void) { return sum_slots(EXACTLY).counted_bytes; }
uint64_t vram_used(void) { return sum_slots(EXACTLY).used_bytes; }
uint64_t vram_available(void) { return size_beyond(slice_vram_bytes(), vram_used()); }

uint64_t vram_take_recent_peak(void)
{
    uint64_t before = vram_counted();
    uint64_t peak = atomic_exchange(&slice.counters->recent_peak_bytes, before);
    uint64_t after = vram_counted();
    atomic_raise(&slice.counters->recent_peak_bytes, after);
    return peak > after ? peak : after;
}

/* Records the present use, but no more than `limit_bytes`. */
static inline void note_peak(uint64_t limit_bytes)
{
    struct counters *counters = slice.counters;
    struct sum sum = sum_slots(AT_MOST);
    if (sum.counted_bytes <= atomic_load(&counters->recent_peak_bytes) &&
        sum.used_bytes <= peek(&counters->peak_bytes))
        return;
    sum = sum_slots(EXACTLY);
    uint64_t over = size_beyond(sum.used_bytes, limit_bytes);
    if (sum.counted_bytes > over)
        atomic_raise(&counters->recent_peak_bytes, sum.counted_bytes - over);
    atomic_raise(&counters->peak_bytes, sum.used_bytes - over);
}

static inline bool has_room(uint64_t bytes)
{
    uint64_t ceiling = slice_vram_bytes();
    if (bytes > ceiling)
        return false;
    uint64_t most = ceiling - bytes;
    return likely(sum_slots(AT_MOST).used_bytes <= most) || vram_used() <= most;
}

static inline void publish(uint64_t bytes)
{
    struct slot *slot = slice.slot;
    atomic_raise(&slot->most_bytes, atomic_fetch_add(&slot->bytes, bytes) + bytes);
}

bool vram_extend(struct claim *claim, uint64_t bytes)
{
    if (bytes <= claim->bytes)
        return true;
    uint64_t more = bytes - claim->bytes;
    /* Checking first keeps a large claim that cannot fit from showing and failing others. */
    for (bool may_fit = more <= SMALL_CLAIM_BYTES || has_room(more); may_fit;
         may_fit = has_room(more)) {
        publish(more);
        if (likely(has_room(0))) {
            claim->bytes = bytes;
            return true;
        }
        atomic_fetch_sub(&slice.slot->bytes, more);
    }
    return false;
}

bool vram_claim(struct claim *claim, uint64_t bytes)
{
    *claim = (struct claim){0};
    return vram_extend(claim, bytes);
}

void vram_settle(struct claim *claim, uint64_t taken_bytes)
{
    if (taken_bytes > claim->bytes) {
        vram_charge(taken_bytes - claim->bytes);
        return;
    }
    vram_refund(claim->bytes - taken_bytes);
    /* What shows above the ceiling now is another's claim, about to be withdrawn. */
    if (taken_bytes)
        note_peak(slice_vram_bytes());
}

void vram_charge(uint64_t bytes)
{
    publish(bytes);
    note_peak(UINT64_MAX);
}

void vram_refund(uint64_t bytes)
{
    if (bytes)
        atomic_fetch_sub(&slice.slot->bytes, bytes);
}

void vram_note_refusal(uint64_t bytes)
{
    struct counters *counters = slice.counters;
    poke(&counters->refused_unix_ns, (uint64_t)clock_ns(CLOCK_REALTIME));
    poke(&counters->refused_bytes, bytes);
    poke(&counters->refused_pid, (uint64_t)getpid());
    atomic_fetch_add(&counters->refusals, 1);
}
