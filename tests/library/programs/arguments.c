/* With DRIVER, a driver whose calls have the most awkward arguments that NVIDIA's have. Without, a
 * program that makes those calls, and prints the file that it found each in and what it returned.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

struct handle {
    long words[8];
};

#define FIFTEEN                                                                                    \
    long a, int b, long c, int d, long e, int f, long g, int h, long i, int j, long k, int l,      \
        long m, int n, long o

#ifdef DRIVER

int cuInit(void) { return 0; }
int cuFloats(long a, float b, float c) { return a == 1 && b == 2.5f && c == -3.5f; }

int cuHandle(long a, struct handle b, int c)
{
    return a == 1 && b.words[0] == 2 && b.words[7] == 3 && c == 4;
}

int cuMany(FIFTEEN)
{
    long given[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o};
    long expected[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return !memcmp(given, expected, sizeof given);
}

#else

static void *find(const char *name)
{
    Dl_info info;
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    printf("%s ", dladdr(function, &info) ? strrchr(info.dli_fname, '/') + 1 : "-");
    return function;
}

int main(void)
{
    int (*floats)(long, float, float) = find("cuFloats");
    printf("%d\n", floats(1, 2.5f, -3.5f));
    int (*handle)(long, struct handle, int) = find("cuHandle");
    printf("%d\n", handle(1, (struct handle){{2, [7] = 3}}, 4));
    int (*many)(FIFTEEN) = find("cuMany");
    printf("%d\n", many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

#endif
