/* A library that uses the driver. Each function asks for more than the slice has. */
#include "common.h"

typedef CUresult allocator(CUdeviceptr *, size_t);

static CUresult ask(allocator *allocate)
{
    CUdeviceptr block;
    return allocate ? allocate(&block, 2048 * MIB) : CUDA_ERROR_NOT_FOUND;
}

static CUresult from_constructor = CUDA_ERROR_UNKNOWN;

__attribute__((constructor)) static void on_load(void)
{
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    from_constructor = ask(cuMemAlloc);
}

CUresult constructor(void) { return from_constructor; }
CUresult linked(void) { return ask(cuMemAlloc); }
CUresult by_default(void) { return ask(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2")); }
CUresult by_next(void) { return ask(dlsym(RTLD_NEXT, "cuMemAlloc_v2")); }
CUresult by_name(void) { return ask(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemAlloc_v2")); }
CUresult by_link(void) { return ask(dlsym(dlopen("libcuda.so", RTLD_NOW), "cuMemAlloc_v2")); }

CUresult by_path(void)
{
    return ask(dlsym(dlopen(getenv("DRIVER"), RTLD_NOW | RTLD_DEEPBIND), "cuMemAlloc_v2"));
}

/* As the runtime does: it asks the look-up function for a look-up function. */
CUresult by_lookup(void)
{
    CUresult (*first_form)(const char *, void **, int, cuuint64_t);
    void *found;
    OK(cuGetProcAddress("cuGetProcAddress", (void **)&first_form, 11030, 0, NULL));
    OK(first_form("cuMemAlloc", &found, 3020, 0));
    return ask(found);
}

CUresult per_thread(void)
{
    CUresult (*allocate)(CUdeviceptr *, size_t, CUstream);
    OK(cuGetProcAddress("cuMemAllocAsync", (void **)&allocate, 13000,
                        CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    return allocate(&(CUdeviceptr){0}, 2048 * MIB, NULL);
}
