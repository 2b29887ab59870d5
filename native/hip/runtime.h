/* The entry points of AMD's own libraries, found once they are loaded, and our hooks on them. */
#pragma once

#include "core/base.h"
#include "hip/types.h"

#define HOOK(result, name, ...) EXPORTED result name(__VA_ARGS__);
#include "hip/entries.def"
#undef HOOK

/* A member is NULL until its library is bound, and after that if the library lacks the call. */
struct runtime {
#define HOOK(result, name, ...) result (*name)(__VA_ARGS__);
#include "hip/entries.def"
#undef HOOK
};

extern INTERNAL struct runtime real;

enum library { HIP, HSA };

static inline enum library library_of(const char *name) { return name[1] == 'i' ? HIP : HSA; }

/* Fills in `real` if the process has loaded the library, and returns its handle, or NULL. It loads
 * nothing: the runtimes belong to the user's environment, and may be anywhere. */
void *runtime_bind(enum library library);

#define BOUND(name) __atomic_load_n(&real.name, __ATOMIC_RELAXED)

/* Whether a hook has something to call. */
#define HAS_REAL(name) (likely(BOUND(name)) || (runtime_bind(library_of(#name)) && BOUND(name)))
