/* Units, clocks and compiler hints that every part of the library uses. */
#pragma once

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))
#define COLD __attribute__((cold, noinline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* For values that publish nothing but themselves. */
#define peek(atomic) atomic_load_explicit(atomic, memory_order_relaxed)
#define poke(atomic, value) atomic_store_explicit(atomic, value, memory_order_relaxed)

#define MIB (UINT64_C(1) << 20)
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define WHOLE_CARD_BP 10000

/* More than any card holds, and small enough that sums of sizes cannot wrap. */
#define HUGE_BYTES (UINT64_C(1) << 50)

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t now_ns(void) { return clock_ns(CLOCK_MONOTONIC); }
static inline int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }

static inline void sleep_ns(int64_t duration_ns)
{
    nanosleep(&(struct timespec){duration_ns / SECOND, duration_ns % SECOND}, NULL);
}

/* Sleeps while `word` is `expected`, until it is woken or `most_ns` have passed. */
static inline void futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t most_ns)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected,
            &(struct timespec){most_ns / SECOND, most_ns % SECOND}, NULL, 0);
}

static inline void futex_wake_all(_Atomic uint32_t *word)
{
    int error = errno;
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
    errno = error;
}

static inline uint64_t size_at_most(uint64_t a, uint64_t b) { return a < b ? a : b; }
/* By how much `a` exceeds `b`, or 0. */
static inline uint64_t size_beyond(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

static inline uint64_t size_round(uint64_t size, uint64_t unit)
{
    return size >= HUGE_BYTES ? HUGE_BYTES : (size + unit - 1) / unit * unit;
}

static inline uint64_t size_times(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > HUGE_BYTES ? HUGE_BYTES : product;
}

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Raises a shared value to at least `value`, and returns what it was. */
static inline uint64_t atomic_raise(_Atomic uint64_t *shared, uint64_t value)
{
    uint64_t old = atomic_load(shared);
    while (old < value && !atomic_compare_exchange_weak(shared, &old, value)) {
    }
    return old;
}
