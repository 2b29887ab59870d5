/* The gate of an on-demand slice as the hooks meet it, in CUDA's terms. */
#pragma once

#include "core/attach.h"
#include "cuda/driver.h"

/* Every call that gives something back has one or two arguments, which are integers or pointers. */
struct postponed {
    void *function;
    uintptr_t first, second;
};

CUresult admission_result(enum verdict verdict);

/* For a call that has found the gate shut. If it is not to go on, `result` is what it returns. */
bool admission_grant(enum call_kind kind, struct postponed call, CUresult *result);
