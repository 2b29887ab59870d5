/* All that the hooks on dlsym and dlopen need from a vendor's library. */
#pragma once

#include "core/base.h"

struct entry_point {
    const char *name;
    void **real; /* Holds NULL until the driver is bound, and after that if it lacks the call. */
    void *hook;
};

/* Sees the name of every look-up, from before any constructor has run. False if it cannot be one
 * of the driver's. */
bool lookup_may_be_drivers(const char *name, const void *caller);

/* NULL for a name that is not guarded. */
const struct entry_point *hook_named(const char *name);

/* Binds the library that should define `name`, if the process has loaded it by its usual name or
 * from `path`, which may be NULL. It loads nothing. */
bool lookup_bind(const char *name, const char *path);

/* Whether `path` is another copy of that library, which the first one's hooks are to serve. */
bool lookup_is_second_copy(const char *name, const char *path);

/* Makes the hooks reachable from a library that is about to be loaded with RTLD_DEEPBIND. */
void deepbind_prepare(const char *path);
