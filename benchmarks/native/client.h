/* What both benchmark programs need: the driver, found as the CUDA runtime finds it, and a kernel.
 * Their first argument is the kernel's PTX, and the rest are NAME=NUMBER.
 */
#pragma once

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) check(#call, call)

static void *driver, *context, *kernel;
static char **options;
static uint64_t packed;
static int (*launch_kernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                            unsigned, void *, void **, void **);
static int (*synchronize)(void);

static void check(const char *call, int result)
{
    if (result) {
        fprintf(stderr, "%s gave %d\n", call, result);
        exit(1);
    }
}

static void *find(const char *name)
{
    void *address = dlsym(driver, name);
    check(name, !address);
    return address;
}

/* Calls an entry point whose arguments are all integers or pointers. */
#define CALL(name, ...) check(#name, ((int (*)(uintptr_t, ...))find(#name))(__VA_ARGS__))
#define OUT(variable) (uintptr_t)(&(variable))

static uint64_t option(const char *name, uint64_t otherwise)
{
    for (char **each = options; *each; each++) {
        if (strncmp(*each, name, strlen(name)) == 0 && (*each)[strlen(name)] == '=')
            return strtoull(*each + strlen(name) + 1, NULL, 10);
    }
    return otherwise;
}

static uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void start(char **arguments)
{
    options = arguments + 2;
    packed = option("packed", 0);
    check("dlopen of libcuda.so.1", !(driver = dlopen("libcuda.so.1", RTLD_NOW)));
    void *module;
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, OUT(context), 0);
    CALL(cuCtxSetCurrent, (uintptr_t)context);
    CALL(cuModuleLoadData, OUT(module), arguments[1]);
    CALL(cuModuleGetFunction, OUT(kernel), module, "fracspawner_spin");
    launch_kernel = find("cuLaunchKernel");
    synchronize = find("cuCtxSynchronize");
    setvbuf(stdout, NULL, _IOLBF, 0);
}

static inline void launch(uint64_t iterations, unsigned blocks, void *stream)
{
    size_t size = sizeof iterations;
    void *parameters[] = {&iterations};
    void *buffer[] = {(void *)1, &iterations, (void *)2, &size, NULL};
    CHECK(launch_kernel(kernel, blocks, 1, 1, 32, 1, 1, 0, stream, packed ? NULL : parameters,
                        packed ? buffer : NULL));
}

/* Says that it is ready, and waits to be told to begin. */
static void await_start(void)
{
    puts("ready");
    if (getchar() == EOF)
        exit(0);
}
