/* What core/vendor.h asks for, in CUDA's terms: a timer is an event. */
#pragma once

#include "core/vendor.h"
#include "cuda/driver.h"

/* Set once the process has a context besides the primary one. */
extern INTERNAL atomic_bool many_contexts;

bool stream_is_capturing(CUstream stream);
