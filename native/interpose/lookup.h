/* How a look-up of a guarded entry point by dlsym finds its hook. */
#pragma once

#include "interpose/loader.h"

/* What dlsym does for a name that may be the driver's. NULL if it should go on as usual. */
dlsym_function lookup_route(void *handle, const char *name, const void *caller);
