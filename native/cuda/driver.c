#include "cuda/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "interpose/loader.h"

struct driver real;
CUdevice own_device;

static const struct {
    const char *name;
    void **real;
    bool hooked;
} calls[] = {
#define HOOK(name, ...) {#name, (void **)&real.name, true},
#define CALL(name, ...) {#name, (void **)&real.name, false},
#define WORD(name, ...) HOOK(name, )
    HOOK(nvmlInternalGetExportTable, )
#include "cuda/entries.def"
};

static void *_Atomic handles[2];

const char *driver_file_name(enum library library)
{
    return library == CUDA ? "libcuda.so.1" : "libnvidia-ml.so.1";
}

enum library driver_library_of(const char *name) { return name[0] == 'c' ? CUDA : NVML; }

bool driver_is_hooked(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(calls); index++) {
        if (strcmp(calls[index].name, name) == 0)
            return calls[index].hooked;
    }
    return false;
}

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
    struct link_map *ours = handle ? object_at(&real) : NULL;
    for (size_t index = 0; handle && index < COUNT_OF(calls); index++) {
        if (driver_library_of(calls[index].name) != library)
            continue;
        void *address = next_dlsym()(handle, calls[index].name), *unset = NULL;
        if (address && object_at(address) != ours)
            __atomic_compare_exchange_n(calls[index].real, &unset, address, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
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
