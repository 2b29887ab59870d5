/* starts WAY PROGRAM ARGUMENT [VARIABLE=VALUE...]
 *
 * Starts the program by the function WAY, with only these variables, and exits as the program did.
 * The exec functions are called in a child of vfork. Using the heap there ends the child with 99.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) (strcmp(way, name) == 0)

static pid_t parent;
static int (*exec_at)(int, const char *, char *const[], char *const[], int);

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    if (parent && getpid() != parent)
        _exit(99);
    return __libc_malloc(size);
}
#endif

static void exec_by(const char *way, char *const words[], char *const variables[])
{
    char *path = words[0];
    if (IS("execve"))
        execve(path, words, variables);
    else if (IS("execvpe"))
        execvpe(path, words, variables);
    else if (IS("execle"))
        execle(path, path, words[1], NULL, variables);
    else if (IS("fexecve"))
        fexecve(open(path, O_RDONLY), words, variables);
    else if (IS("execveat"))
        exec_at(AT_FDCWD, path, words, variables, 0);
    else if (IS("execv"))
        execv(path, words);
    else if (IS("execvp"))
        execvp(path, words);
    else if (IS("execl"))
        execl(path, path, words[1], NULL);
    else if (IS("execlp"))
        execlp(path, path, words[1], NULL);
    _exit(errno);
}

static int run_in_shell(const char *way, char *const words[])
{
    char command[8192];
    snprintf(command, sizeof command, "'%s' %s", words[0], words[1]);
    if (IS("system"))
        return system(command);
    FILE *output = popen(command, "r");
    for (int letter; (letter = fgetc(output)) != EOF;)
        putchar(letter);
    return pclose(output);
}

static int start_by(const char *way, char *const words[], char *const variables[])
{
    pid_t child;
    if (strncmp(way, "posix_spawn", 11) == 0) {
        int error = (IS("posix_spawn") ? posix_spawn : posix_spawnp)(&child, words[0], NULL, NULL,
                                                                     words, variables);
        if (error)
            exit(error);
    } else if ((child = vfork()) == 0) {
        exec_by(way, words, variables);
    }
    int status;
    waitpid(child, &status, 0);
    return status;
}

int main(int count, char **arguments)
{
    const char *way = arguments[1];
    char *words[] = {arguments[2], arguments[3], NULL}, **variables = arguments + 4;
    parent = getpid();
    exec_at = dlsym(RTLD_DEFAULT, "execveat");
    if (IS("execv") || IS("execvp") || IS("execl") || IS("execlp") || IS("system") || IS("popen"))
        environ = count > 4 ? variables : NULL; /* clearenv leaves NULL. */
    bool by_shell = IS("system") || IS("popen");
    int status = by_shell ? run_in_shell(way, words) : start_by(way, words, variables);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
