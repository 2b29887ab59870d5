#include "interpose/loader.h"

#include <dlfcn.h>

#include "core/base.h"

#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#endif

static EARLY void *find_next(void **cache, const char *name)
{
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (unlikely(!found)) {
        /* Asking by version skips every wrapper and finds glibc's, which then finds the next. */
        dlsym_function glibc_dlsym = (dlsym_function)dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
        found = glibc_dlsym(RTLD_NEXT, name);
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    }
    return found;
}

EARLY dlsym_function next_dlsym(void)
{
    static void *cache;
    return (dlsym_function)find_next(&cache, "dlsym");
}

EARLY dlopen_function next_dlopen(void)
{
    static void *cache;
    return (dlopen_function)find_next(&cache, "dlopen");
}

struct link_map *object_at(const void *address)
{
    Dl_info info;
    struct link_map *object = NULL;
    return dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

struct link_map *own_object(void)
{
    static const char here;
    return object_at(&here);
}
