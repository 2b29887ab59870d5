/* How a hook begins: the process joins its slice the first time that it uses CUDA. */
#pragma once

#include "cuda/driver.h"

enum mode {
    OUTSIDE, /* Not joined, or forked from a process that had. */
    UNMETERED,
    METERED,
};

extern INTERNAL _Atomic enum mode mode;

CUresult join_late(void);

static inline enum mode current_mode(void)
{
    return atomic_load_explicit(&mode, memory_order_acquire);
}

/* Returns from the hook unless the process is in its slice and the driver has `name`. */
#define ENTER(name)                                                                                \
    do {                                                                                           \
        if (unlikely(current_mode() == OUTSIDE)) {                                                 \
            CUresult failure = join_late();                                                        \
            if (failure)                                                                           \
                return failure;                                                                    \
        }                                                                                          \
        if (unlikely(!real.name))                                                                  \
            return CUDA_ERROR_NOT_SUPPORTED;                                                       \
    } while (0)
