/* The real look-up always runs first, so a name that the driver lacks stays missing. */
#include "interpose/lookup.h"

#include <dlfcn.h>
#include <link.h>

#include "interpose/vendor.h"

static bool loaded_before_us(const void *caller)
{
    struct link_map *theirs = object_at(caller);
    for (struct link_map *object = own_object(); object; object = object->l_prev) {
        if (object == theirs)
            return true;
    }
    return false;
}

/* Our hooks are in every process, but must seem to be there only where the driver is. */
static void *lookup_anywhere(void *handle, const char *name)
{
    (void)handle;
    const struct entry_point *entry = hook_named(name);
    bool exists = lookup_bind(name, NULL) && *entry->real;
    /* Volatile rules out a tail call, in which "next" would mean after our caller, and so us. */
    void *volatile other = next_dlsym()(RTLD_NEXT, name);
    if (exists)
        dlerror();
    return exists ? entry->hook : other;
}

static void *lookup_in(void *handle, const char *name)
{
    void *address = next_dlsym()(handle, name);
    if (!address)
        return NULL;
    const struct entry_point *entry = hook_named(name);
    if (address == entry->hook)
        return lookup_anywhere(handle, name);
    struct link_map *object = object_at(address);
    const char *path = object ? object->l_name : "";
    if (!lookup_bind(name, path))
        return address;
    return address == *entry->real || lookup_is_second_copy(name, path) ? entry->hook : address;
}

dlsym_function lookup_route(void *handle, const char *name, const void *caller)
{
    if (!hook_named(name))
        return NULL;
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return lookup_in;
    /* Another interposer, ahead of us, is looking for whichever comes after it. */
    if (handle == RTLD_NEXT && loaded_before_us(caller) && lookup_bind(name, NULL))
        return NULL;
    return lookup_anywhere;
}
