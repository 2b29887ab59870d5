/* The environment in which a program that this process starts stays in the slice. */
#pragma once

typedef int (*start_function)(char *const environment[], const void *arguments);

/* Calls `start` with `given`, or with a corrected copy of it, and returns its result. `given` may
 * be NULL. This runs in children of vfork and in signal handlers, so it uses no lock or heap. */
int with_child_environment(char *const given[], start_function start, const void *arguments);

/* The list of libraries that the loader would preload in this environment, or NULL. */
const char *preload_list(char *const environment[]);
