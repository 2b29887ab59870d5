/* Gives our hook to whoever looks up a guarded entry point, by dlsym or cuGetProcAddress.
 *
 * The real look-up always runs first, so a name that the driver lacks stays missing, and the
 * driver alone decides which version of a call a name means.
 */
#include "cuda/lookup.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "cuda/admission.h"
#include "cuda/obstacles.h"
#include "cuda/wrappers.h"

static const struct entry_point hooks[] = {
#define HOOK(name, ...) {#name, (void **)&real.name, (void *)name},
#define CALL(name, ...)
#define WORD(name, ...) HOOK(name, )
    HOOK(nvmlInternalGetExportTable, )
#include "cuda/entries.def"
};

const struct entry_point *hook_named(const char *name)
{
    for (const struct entry_point *entry = hooks; entry < hooks + COUNT_OF(hooks); entry++) {
        if (strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

static const struct entry_point *hook_for(const void *real_address)
{
    for (const struct entry_point *entry = hooks; entry < hooks + COUNT_OF(hooks); entry++) {
        if (__atomic_load_n(entry->real, __ATOMIC_RELAXED) == real_address)
            return entry;
    }
    return NULL;
}

static bool loaded_before_us(const void *caller)
{
    struct link_map *theirs = object_at(caller);
    for (struct link_map *object = object_at(&real); object; object = object->l_prev) {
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
    bool exists = driver_bind(driver_library_of(name), NULL) && *entry->real;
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
    enum library library = driver_library_of(name);
    if (!driver_bind(library, path))
        return address;
    /* A second copy of the driver gets the first one's hooks, so that it is not left unguarded. */
    return address == *entry->real || driver_is_file(library, path) ? entry->hook : address;
}

/* PyTorch always loads NCCL, which has its own runtime and looks for the driver only when used. */
static void note_nccl(const char *name, const void *caller)
{
    if (strncmp(name, "cuGetProcAddress", strlen("cuGetProcAddress")) != 0)
        return;
    struct link_map *object = object_at(caller);
    if (object && strstr(object->l_name, "libnccl.so"))
        obstacle = USES_NCCL;
}

dlsym_function lookup_route(void *handle, const char *name, const void *caller)
{
    if (driver_library_of(name) == CUDA) {
        wrappers_install();
        note_nccl(name, caller);
    }
    if (!hook_named(name))
        return NULL;
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return lookup_in;
    /* Another interposer, ahead of us, is looking for whichever comes after it. */
    if (handle == RTLD_NEXT && loaded_before_us(caller) &&
        driver_bind(driver_library_of(name), NULL))
        return NULL;
    return lookup_anywhere;
}

static CUresult swap(CUresult result, const char *name, void **address, int version)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (result != CUDA_SUCCESS || !address || !*address)
        return result;
    const struct entry_point *entry = hook_for(*address);
    if (entry) {
        *address = entry->hook;
        return result;
    }
    if (hook_named(name) && object_at(*address) == object_at(&real))
        return result;
    *address = wrapper_for(*address, name);
    if (hook_named(name) && !atomic_flag_test_and_set(&told))
        dprintf(STDERR_FILENO,
                "fracspawner: this driver has a form of %s (CUDA version %d) that the slice "
                "library cannot guard. Ask your admin to upgrade fracspawner.\n",
                name, version);
    return result;
}

/* A look-up needs no card. Should a locked driver block it all the same, the process is woken. */
#define LOOKUP_HOOK(function, parameters, passed)                                                  \
    CUresult function parameters                                                                   \
    {                                                                                              \
        if (!driver_load(CUDA))                                                                    \
            return CUDA_ERROR_NOT_INITIALIZED;                                                     \
        DECLARE_CALLER;                                                                            \
        PASS_GATE(SPARES_CARD, swap(REAL passed, name, address, version))                          \
        return swap(REAL passed, name, address, version);                                          \
    }

LOOKUP_HOOK(cuGetProcAddress, (const char *name, void **address, int version, cuuint64_t flags),
            (cuGetProcAddress, name, address, version, flags))
LOOKUP_HOOK(cuGetProcAddress_v2,
            (const char *name, void **address, int version, cuuint64_t flags,
             CUdriverProcAddressQueryResult *status),
            (cuGetProcAddress_v2, name, address, version, flags, status))
