/* The loader's functions as they would be without this library. */
#pragma once

/* Sanitizers call dlsym while they start up, before instrumented code can run. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *(*dlsym_function)(void *handle, const char *name);
typedef void *(*dlopen_function)(const char *path, int flags);

dlsym_function next_dlsym(void);
dlopen_function next_dlopen(void);

/* The loaded object that holds an address, or NULL. */
struct link_map *object_at(const void *address);
struct link_map *own_object(void);
