/* Whether the process has a context on the card. */
#pragma once

#include "core/base.h"

/* Those that are live, beside the primary one. */
extern INTERNAL _Atomic unsigned created_contexts;

bool primary_is_active(bool if_unknown);
