/* What the library has learnt of each kernel that the process has launched. */
#pragma once

#include "cuda/driver.h"

#define LAYOUT_COUNT 4096
#define ARGUMENTS_READ 8
#define LAYOUT_BITS (2 * ARGUMENTS_READ)

/* A kernel's handle, and below it two bits for each of its first arguments: its size in words of
 * four bytes, or 0 if it is not a number. A kernel is here only once its stack has been charged. */
extern INTERNAL _Atomic uint64_t layouts[LAYOUT_COUNT];

static inline _Atomic uint64_t *layout_slot(CUfunction function)
{
    return &layouts[hash_mix(0, (uintptr_t)function) % LAYOUT_COUNT];
}

static inline bool layout_is_of(uint64_t layout, CUfunction function)
{
    return layout >> LAYOUT_BITS == (uintptr_t)function;
}

/* These ask the driver, and take a CUkernel too, as a launch does. */
uint64_t layout_learn(CUfunction function);
uint64_t kernel_frame_bytes(CUfunction function);

/* For when kernels' handles may be reused, or their stacks must be charged again. */
void layouts_forget(void);
