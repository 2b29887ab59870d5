#include "hip/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "core/limits.h"
#include "interpose/loader.h"

struct runtime real;

static const struct {
    const char *name;
    void **real;
} calls[] = {
#define HOOK(result, name, ...) {#name, (void **)&real.name},
#include "hip/entries.def"
};

struct search {
    const char *start; /* Of the file's name. Wheels add a version or a hash to it. */
    char path[PATH_SIZE];
};

static int find_file(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (!slash || strncmp(slash + 1, search->start, strlen(search->start)) != 0)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return 1;
}

/* Threads may race here and all do the same work. A lock would deadlock against the loader's, which
 * a caller holds when it uses HIP from a constructor. The handle keeps the library loaded. */
COLD void *runtime_bind(enum library library)
{
    static void *_Atomic handles[2];
    void *handle = handles[library];
    struct search search = {.start = library == HIP ? "libamdhip64" : "libhsa-runtime64"};
    if (handle || !dl_iterate_phdr(find_file, &search))
        return handle;
    int error = errno;
    handle = next_dlopen()(search.path, RTLD_LAZY | RTLD_NOLOAD);
    for (size_t index = 0; handle && index < COUNT_OF(calls); index++) {
        if (library_of(calls[index].name) != library)
            continue;
        void *address = next_dlsym()(handle, calls[index].name), *unset = NULL;
        if (address && object_at(address) != own_object())
            __atomic_compare_exchange_n(calls[index].real, &unset, address, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
    dlerror();
    errno = error;
    if (handle)
        handles[library] = handle;
    return handle;
}
