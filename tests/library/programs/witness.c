/* Preloaded ahead of the slice library, this prints each address that the runtime is given. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static int (*look_up)(const char *, void **, int, uint64_t, int *);

static int watch(const char *name, void **address, int version, uint64_t flags, int *status)
{
    int result = look_up(name, address, version, flags, status);
    Dl_info info;
    if (!result && *address && dladdr(*address, &info))
        printf("%s %s\n", info.dli_sname, strrchr(info.dli_fname, '/') + 1);
    if (!result && *address == (void *)look_up)
        *address = watch;
    return result;
}

void *dlsym(void *handle, const char *name)
{
    void *(*glibc_dlsym)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    glibc_dlsym = glibc_dlsym ? glibc_dlsym : dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    void *(*next)(void *, const char *) = glibc_dlsym(RTLD_NEXT, "dlsym");
    void *address = next(handle, name);
    if (strcmp(name, "cuGetProcAddress_v2") != 0)
        return address;
    look_up = address;
    return watch;
}
