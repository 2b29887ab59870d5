#include "core/books.h"

#include <unistd.h>

#include "core/slice.h"

#define SMALL_CLAIM_BYTES (2 * MIB)

static inline uint64_t sum_seats(uint64_t *unseen_bytes)
{
    struct counters *counters = slice.counters;
    uint64_t count = atomic_load(&counters->seats_used), booked = 0, unseen = 0;
    for (uint64_t index = 0; index < count && index < SEAT_COUNT; index++) {
        struct seat *seat = &counters->seats[index];
        if (!seat_pid(seat))
            continue;
        booked += atomic_load(&seat->bytes);
        /* Every process is told the whole slice's figure. */
        uint64_t told = peek(&seat->unseen_bytes);
        unseen = told > unseen ? told : unseen;
    }
    *unseen_bytes = unseen;
    return booked;
}

uint64_t books_booked(void)
{
    uint64_t unseen;
    return sum_seats(&unseen);
}

uint64_t books_used(void)
{
    uint64_t unseen, booked = sum_seats(&unseen);
    return booked + unseen;
}

uint64_t books_take_recent_peak(void)
{
    uint64_t before = books_booked();
    uint64_t peak = atomic_exchange(&slice.counters->recent_peak_bytes, before);
    uint64_t after = books_booked();
    atomic_raise(&slice.counters->recent_peak_bytes, after);
    return peak > after ? peak : after;
}

static inline void note_peak(uint64_t booked_bytes, uint64_t unseen_bytes)
{
    atomic_raise(&slice.counters->recent_peak_bytes, booked_bytes);
    atomic_raise(&slice.counters->peak_bytes, booked_bytes + unseen_bytes);
}

static inline bool may_fit(uint64_t bytes)
{
    return bytes <= slice.limits.vram_bytes && books_used() <= slice.limits.vram_bytes - bytes;
}

bool books_extend(struct claim *claim, uint64_t bytes)
{
    if (bytes <= claim->bytes)
        return true;
    uint64_t more = bytes - claim->bytes;
    /* Looking first keeps a large, hopeless claim from ever showing and turning others away. */
    for (bool hopeful = more <= SMALL_CLAIM_BYTES || may_fit(more); hopeful;
         hopeful = may_fit(more)) {
        atomic_fetch_add(&slice.seat->bytes, more);
        uint64_t unseen, booked = sum_seats(&unseen);
        if (likely(booked + unseen <= slice.limits.vram_bytes)) {
            *claim = (struct claim){bytes, booked - bytes, unseen};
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
    if (taken_bytes)
        note_peak(claim->others_bytes + taken_bytes, claim->unseen_bytes);
}

void books_charge(uint64_t bytes)
{
    atomic_fetch_add(&slice.seat->bytes, bytes);
    uint64_t unseen, booked = sum_seats(&unseen);
    note_peak(booked, unseen);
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
