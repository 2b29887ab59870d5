/* A library that is linked to HIP. It prints the card's MiB, and the results of too large a plain
 * block, too large a managed one, and of two blocks that fit only one at a time. */
#include "common.h"

void report(void)
{
    size_t free_bytes, total_bytes;
    void *block;
    CHECK(hipMemGetInfo(&free_bytes, &total_bytes));
    printf("%zu", total_bytes / MIB);
    printf(" %d", hipMalloc(&block, 2048 * MIB));
    printf(" %d", hipMallocManaged(&block, 2048 * MIB, 1));
    printf(" %d", hipMalloc(&block, 600 * MIB));
    printf(" %d\n", hipMalloc(&block, 600 * MIB));
}
