/* Loading the driver, and giving each thread a context. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>

enum { MAX_DEVICES = 64 };

static PFN_cuGetProcAddress_v12000 look_up;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext primary_contexts[MAX_DEVICES];

static void load_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    PFN_cuGetProcAddress_v12000 exported = driver ? dlsym(driver, "cuGetProcAddress_v2") : NULL;
    if (exported) exported("cuGetProcAddress", (void **)&look_up, 12000, 0, NULL);
}

/* The runtime gives this number to "the driver is missing or too old". */
static CUresult insufficient_driver(void) { return 35; }

void *driver_function(const char *name, int version) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    void *function = NULL;
    if (look_up) look_up(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
    return function ? function : (void *)insufficient_driver;
}

CUresult driver_start(void) {
    static _Atomic bool started;
    CUresult result = started ? CUDA_SUCCESS : DRIVER(cuInit, 2000)(0);
    if (!result) started = true;
    return result;
}

CUresult use_device(int device) {
    CUresult result = driver_start();
    if (result) return result;
    if (device < 0 || device >= MAX_DEVICES) return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&lock);
    CUcontext context = primary_contexts[device];
    if (!context) result = DRIVER(cuDevicePrimaryCtxRetain, 7000)(&context, device);
    if (!result) primary_contexts[device] = context;
    pthread_mutex_unlock(&lock);
    return result ? result : DRIVER(cuCtxSetCurrent, 4000)(context);
}

/* As the process exits, the runtime gives back the contexts that it retained. */
__attribute__((destructor)) static void release_devices(void) {
    if (pthread_mutex_trylock(&lock)) return;
    for (int device = 0; device < MAX_DEVICES; device++)
        if (primary_contexts[device]) DRIVER(cuDevicePrimaryCtxRelease, 11000)(device);
    pthread_mutex_unlock(&lock);
}

static CUresult current_context(CUcontext *context) {
    CUresult result = driver_start();
    return result ? result : DRIVER(cuCtxGetCurrent, 4000)(context);
}

CUresult use_context(void) {
    CUcontext context;
    CUresult result = current_context(&context);
    return result || context ? result : use_device(0);
}

CUresult current_device(int *device) {
    CUcontext context;
    CUresult result = current_context(&context);
    *device = 0;
    return result || !context ? result : DRIVER(cuCtxGetDevice, 2000)(device);
}

CUresult reset_device(int device) {
    /* NVIDIA's runtime asks for the first versions of these, for which the header has no types. */
    CUresult (*reset)(int) = driver_function("cuDevicePrimaryCtxReset", 7000);
    CUresult (*release)(int) = driver_function("cuDevicePrimaryCtxRelease", 7000);
    pthread_mutex_lock(&lock);
    CUresult result = reset(device);
    if (!result && primary_contexts[device]) result = release(device);
    primary_contexts[device] = NULL;
    pthread_mutex_unlock(&lock);
    return result ? result : DRIVER(cuCtxSetCurrent, 4000)(NULL);
}
