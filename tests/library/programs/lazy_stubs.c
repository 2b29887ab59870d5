/* A library that is not linked with the driver. Like TensorFlow, it defines the driver's functions
 * itself, as stubs that load the driver on first use. Each other function returns one result. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define STUB(file, name, parameters, arguments)                                                    \
    int name parameters                                                                            \
    {                                                                                              \
        void *library = dlopen(file, RTLD_LAZY);                                                   \
        int(*function) parameters = library ? dlsym(library, #name) : NULL;                        \
        return function ? function arguments : -1;                                                 \
    }
#define CUDA "libcuda.so.1"

STUB(CUDA, cuInit, (unsigned flags), (flags))
STUB(CUDA, cuCtxSynchronize, (void), ())
STUB(CUDA, cuDeviceTotalMem_v2, (size_t *bytes, int device), (bytes, device))
STUB(CUDA, cuGetProcAddress, (const char *name, void **found, int version, uint64_t flags),
     (name, found, version, flags))
STUB(CUDA, cuGetProcAddress_v2,
     (const char *name, void **found, int version, uint64_t flags, int *status),
     (name, found, version, flags, status))
STUB("libnvidia-ml.so.1", nvmlDeviceGetCount_v2, (unsigned *count), (count))

int init(void) { return cuInit(0); }
int synchronize(void) { return cuCtxSynchronize(); }
int look_up(void) { return cuGetProcAddress("cuInit", &(void *){0}, 11030, 0); }
int look_up_v2(void) { return cuGetProcAddress_v2("cuInit", &(void *){0}, 12000, 0, NULL); }
int nvml_count(void) { return nvmlDeviceGetCount_v2(&(unsigned){0}); }

int memory_mib(void)
{
    size_t bytes;
    int error = cuDeviceTotalMem_v2(&bytes, 0);
    return error ? -error : (int)(bytes >> 20);
}
