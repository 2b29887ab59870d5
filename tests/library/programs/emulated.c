/* QEMU has no robust futex lists, so under it this says that setting one worked. */
#include <dlfcn.h>
#include <sys/syscall.h>

static long (*next)(long, ...);

__attribute__((constructor)) static void on_load(void) { next = dlsym(RTLD_NEXT, "syscall"); }

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    return number == SYS_set_robust_list ? 0 : next(number, a, b, c, d, e, f);
}
