/* Changes what the loader has bound, or will bind, to a library's functions in this process. */
#pragma once

#include "core/base.h"

/* Points the library's symbol table at replacements, which every later look-up then finds. */
void symbols_redirect(void *handle, void *(*replacement)(const char *name, void *function));

/* Replaces what other libraries have bound already to the code that holds `function`. */
void symbols_rebind(const void *function, void *(*replacement)(void *function));

/* The bounds of the loaded segment that holds an address, or zeros. */
void symbols_segment_of(const void *address, uintptr_t *from, uintptr_t *until);
