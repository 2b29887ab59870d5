/* The loader's functions as they would be without this library. */
#pragma once

typedef void *(*dlsym_function)(void *handle, const char *name);
typedef void *(*dlopen_function)(const char *path, int flags);

dlsym_function next_dlsym(void);
dlopen_function next_dlopen(void);

/* What dlsym does for a name that may be the driver's. NULL if it should go on as usual. */
dlsym_function lookup_route(void *handle, const char *name, const void *caller);

/* Makes the hooks reachable from a library that is about to be loaded with RTLD_DEEPBIND. */
void deepbind_prepare(const char *path);
