/* A library loaded with RTLD_DEEPBIND looks in its own dependencies first, so it finds the driver's
 * symbols and glibc's dlsym and never ours. Dropping the flag would break programs that need it.
 * Instead the driver is loaded first, and this process's copy of its symbol table is pointed at the
 * hooks. Every later look-up then finds them, even one from a constructor.
 */
#include <dlfcn.h>

#include "cuda/driver.h"
#include "interpose/symbols.h"
#include "interpose/vendor.h"

static void *hook_if_any(const char *name, void *function)
{
    const struct entry_point *entry = hook_named(name);
    return entry ? entry->hook : function;
}

void deepbind_prepare(const char *path)
{
    /* The driver itself is reached through the caller's dlsym, which is ours. */
    if (driver_is_file(CUDA, path) || driver_is_file(NVML, path))
        return;
    for (enum library library = CUDA; library <= NVML; library++) {
        static atomic_flag done[2] = {ATOMIC_FLAG_INIT, ATOMIC_FLAG_INIT};
        if (driver_load(library) && !atomic_flag_test_and_set(&done[library]))
            symbols_redirect(driver_bind(library, NULL), hook_if_any);
    }
    dlerror();
}
