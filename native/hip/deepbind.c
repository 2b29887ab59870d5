/* A library loaded with RTLD_DEEPBIND looks in its own dependencies first, and so finds glibc's
 * ioctl and the runtimes' own functions. glibc's symbol table is pointed at our ioctl beforehand.
 * Where the runtimes are is not known until they are loaded, so what has been bound to them is
 * corrected at their first request to the kernel.
 */
#include "hip/deepbind.h"

#include <dlfcn.h>
#include <string.h>

#include "hip/runtime.h"
#include "interpose/loader.h"
#include "interpose/symbols.h"
#include "interpose/vendor.h"

static atomic_bool wanted;

static void *hook_if_any(const char *name, void *function)
{
    const struct entry_point *entry = hook_named(name);
    return entry ? entry->hook : function;
}

static void *hook_for(void *function)
{
#define HOOK(result, name, ...)                                                                    \
    if (function == (void *)BOUND(name))                                                           \
        return (void *)name;
#include "hip/entries.def"
    return function;
}

static void *our_ioctl(const char *name, void *function)
{
    return strcmp(name, "ioctl") == 0 ? next_dlsym()(RTLD_DEFAULT, name) : function;
}

static bool redirect(enum library library)
{
    void *handle = runtime_bind(library);
    if (handle)
        symbols_redirect(handle, hook_if_any);
    return handle;
}

void deepbind_prepare(const char *path)
{
    (void)path;
    /* Racing threads all do this, since none may go on before it is done. */
    if (!wanted)
        symbols_redirect(next_dlopen()("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), our_ioctl);
    wanted = true;
    redirect(HIP);
    redirect(HSA);
    dlerror();
}

void deepbind_catch_up(void)
{
    if (wanted && redirect(HIP))
        symbols_rebind((void *)BOUND(hipMalloc), hook_for);
    if (wanted && redirect(HSA))
        symbols_rebind((void *)BOUND(hsa_init), hook_for);
}
