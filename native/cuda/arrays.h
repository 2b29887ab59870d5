#pragma once

#include "cuda/contexts.h"

/* Refunds the arrays that have ended with their context. */
void arrays_drop_context(struct context *context);
