/* For each folder given, prints the limits that the library reads there, or "error". */
#include <inttypes.h>
#include <stdio.h>

#include "core/limits.c"

int main(int count, char **words)
{
    for (int index = 1; index < count; index++) {
        struct limits limits = {0};
        if (limits_read(words[index], &limits))
            puts("error");
        else
            printf("%" PRIu64 " %" PRId64 "\n", limits.vram_bytes / MIB, limits.compute_bp);
    }
}
