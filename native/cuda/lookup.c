/* The table of hooks, for interpose/lookup.c, and the hooks on cuGetProcAddress.
 *
 * The real look-up always runs first, so a name that the driver lacks stays missing, and the
 * driver alone decides which version of a call a name means.
 */
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "cuda/admission.h"
#include "cuda/obstacles.h"
#include "cuda/wrappers.h"
#include "interpose/loader.h"
#include "interpose/vendor.h"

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

bool lookup_bind(const char *name, const char *path)
{
    return driver_bind(driver_library_of(name), path);
}

/* A second copy of the driver gets the first one's hooks, so that it is not left unguarded. */
bool lookup_is_second_copy(const char *name, const char *path)
{
    return driver_is_file(driver_library_of(name), path);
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

EARLY bool lookup_may_be_drivers(const char *name, const void *caller)
{
    if (name[0] != 'c')
        return name[0] == 'n' && name[1] == 'v' && name[2] == 'm' && name[3] == 'l';
    if (name[1] != 'u' || name[2] < 'A' || name[2] > 'Z')
        return false;
    wrappers_install();
    note_nccl(name, caller);
    return true;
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
