/* child LIBRARY: prints its card's size in MiB, or CUDA's error, and whether LIBRARY is loaded.
 * child overflow: writes past the end of a block, for a sanitizer to find. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **words)
{
    if (strcmp(words[1], "overflow") == 0) {
        volatile char *block = malloc((size_t)count);
        block[count] = 1;
        free((void *)block);
    }
    size_t bytes = 0;
    CUresult error = cuInit(0);
    if (error || (error = cuDeviceTotalMem(&bytes, 0)))
        printf("error-%d", error);
    else
        printf("%zu", bytes >> 20);
    printf(" %s\n", dlopen(words[1], RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "absent");
    return 0;
}
