/* The driver's own entry points, found once it is loaded, and our hooks in front of them. */
#pragma once

#include "core/base.h"
#include "cuda/types.h"

#define WORDS_1 uintptr_t a1
#define WORDS_2 WORDS_1, uintptr_t a2
#define WORDS_3 WORDS_2, uintptr_t a3
#define WORDS_4 WORDS_3, uintptr_t a4
#define WORDS_5 WORDS_4, uintptr_t a5
#define WORDS_6 WORDS_5, uintptr_t a6
#define WORDS_8 WORDS_6, uintptr_t a7, uintptr_t a8
#define WORDS_9 WORDS_8, uintptr_t a9

#define HOOK(name, ...) EXPORTED CUresult name(__VA_ARGS__);
#define CALL(name, ...)
#define WORD(name, count, ...) HOOK(name, WORDS_##count)
#include "cuda/entries.def"

/* No machine has more cards. */
#define MOST_CARDS 64

/* This one is in none of NVIDIA's headers, against which entries.def is checked. */
EXPORTED nvmlReturn_t nvmlInternalGetExportTable(const uintptr_t **table, const CUuuid *id);

/* A member is NULL if this driver lacks the call. */
struct driver {
#define HOOK(name, ...) CUresult (*name)(__VA_ARGS__);
#define CALL(name, ...) HOOK(name, __VA_ARGS__)
#define WORD(name, count, ...) HOOK(name, WORDS_##count)
#include "cuda/entries.def"
    nvmlReturn_t (*nvmlInternalGetExportTable)(const uintptr_t **, const CUuuid *);
};

extern INTERNAL struct driver real;

/* The ordinal of the slice's card, once the process has joined its slice. */
extern INTERNAL CUdevice own_device;

#define REAL(name, ...) (likely(real.name) ? real.name(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED)

/* Defines a hook whose work is one expression. `ENTER` is entry.h's, or nvml.c's own. */
#define DEFINE_HOOK(name, parameters, result)                                                      \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ENTER(name);                                                                               \
        return result;                                                                             \
    }

enum library { CUDA, NVML };

const char *driver_file_name(enum library library);
enum library driver_library_of(const char *name);

bool driver_is_hooked(const char *name);

/* Whether a path names this library, in any version. */
bool driver_is_file(enum library library, const char *path);

/* Fills in `real` if the process has loaded the library, by its usual name or from `path`. Returns
 * its handle, or NULL. It loads nothing, so a look-up finds only what it would find without us. */
void *driver_bind(enum library library, const char *path);

/* Like driver_bind, but loads the library if need be. For hooks that have been called: programs
 * such as TensorFlow define the driver's functions themselves, as stubs that load it on first use.
 * Our hooks take the place of those stubs, and so must do their job. */
bool driver_load(enum library library);
