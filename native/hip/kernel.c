#include "hip/kernel.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include "core/base.h"
#include "interpose/loader.h"

typedef int ioctl_function(int, unsigned long, ...);

static ioctl_function *_Atomic interposer;
static atomic_bool known;

/* Looked up in advance: dlsym is not safe in a signal handler, where ioctl is, and deepbind.c may
 * point glibc's symbol at our hook. */
__attribute__((constructor)) static void find_interposer(void)
{
    if (known)
        return;
    int error = errno;
    void *volatile next = next_dlsym()(RTLD_NEXT, "ioctl");
    struct link_map *object = object_at(next);
    /* The string lies in glibc itself, which the address of one of its functions may not. */
    if (object != object_at(gnu_get_libc_version()) && object != own_object())
        interposer = (ioctl_function *)next;
    known = true;
    errno = error;
}

int kernel_ask(int file, unsigned long request, void *arguments)
{
    if (unlikely(!known))
        find_interposer();
    ioctl_function *next = peek(&interposer);
    return next ? next(file, request, arguments) : (int)syscall(SYS_ioctl, file, request, arguments);
}
