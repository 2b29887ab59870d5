/* The table of hooks, and how a look-up of a guarded entry point finds its hook. */
#pragma once

#include "cuda/loader.h"

struct entry_point {
    const char *name;
    void **real;
    void *hook;
};

/* NULL for a name that is not guarded. */
const struct entry_point *hook_named(const char *name);

/* What dlsym does for a name that may be the driver's. NULL if it should go on as usual. */
dlsym_function lookup_route(void *handle, const char *name, const void *caller);
