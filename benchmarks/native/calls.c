/* Prints the card's MiB, then the nanoseconds of a launch, an allocate-and-free pair and a query.
 *
 * Each is the median of many short stretches, which leaves out the times that the host ran another
 * process. A stretch is long enough to hold the library's work between batches.
 */
#include <pthread.h>

#include "client.h"

enum { STRETCH = 1024, MOST_STRETCHES = 2000, LIVE_BLOCK_BYTES = 4096, OUT_OF_MEMORY = 2 };

static size_t pair_bytes;
static int (*allocate)(uint64_t *, size_t);
static int (*release)(uint64_t);
static int (*query)(size_t *, size_t *);

static int (*fill)(uint64_t, int, size_t, void *);
static uint64_t filled;

/* With hip=1. A fill is the one launch that needs no code of our own, built for the card. */
static void start_hip(void)
{
    check("dlopen of libamdhip64.so", !(driver = dlopen("libamdhip64.so", RTLD_NOW)));
    setvbuf(stdout, NULL, _IOLBF, 0);
    allocate = find("hipMalloc");
    release = find("hipFree");
    query = find("hipMemGetInfo");
    fill = find("hipMemsetAsync");
    synchronize = find("hipDeviceSynchronize");
    CHECK(allocate(&filled, LIVE_BLOCK_BYTES));
}

static void start_cuda(char **arguments)
{
    start(arguments);
    allocate = find("cuMemAlloc_v2");
    release = find("cuMemFree_v2");
    query = find("cuMemGetInfo_v2");
}

static void fills(void)
{
    for (int count = 0; count < STRETCH; count++)
        CHECK(fill(filled, 0, LIVE_BLOCK_BYTES, NULL));
}

static void launches(void)
{
    for (int count = 0; count < STRETCH; count++)
        launch(1, 1, NULL);
}

static void pairs(void)
{
    for (int count = 0; count < STRETCH; count++) {
        uint64_t block;
        CHECK(allocate(&block, pair_bytes));
        CHECK(release(block));
    }
}

static void queries(void)
{
    for (int count = 0; count < STRETCH; count++) {
        size_t free_bytes, total_bytes;
        CHECK(query(&free_bytes, &total_bytes));
    }
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static double median_ns(void (*stretch)(void))
{
    static uint64_t times[MOST_STRETCHES];
    size_t count = 0;
    uint64_t until = now_ns() + option("for_ms", 100) * 1000000;
    while (count < 3 || (count < MOST_STRETCHES && now_ns() < until)) {
        uint64_t began = now_ns();
        stretch();
        times[count++] = now_ns() - began;
        CHECK(synchronize());
    }
    qsort(times, count, sizeof *times, ascending);
    return (double)times[count / 2] / STRETCH;
}

static void *nothing(void *unused) { return unused; }

int main(int count, char **arguments)
{
    check("the arguments", count < 2);
    /* glibc's locks are cheaper until a process starts a thread, as a real driver always does. */
    CHECK(pthread_create(&(pthread_t){0}, NULL, nothing, NULL));
    options = arguments + 2;
    if (option("hip", 0))
        start_hip();
    else
        start_cuda(arguments);
    pair_bytes = option("pair_kib", 4) << 10;
    size_t free_bytes, total_bytes;
    CHECK(query(&free_bytes, &total_bytes));
    printf("%zu\n", total_bytes >> 20);
    for (uint64_t left = option("live", 10), block; left; left--)
        CHECK(allocate(&block, LIVE_BLOCK_BYTES));
    /* Having once held this much, the process makes the others read its exact count. */
    if (option("once_mib", 0)) {
        uint64_t block;
        while (allocate(&block, option("once_mib", 0) << 20) == OUT_OF_MEMORY)
            nanosleep(&(struct timespec){0, 1000000}, NULL);
        CHECK(release(block));
    }
    void (*stretches[])(void) = {fill ? fills : launches, pairs, queries};
    for (int index = 0; index < 3; index++) {
        await_start();
        printf("%.1f\n", median_ns(stretches[index]));
    }
    await_start();
}
