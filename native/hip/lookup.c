/* The table of hooks, for interpose/lookup.c. hipGetProcAddress needs no hook: it calls dlsym. */
#include <string.h>

#include "hip/runtime.h"
#include "interpose/loader.h"
#include "interpose/vendor.h"

static const struct entry_point hooks[] = {
#define HOOK(result, name, ...) {#name, (void **)&real.name, (void *)name},
#include "hip/entries.def"
};

EARLY bool lookup_may_be_drivers(const char *name, const void *caller)
{
    (void)caller;
    return name[0] == 'h' && ((name[1] == 'i' && name[2] == 'p') || (name[1] == 's' && name[2] == 'a'));
}

const struct entry_point *hook_named(const char *name)
{
    for (const struct entry_point *entry = hooks; entry < hooks + COUNT_OF(hooks); entry++) {
        if (strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

bool lookup_bind(const char *name, const char *path)
{
    (void)path;
    return runtime_bind(library_of(name));
}

/* Each copy of HIP has streams and memory of its own, so its calls must stay its own. The ceiling
 * holds for it all the same. */
bool lookup_is_second_copy(const char *name, const char *path)
{
    (void)name, (void)path;
    return false;
}
