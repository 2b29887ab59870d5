/* These programs use NVIDIA's own header, and link with whichever driver the test gives them. */
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define EXPECT(left, relation, right)                                                              \
    do {                                                                                           \
        long long a_ = (long long)(left), b_ = (long long)(right);                                 \
        if (!(a_ relation b_)) {                                                                   \
            fprintf(stderr, "%s:%d: %s is %lld, and should be %s %lld\n", __FILE__, __LINE__,      \
                    #left, a_, #relation, b_);                                                     \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)
#define OK(call) EXPECT(call, ==, CUDA_SUCCESS)
#define REFUSED(call) EXPECT(call, ==, CUDA_ERROR_OUT_OF_MEMORY)

static CUcontext context;
static size_t ceiling;
static CUresult (*unguarded_query)(size_t *, size_t *);
static const CUmemLocation THIS_CARD = {.type = CU_MEM_LOCATION_TYPE_DEVICE};

static inline size_t booked(void)
{
    size_t free_bytes, total_bytes;
    OK(cuMemGetInfo(&free_bytes, &total_bytes));
    return total_bytes - free_bytes;
}

/* What the simulated card has really given out, to every process. */
static inline size_t taken(void)
{
    size_t free_bytes, total_bytes;
    OK(unguarded_query(&free_bytes, &total_bytes));
    EXPECT(total_bytes, >, ceiling);
    return total_bytes - free_bytes;
}

#define BOTH_ARE(bytes)                                                                            \
    do {                                                                                           \
        EXPECT(booked(), ==, bytes);                                                               \
        EXPECT(taken(), ==, bytes);                                                                \
    } while (0)

static inline void start(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuDeviceTotalMem(&ceiling, 0));
    void *(*glibc_dlsym)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
    glibc_dlsym = glibc_dlsym ? glibc_dlsym : dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.17");
    unguarded_query = glibc_dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemGetInfo_v2");
}

static inline CUfunction load_kernel(void)
{
    CUmodule module;
    CUfunction kernel;
    OK(cuModuleLoadData(&module, ".version 6.0\n.entry fracspawner_spin(.param .u64 ns) {}\n"));
    OK(cuModuleGetFunction(&kernel, module, "fracspawner_spin"));
    return kernel;
}

static inline CUresult spin(CUfunction kernel, uint64_t length_ns, CUstream stream)
{
    return cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){&length_ns}, NULL);
}

static _Thread_local uint64_t seed = 1;

static inline size_t below(size_t limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 33) % limit;
}

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(name) {#name, name}
#define MAIN(...)                                                                                  \
    int main(int count, char **words)                                                              \
    {                                                                                              \
        struct scenario scenarios[] = {__VA_ARGS__};                                               \
        seed = count > 2 ? strtoull(words[2], NULL, 10) : 1;                                       \
        for (size_t index = 0; count > 1 && index < COUNT_OF(scenarios); index++) {                \
            if (strcmp(words[1], scenarios[index].name) == 0) {                                    \
                start();                                                                           \
                scenarios[index].run();                                                            \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 2;                                                                                  \
    }
