/* The stand-in for libcudart. Most calls are one driver call, whose result has the same number. */
#pragma once

#include "driver.h"

#include <cuda_runtime_api.h>

/* Keeps a failure as this thread's last error, and returns it. */
cudaError_t remember(int result);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried = (call);                                                                        \
        if (tried) return remember(tried);                                                         \
    } while (0)

/* The result of a driver call that needs a context, or only a driver that has been started. */
#define IN_CONTEXT(call) remember(use_context() ?: (call))
#define IN_DRIVER(call) remember(driver_start() ?: (call))

/* The driver's function for a kernel's host address, or for a handle. It loads the code. */
CUresult find_function(CUfunction *function, const void *kernel);
