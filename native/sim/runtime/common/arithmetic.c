/* The one kernel behind every product and convolution. It takes time and computes nothing. */
#include "driver.h"

/* A T4 does about 8 TFLOPS in single precision, and a multiplication comes with an addition. */
static const double MULTIPLICATIONS_PER_NS = 4000;
enum { SHORTEST_NS = 10000, BLOCKS = 40, THREADS = 256 };

#define KERNEL "fracspawner_spin_arithmetic"
static const char CODE[] = ".version 6.3\n.target sm_75\n.address_size 64\n"
                           ".visible .entry " KERNEL "(.param .u64 length_ns) { ret; }\n";

static CUresult find_kernel(CUfunction *function) {
    static CUkernel _Atomic loaded;
    CUkernel kernel = loaded;
    CUresult result = use_context();
    if (!result && !kernel) {
        CUlibrary library;
        result = DRIVER(cuLibraryLoadData, 12000)(&library, CODE, NULL, NULL, 0, NULL, NULL, 0);
        if (!result) result = DRIVER(cuLibraryGetKernel, 12000)(&kernel, library, KERNEL);
        if (!result) loaded = kernel;
    }
    return result ? result : DRIVER(cuKernelGetFunction, 12000)(function, kernel);
}

CUresult launch_arithmetic(CUstream stream, double multiplications) {
    CUfunction function;
    CUresult result = find_kernel(&function);
    if (result) return result;
    uint64_t length_ns = SHORTEST_NS + (uint64_t)(multiplications / MULTIPLICATIONS_PER_NS);
    return DRIVER(cuLaunchKernel, 4000)(function, BLOCKS, 1, 1, THREADS, 1, 1, 0, stream,
                                        (void *[]){&length_ns}, NULL);
}
