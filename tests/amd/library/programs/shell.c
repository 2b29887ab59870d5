/* Starts HIP, says "ready", and answers each line of its input with one line. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

enum { THREADS = 4, KEPT = 4 };

static long rounds;

/* Keeps a few blocks of random sizes, small and large, plain and managed. */
static void *churn(void *number)
{
    void *blocks[KEPT] = {0};
    unsigned seed = (unsigned)getpid() * THREADS + (unsigned)(size_t)number;
    for (long round = 0; round < rounds; round++) {
        void **block = &blocks[rand_r(&seed) % KEPT];
        CHECK(hipFree(*block));
        size_t size = rand_r(&seed) % 4 ? (size_t)(3 + rand_r(&seed) % 60) * MIB : 4096;
        int result = rand_r(&seed) % 8 ? hipMalloc(block, size) : hipMallocManaged(block, size, 1);
        EXPECT(result == hipSuccess || result == hipErrorOutOfMemory);
        *block = result ? NULL : *block;
    }
    for (int index = 0; index < KEPT; index++)
        CHECK(hipFree(blocks[index]));
    return NULL;
}

static void race(long count)
{
    pthread_t threads[THREADS];
    rounds = count;
    for (size_t index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, churn, (void *)index));
    for (size_t index = 0; index < THREADS; index++)
        CHECK(pthread_join(threads[index], NULL));
}

/* The child answers, and lives until the input ends. */
static void allocate_in_child(size_t size)
{
    if (fork())
        return;
    void *block;
    printf("%d\n", hipMalloc(&block, size) != 0 && hipMallocManaged(&block, size, 1) != 0);
    while (read(STDIN_FILENO, &block, 1) > 0) {
    }
    _exit(0);
}

static void describe(void)
{
    int count;
    size_t free_bytes, total_bytes, device_bytes;
    hipDeviceProp_t card;
    CHECK(hipGetDeviceCount(&count));
    CHECK(hipMemGetInfo(&free_bytes, &total_bytes));
    CHECK(hipDeviceTotalMem(&device_bytes, 0));
    CHECK(hipGetDeviceProperties(&card, 0));
    EXPECT(total_bytes == device_bytes && total_bytes == card.totalGlobalMem);
    printf("%d GPU-%.16s %zu %zu %d\n", count, card.uuid.bytes, free_bytes / MIB, total_bytes / MIB,
           card.multiProcessorCount);
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    int result = hipInit(0);
    if (result)
        return printf("%d\n", result) < 0;
    puts("ready");
    void *block = NULL;
    hipStream_t stream;
    for (char line[64], word[16]; fgets(line, sizeof line, stdin);) {
        long number = 0;
        sscanf(line, "%15s %ld", word, &number);
        if (strcmp(word, "describe") == 0)
            describe();
        else if (strcmp(word, "take") == 0)
            printf("%d\n", hipMalloc(&block, (size_t)number * MIB));
        else if (strcmp(word, "free") == 0)
            printf("%d\n", hipFree(block));
        else if (strcmp(word, "fill") == 0)
            printf("%d\n", hipMemset(block, 1, MIB) || hipDeviceSynchronize());
        else if (strcmp(word, "mask") == 0)
            printf("%d\n", hipExtStreamCreateWithCUMask(&stream, 1, &(uint32_t){number}));
        else if (strcmp(word, "race") == 0)
            race(number), puts("0");
        else if (strcmp(word, "fork") == 0)
            allocate_in_child((size_t)number * MIB);
        else if (strcmp(word, "exec") == 0)
            execlp("sh", "sh", "-c", "echo 0; cat", NULL);
    }
}
