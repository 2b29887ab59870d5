/* Prints what the loader tells a program that has no use for a GPU. As a library, built with a
 * MARK, it is another interposer, which finds the next through RTLD_NEXT.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef MARK

int chain(void)
{
    int (*next)(void) = dlsym(RTLD_NEXT, "chain");
    return MARK + (next ? 10 * next() : 0);
}

int cuBystander(void) { return MARK; }

#else

static void look_up(void *handle, const char *name)
{
    dlerror();
    errno = 0;
    void *found = dlsym(handle, name);
    int error = errno;
    const char *why = dlerror();
    printf("%s: %d %d %s ", name, found != NULL, error, why ? strstr(why, "undefined") : "-");
    printf("%d\n", dlerror() != NULL);
}

int main(void)
{
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW),
                       dlopen("libm.so.6", RTLD_NOW)};
    const char *names[] = {"puts", "absent", "cuInit", "cuBystander", "nvmlDeviceGetCount", ""};
    for (size_t handle = 0; handle < sizeof handles / sizeof *handles; handle++) {
        for (size_t name = 0; name < sizeof names / sizeof *names; name++)
            look_up(handles[handle], names[name]);
    }
    int (*chain)(void) = dlsym(RTLD_DEFAULT, "chain");
    printf("chain %d\n", chain ? chain() : 0);
    /* Both depend on which object is asking. */
    printf("origin %d\n", dlopen("$ORIGIN/libnear.so", RTLD_NOW | RTLD_DEEPBIND) != NULL);
    printf("runpath %d\n", dlopen("libfar.so", RTLD_NOW) != NULL);
    printf("%s\n", dlopen("libabsent.so", RTLD_NOW | RTLD_DEEPBIND) ? "?" : dlerror());

    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, "Threads", 7) == 0)
            printf("%sfirst free descriptor %d\n", line, fileno(status));
    }
}

#endif
