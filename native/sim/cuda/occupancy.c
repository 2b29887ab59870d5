/* How many blocks fit on a multiprocessor. Only their threads count, since no kernel has code. */
#include "driver.h"

enum { MOST_BLOCKS = 16, MOST_THREADS = 1024 };

API(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, , int *out, struct function *function,
    int threads, UNUSED size_t shared_bytes) {
    ENTER_CONTEXT();
    REQUIRE(IS(function, FUNCTION), INVALID_HANDLE);
    REQUIRE(out && threads > 0, INVALID_VALUE);
    *out = MIN(MOST_BLOCKS, (int)context->device->spec->threads_per_multiprocessor / threads);
    return SUCCESS;
}

API(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000, , int *out,
    struct function *function, int threads, size_t shared_bytes, UNUSED unsigned flags) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(out, function, threads, shared_bytes);
}

API(cuOccupancyMaxPotentialBlockSize, 6050, , int *blocks, int *threads, struct function *function,
    UNUSED void *shared_bytes_for, size_t shared_bytes, int most_threads) {
    REQUIRE(blocks && threads, INVALID_VALUE);
    *threads = most_threads > 0 ? MIN(most_threads, MOST_THREADS) : MOST_THREADS;
    TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, *threads, shared_bytes));
    ENTER_CONTEXT();
    *blocks *= (int)context->device->spec->multiprocessors;
    return SUCCESS;
}

API(cuOccupancyMaxPotentialBlockSizeWithFlags, 7000, , int *blocks, int *threads,
    struct function *function, void *shared_bytes_for, size_t shared_bytes, int most_threads,
    UNUSED unsigned flags) {
    return cuOccupancyMaxPotentialBlockSize(blocks, threads, function, shared_bytes_for,
                                            shared_bytes, most_threads);
}
