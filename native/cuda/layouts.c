#include "cuda/layouts.h"

#include <stdlib.h>

_Atomic uint64_t layouts[LAYOUT_COUNT];

/* Nothing says whether a handle is a CUfunction or a CUkernel, and drivers differ in their error
 * for the wrong one. So each question is put in both forms, first in the one that last worked. */
static atomic_bool kernels_first;

#define ASK(as_function, as_kernel)                                                                \
    (peek(&kernels_first) ? !(as_kernel) || (!(as_function) && prefer_kernels(false))              \
                          : !(as_function) || (!(as_kernel) && prefer_kernels(true)))

static bool prefer_kernels(bool preferred)
{
    poke(&kernels_first, preferred);
    return true;
}

/* compute-sanitizer reports every call that fails as an error of the user's. */
static bool may_ask(void) { return !getenv("NV_SANITIZER_INJECTION_PORT_BASE"); }

void layouts_forget(void)
{
    for (size_t index = 0; index < LAYOUT_COUNT; index++) {
        if (peek(&layouts[index]))
            poke(&layouts[index], 0);
    }
}

COLD uint64_t layout_learn(CUfunction function)
{
    CUkernel kernel = (CUkernel)function;
    uint64_t layout = (uintptr_t)function << LAYOUT_BITS;
    if (!may_ask())
        return layout;
    /* Drivers before CUDA 13.2 give no count, and answer past the last argument with an error. */
    size_t count, offset, size;
    if (!ASK(REAL(cuFuncGetParamCount, function, &count),
             REAL(cuKernelGetParamCount, kernel, &count)))
        count = ARGUMENTS_READ;
    for (size_t index = 0; index < count && index < ARGUMENTS_READ; index++) {
        if (!ASK(REAL(cuFuncGetParamInfo, function, index, &offset, &size),
                 REAL(cuKernelGetParamInfo, kernel, index, &offset, &size)))
            break;
        if (size == 4 || size == 8)
            layout |= size / 4 << 2 * index;
    }
    return layout;
}

COLD uint64_t kernel_frame_bytes(CUfunction function)
{
    const CUfunction_attribute local = CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
    int bytes = 0;
    bool known = function && may_ask() &&
                 ASK(REAL(cuFuncGetAttribute, &bytes, local, function),
                     REAL(cuKernelGetAttribute, &bytes, local, (CUkernel)function, own_device));
    return known && bytes > 0 ? (uint64_t)bytes : 0;
}
