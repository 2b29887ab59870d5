/* How every stand-in reaches the driver: as NVIDIA's libraries do, by one dlopen and then
 * cuGetProcAddress. Each stand-in has its own copy of this code.
 */
#pragma once

#include <cudaTypedefs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The driver's function as it was at that version of CUDA. It is looked up when first used. */
#define DRIVER(name, version)                                                                      \
    ({                                                                                             \
        static void *_Atomic found;                                                                \
        if (!found) found = driver_function(#name, version);                                       \
        (PFN_##name##_v##version) found;                                                           \
    })

/* Exports `function` under `name` too, whatever the header says that `name` takes. For calls that
 * differ only in arguments that the stand-in does not read. */
#define ALIAS(name, function)                                                                      \
    extern __typeof__(function) alias_##name __asm__(#name) __attribute__((alias(#function)))

void *driver_function(const char *name, int version);
CUresult driver_start(void);

/* Makes the card's primary context this thread's. */
CUresult use_device(int device);
/* Keeps this thread's context if it has one, and otherwise takes the first card's. */
CUresult use_context(void);
CUresult current_device(int *device);
CUresult reset_device(int device);

/* Queues one kernel that lasts as long as this many multiplications would on a T4. */
CUresult launch_arithmetic(CUstream stream, double multiplications);
