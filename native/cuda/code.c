#include "cuda/code.h"

#include "core/blocks.h"
#include "core/vendor.h"
#include "cuda/entry.h"
#include "cuda/layouts.h"
#include "cuda/memory.h"

/* A neighbour's allocation can fall within one load and its free within the unload, by chance. */
#define AGREEING_TRIALS 4
#define STEADY_READINGS 6

/* Of the whole card. -1 with no context, in which a library may be loaded and takes nothing. */
static int64_t card_free_bytes(void)
{
    CUcontext context = NULL;
    if (REAL(cuCtxGetCurrent, &context) || !context)
        return -1;
    size_t free_bytes, total_bytes;
    unsigned capture_mode = vendor_relax_capture_mode();
    CUresult result = REAL(cuMemGetInfo_v2, &free_bytes, &total_bytes);
    vendor_restore_capture_mode(capture_mode);
    return result ? -1 : (int64_t)free_bytes;
}

/* A neighbour that allocates and frees without a pause can keep in step with single readings. */
static bool card_free_stays(int64_t free_bytes)
{
    for (int reading = 0; reading < STEADY_READINGS; reading++, sleep_ns(100 * MICROSECOND)) {
        if (card_free_bytes() != free_bytes)
            return false;
    }
    return true;
}

bool code_begin(struct loading *loading)
{
    struct claim claim;
    if (!memory_claim(&claim, GRANULE_BYTES, GRANULE_BYTES))
        return false;
    vram_settle(&claim, 0);
    *loading = (struct loading){vram_available(), .card_free_bytes = card_free_bytes()};
    return true;
}

bool code_seems_too_large(struct loading *loading)
{
    int64_t free_bytes = loading->accepted || loading->card_free_bytes < 0 ? -1 : card_free_bytes();
    int64_t taken_bytes = free_bytes < 0 ? 0 : loading->card_free_bytes - free_bytes;
    if (loading->agreeing_trials && taken_bytes != loading->taken_bytes)
        return false;
    loading->taken_bytes = taken_bytes;
    return taken_bytes > (int64_t)loading->room_bytes && card_free_stays(free_bytes);
}

bool code_was_too_large(struct loading *loading)
{
    loading->accepted = !card_free_stays(loading->card_free_bytes);
    if (loading->accepted || ++loading->agreeing_trials < AGREEING_TRIALS)
        return false;
    /* Pools may give back enough for it. */
    struct claim claim;
    uint64_t bytes = (uint64_t)loading->taken_bytes;
    if (!memory_claim(&claim, bytes, bytes))
        return true;
    vram_settle(&claim, 0);
    loading->accepted = true;
    return false;
}

#define MODULE_HOOK(name, parameters, passed)                                                      \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ENTER(name);                                                                               \
        LOAD_IF_IT_FITS(real.name passed, REAL(cuModuleUnload, *module));                          \
    }

MODULE_HOOK(cuModuleLoad, (CUmodule * module, const char *path), (module, path))
MODULE_HOOK(cuModuleLoadData, (CUmodule * module, const void *image), (module, image))
MODULE_HOOK(cuModuleLoadFatBinary, (CUmodule * module, const void *image), (module, image))
MODULE_HOOK(cuModuleLoadDataEx,
            (CUmodule * module, const void *image, unsigned count, CUjit_option *options,
             void **values),
            (module, image, count, options, values))

#define LIBRARY_HOOK(name, source_type)                                                            \
    CUresult name(CUlibrary *library, source_type source, CUjit_option *jit_options,               \
                  void **jit_values, unsigned jit_count, CUlibraryOption *options, void **values,  \
                  unsigned count)                                                                  \
    {                                                                                              \
        ENTER(name);                                                                               \
        LOAD_IF_IT_FITS(real.name(library, source, jit_options, jit_values, jit_count, options,    \
                                  values, count),                                                  \
                        REAL(cuLibraryUnload, *library));                                          \
    }

LIBRARY_HOOK(cuLibraryLoadData, const void *)
LIBRARY_HOOK(cuLibraryLoadFromFile, const char *)

#define UNLOAD_HOOK(name, type)                                                                    \
    CUresult name(type handle)                                                                     \
    {                                                                                              \
        ENTER_OR_POSTPONE(name, handle, 0);                                                        \
        layouts_forget();                                                                          \
        return real.name(handle);                                                                  \
    }

UNLOAD_HOOK(cuModuleUnload, CUmodule)
UNLOAD_HOOK(cuLibraryUnload, CUlibrary)
