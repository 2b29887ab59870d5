#include "cuda/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "cuda/loader.h"

struct driver real;

static const struct entry_point entry_points[] = {
#define HOOK(name, ...) {#name, (void **)&real.name, (void *)name},
#define CALL(name, ...) {#name, (void **)&real.name, NULL},
#define WORD(name, ...) HOOK(name, )
#include "cuda/entries.def"
    {"nvmlInternalGetExportTable", (void **)&real.nvmlInternalGetExportTable,
     (void *)nvmlInternalGetExportTable},
};

#define EACH(entry)                                                                                \
    (const struct entry_point *entry = entry_points;                                               \
     entry < entry_points + COUNT_OF(entry_points); entry++)

static void *_Atomic handles[2];

const char *driver_file_name(enum library library)
{
    return library == CUDA ? "libcuda.so.1" : "libnvidia-ml.so.1";
}

enum library driver_library_of(const char *name) { return name[0] == 'c' ? CUDA : NVML; }

bool driver_is_file(enum library library, const char *path)
{
    const char *name = driver_file_name(library), *slash = strrchr(path, '/');
    return strncmp(slash ? slash + 1 : path, name, strlen(name) - strlen(".1")) == 0;
}

/* Threads may race here and all do the same work. A lock would deadlock against the loader's, which
 * a caller holds when it uses CUDA from a constructor. */
void *driver_bind(enum library library, const char *path)
{
    void *handle = handles[library];
    if (likely(handle))
        return handle;
    int error = errno;
    handle = next_dlopen()(driver_file_name(library), RTLD_LAZY | RTLD_NOLOAD);
    if (!handle && path && driver_is_file(library, path))
        handle = next_dlopen()(path, RTLD_LAZY | RTLD_NOLOAD);
    for EACH(entry) {
        if (!handle || driver_library_of(entry->name) != library)
            continue;
        void *address = next_dlsym()(handle, entry->name), *unset = NULL;
        if (address && address != entry->hook)
            __atomic_compare_exchange_n(entry->real, &unset, address, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST);
    }
    dlerror();
    errno = error;
    if (handle)
        handles[library] = handle;
    return handle;
}

bool driver_load(enum library library)
{
    if (likely(driver_bind(library, NULL)))
        return true;
    int error = errno;
    next_dlopen()(driver_file_name(library), RTLD_LAZY | RTLD_LOCAL);
    errno = error;
    return driver_bind(library, NULL) != NULL;
}

const struct entry_point *driver_hook_named(const char *name)
{
    for EACH(entry) {
        if (entry->hook && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

const struct entry_point *driver_hook_for(const void *real_address)
{
    for EACH(entry) {
        if (entry->hook && __atomic_load_n(entry->real, __ATOMIC_RELAXED) == real_address)
            return entry;
    }
    return NULL;
}
