/* Stands in front of ioctl, by which any version of AMD's runtimes speaks to the kernel's driver.
 * Requests to other drivers, and KFD's that limit nothing, pass straight on. */
#include <stdarg.h>

#include "core/slice.h"
#include "hip/deepbind.h"
#include "hip/entry.h"
#include "hip/kernel.h"
#include "hip/memory.h"
#include "hip/queues.h"

static int fail(int error)
{
    errno = error;
    return -1;
}

/* The runtime's first request. If it fails, the runtime reports that there is no card. */
static COLD int start_runtime(int file, unsigned long request, void *arguments)
{
    if (!join_slice())
        return fail(ENODEV);
    deepbind_catch_up();
    return kernel_ask(file, request, arguments);
}

static int tell_available(struct kfd_ioctl_get_available_memory_args *arguments)
{
    arguments->available = vram_available();
    return 0;
}

EXPORTED int ioctl(int file, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *arguments = va_arg(rest, void *);
    va_end(rest);
    switch (arguments ? REQUEST_KIND(request) : 0) {
    case REQUEST_KIND(AMDKFD_IOC_GET_VERSION):
        return start_runtime(file, request, arguments);
    case REQUEST_KIND(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
        return join_slice() ? memory_allocate(file, request, arguments) : fail(ENODEV);
    case REQUEST_KIND(AMDKFD_IOC_FREE_MEMORY_OF_GPU):
        return join_slice() ? memory_free(file, request, arguments) : fail(ENODEV);
    case REQUEST_KIND(AMDKFD_IOC_AVAILABLE_MEMORY):
        return join_slice() ? tell_available(arguments) : fail(ENODEV);
    case REQUEST_KIND(AMDKFD_IOC_CREATE_QUEUE):
        return join_slice() ? queues_create(file, request, arguments) : fail(ENODEV);
    case REQUEST_KIND(AMDKFD_IOC_DESTROY_QUEUE):
        return join_slice() ? queues_destroy(file, request, arguments) : fail(ENODEV);
    case REQUEST_KIND(AMDKFD_IOC_SET_CU_MASK):
        if (in_slice && slice.limits.compute_unit_count)
            return queues_set_mask(file, arguments);
    }
    return kernel_ask(file, request, arguments);
}
