/* Stands in front of every function of glibc that starts a program, to correct its environment.
 *
 * glibc's functions call each other directly, so each needs a hook of its own. Every hook ends in
 * the next definition of a function that takes an environment, which may be an enclosing slice's.
 */
#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "children/environment.h"
#include "core/base.h"
#include "interpose/loader.h"

typedef int exec_function(const char *, char *const[], char *const[]);
typedef int spawn_function(pid_t *, const char *, const posix_spawn_file_actions_t *,
                           const posix_spawnattr_t *, char *const[], char *const[]);

static struct {
    bool found;
    exec_function *execve, *execvpe;
    int (*fexecve)(int, char *const[], char *const[]);
    int (*execveat)(int, const char *, char *const[], char *const[], int); /* From glibc 2.34. */
    spawn_function *posix_spawn, *posix_spawnp;
    int (*system)(const char *);
    FILE *(*popen)(const char *, const char *);
} next;

/* Before glibc 2.36, RTLD_NEXT gives the oldest version of a function. On x86-64 the oldest
 * posix_spawn behaves differently: it hands a file that is no program to the shell. */
static spawn_function *next_spawn(const char *name)
{
    void *found = next_dlsym()(RTLD_NEXT, name);
    if (found == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
        found = dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
    return found;
}

/* Looked up in advance, because dlsym is not safe in the child of a fork or vfork. */
__attribute__((constructor)) static void find_next(void)
{
    if (next.found)
        return;
    int error = errno;
    next.execve = next_dlsym()(RTLD_NEXT, "execve");
    next.execvpe = next_dlsym()(RTLD_NEXT, "execvpe");
    next.fexecve = next_dlsym()(RTLD_NEXT, "fexecve");
    next.execveat = next_dlsym()(RTLD_NEXT, "execveat");
    next.posix_spawn = next_spawn("posix_spawn");
    next.posix_spawnp = next_spawn("posix_spawnp");
    next.system = next_dlsym()(RTLD_NEXT, "system");
    next.popen = next_dlsym()(RTLD_NEXT, "popen");
    next.found = true;
    dlerror();
    errno = error;
}

/* A call's arguments, other than its environment. */
struct call {
    enum { EXECVE, EXECVPE, FEXECVE, EXECVEAT, POSIX_SPAWN, POSIX_SPAWNP, SYSTEM, POPEN } function;
    const char *path; /* For SYSTEM and POPEN, the command. */
    char *const *words;
    int file, flags;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    const char *mode;
    FILE **pipe;
};

static int run_shell(const struct call *call, const char *command)
{
    if (call->function == SYSTEM)
        return next.system(command);
    *call->pipe = next.popen(command, call->mode);
    return 0;
}

static void write_quoted(FILE *script, const char *text)
{
    fputc('\'', script);
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", script);
        else
            fputc(*text, script);
    }
    fputc('\'', script);
}

/* system and popen always pass on the process's own environment, and changing that would race with
 * its other threads. So their shell sets LD_PRELOAD, and runs the command in a second shell. */
static int run_shell_with(const struct call *call, const char *preload)
{
    if (!call->path || preload == preload_list(environ))
        return run_shell(call, call->path);
    char *command = NULL;
    size_t length;
    FILE *script = open_memstream(&command, &length);
    if (!script)
        return -1;
    fputs("export LD_PRELOAD=", script);
    write_quoted(script, preload ? preload : "");
    fputs("; exec /bin/sh -c ", script);
    write_quoted(script, call->path);
    fputs(" sh", script);
    int result = fclose(script) == 0 ? run_shell(call, command) : -1;
    free(command);
    return result;
}

static int call_next(char *const environment[], const void *arguments)
{
    const struct call *call = arguments;
    switch (call->function) {
    case EXECVE:
        return next.execve(call->path, call->words, environment);
    case EXECVPE:
        return next.execvpe(call->path, call->words, environment);
    case FEXECVE:
        return next.fexecve(call->file, call->words, environment);
    case EXECVEAT:
        if (next.execveat)
            return next.execveat(call->file, call->path, call->words, environment, call->flags);
        errno = ENOSYS;
        return -1;
    case POSIX_SPAWN:
    case POSIX_SPAWNP:
        return (call->function == POSIX_SPAWN ? next.posix_spawn : next.posix_spawnp)(
            call->pid, call->path, call->actions, call->attributes, call->words, environment);
    default:
        return run_shell_with(call, preload_list(environment));
    }
}

static int start(char *const environment[], struct call call)
{
    find_next();
    return with_child_environment(environment, call_next, &call);
}

EXPORTED int execve(const char *path, char *const words[], char *const environment[])
{
    return start(environment, (struct call){EXECVE, .path = path, .words = words});
}

EXPORTED int execvpe(const char *name, char *const words[], char *const environment[])
{
    return start(environment, (struct call){EXECVPE, .path = name, .words = words});
}

EXPORTED int execv(const char *path, char *const words[]) { return execve(path, words, environ); }
EXPORTED int execvp(const char *name, char *const words[]) { return execvpe(name, words, environ); }

EXPORTED int fexecve(int file, char *const words[], char *const environment[])
{
    return start(environment, (struct call){FEXECVE, .file = file, .words = words});
}

EXPORTED int execveat(int folder, const char *path, char *const words[], char *const environment[],
                      int flags)
{
    return start(environment, (struct call){EXECVEAT, .file = folder, .path = path, .words = words,
                                            .flags = flags});
}

/* For the forms whose words are arguments that end with NULL. The environment may follow that. */
static int exec_listed(exec_function *exec, const char *path, const char *first, va_list rest,
                       bool environment_follows)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    while (va_arg(counted, char *))
        count++;
    va_end(counted);
    char *words[count + 1];
    words[0] = (char *)first;
    for (size_t index = 1; index <= count; index++)
        words[index] = va_arg(rest, char *);
    return exec(path, words, environment_follows ? va_arg(rest, char *const *) : environ);
}

#define LISTED_HOOK(name, exec, environment_follows)                                               \
    EXPORTED int name(const char *path, const char *first, ...)                                    \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_listed(exec, path, first, rest, environment_follows);                    \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LISTED_HOOK(execl, execve, false)
LISTED_HOOK(execle, execve, true)
LISTED_HOOK(execlp, execvpe, false)

#define SPAWN_HOOK(name, function)                                                                 \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,     \
                      const posix_spawnattr_t *attributes, char *const words[],                    \
                      char *const environment[])                                                   \
    {                                                                                              \
        return start(environment, (struct call){function, .path = path, .words = words,            \
                                                .pid = pid, .actions = actions,                    \
                                                .attributes = attributes});                        \
    }

SPAWN_HOOK(posix_spawn, POSIX_SPAWN)
SPAWN_HOOK(posix_spawnp, POSIX_SPAWNP)

EXPORTED int system(const char *command)
{
    return start(environ, (struct call){SYSTEM, .path = command});
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    FILE *pipe = NULL;
    start(environ, (struct call){POPEN, .path = command, .mode = mode, .pipe = &pipe});
    return pipe;
}
