#include "core/books.h"

#include <unistd.h>

#include "core/slice.h"

#define SMALL_CLAIM_BYTES (2 * MIB)

enum precision { EXACTLY, AT_MOST };

struct sum {
    uint64_t booked_bytes, used_bytes;
};

static inline struct sum sum_seats(enum precision precision)
{
    struct counters *counters = slice.counters;
    uint64_t count = atomic_load(&counters->seats_used), booked = 0, unseen = 0;
    for (uint64_t index = 0; index < count && index < SEAT_COUNT; index++) {
        struct seat *seat = &counters->seats[index];
        if (!seat_pid(seat))
            continue;
        bool exact = precision == EXACTLY || seat == slice.seat;
        booked += atomic_load(exact ? &seat->bytes : &seat->most_bytes);
        /* Every process is told the whole slice's figure. */
        uint64_t told = peek(&seat->unseen_bytes);
        unseen = told > unseen ? told : unseen;
    }
    return (struct sum){booked, booked + unseen};
}

uint64_t books_booked(void) { return sum_seats(EXACTLY).booked_bytes; }
uint64_t books_used(void) { return sum_seats(EXACTLY).used_bytes; }

uint64_t books_room(void)
{
    uint64_t used = books_used(), ceiling = slice.limits.vram_bytes;
    return used < ceiling ? ceiling - used : 0;
}

uint64_t books_take_recent_peak(void)
{
    uint64_t before = books_booked();
    uint64_t peak = atomic_exchange(&slice.counters->recent_peak_bytes, before);
    uint64_t after = books_booked();
    atomic_raise(&slice.counters->recent_peak_bytes, after);
    return peak > after ? peak : after;
}

/* Records the present use, but no more than `limit_bytes`. */
static inline void note_peak(uint64_t limit_bytes)
{
    struct counters *counters = slice.counters;
    struct sum sum = sum_seats(AT_MOST);
    if (sum.booked_bytes <= atomic_load(&counters->recent_peak_bytes) &&
        sum.used_bytes <= peek(&counters->peak_bytes))
        return;
    sum = sum_seats(EXACTLY);
    uint64_t over = sum.used_bytes > limit_bytes ? sum.used_bytes - limit_bytes : 0;
    if (sum.booked_bytes > over)
        atomic_raise(&counters->recent_peak_bytes, sum.booked_bytes - over);
    atomic_raise(&counters->peak_bytes, sum.used_bytes - over);
}

static inline bool has_room(uint64_t bytes)
{
    if (bytes > slice.limits.vram_bytes)
        return false;
    uint64_t most = slice.limits.vram_bytes - bytes;
    return likely(sum_seats(AT_MOST).used_bytes <= most) || books_used() <= most;
}

static inline void publish(uint64_t bytes)
{
    struct seat *seat = slice.seat;
    atomic_raise(&seat->most_bytes, atomic_fetch_add(&seat->bytes, bytes) + bytes);
}

bool books_extend(struct claim *claim, uint64_t bytes)
{
    if (bytes <= claim->bytes)
        return true;
    uint64_t more = bytes - claim->bytes;
    /* Looking first keeps a large, hopeless claim from ever showing and turning others away. */
    for (bool hopeful = more <= SMALL_CLAIM_BYTES || has_room(more); hopeful;
         hopeful = has_room(more)) {
        publish(more);
        if (likely(has_room(0))) {
            claim->bytes = bytes;
            return true;
        }
        atomic_fetch_sub(&slice.seat->bytes, more);
    }
    return false;
}

bool books_claim(struct claim *claim, uint64_t bytes)
{
    *claim = (struct claim){0};
    return books_extend(claim, bytes);
}

void books_settle(struct claim *claim, uint64_t taken_bytes)
{
    if (taken_bytes > claim->bytes) {
        books_charge(taken_bytes - claim->bytes);
        return;
    }
    books_refund(claim->bytes - taken_bytes);
    /* What shows above the ceiling now is another's claim, about to be withdrawn. */
    if (taken_bytes)
        note_peak(slice.limits.vram_bytes);
}

void books_charge(uint64_t bytes)
{
    publish(bytes);
    note_peak(UINT64_MAX);
}

void books_refund(uint64_t bytes)
{
    if (bytes)
        atomic_fetch_sub(&slice.seat->bytes, bytes);
}

void books_note_refusal(uint64_t bytes)
{
    struct counters *counters = slice.counters;
    poke(&counters->refused_unix_ns, (uint64_t)clock_ns(CLOCK_REALTIME));
    poke(&counters->refused_bytes, bytes);
    poke(&counters->refused_pid, (uint64_t)getpid());
    atomic_fetch_add(&counters->refusals, 1);
}
