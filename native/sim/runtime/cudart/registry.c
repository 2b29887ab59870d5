/* The kernels that a program was compiled with.
 *
 * As each library starts, code that nvcc generated registers its images, and each kernel under the
 * address of a host function. PyTorch has over twenty thousand, so an image goes to the driver only
 * when one of its kernels is first used, as with NVIDIA's lazy loading.
 */
#include "runtime.h"

#include <pthread.h>

enum { BUCKETS = 1 << 15 };

/* What nvcc passes to __cudaRegisterFatBinary. */
struct wrapper {
    int magic, version;
    const void *code;
};

struct image {
    const void *code;
    CUlibrary library;
};

struct kernel {
    const void *host_function;
    const char *name;
    struct image *image;
    CUkernel handle;
    struct kernel *next;
};

/* Kernels whose length matters, by a part of their names, and the simulator's kernels that take
 * the same arguments. */
static const struct {
    const char *part, *simulated;
} TIMED_KERNELS[] = {
    {"spin_kernel", "fracspawner_spin"}, /* torch.cuda._sleep */
    {"DelayKernel", "fracspawner_wait"}, /* XLA holds a stream with it while it times a kernel. */
};

static struct kernel *buckets[BUCKETS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct kernel **bucket_of(const void *host_function) {
    return &buckets[(uintptr_t)host_function / 16 % BUCKETS];
}

struct image *__cudaRegisterFatBinary(const struct wrapper *wrapper) {
    struct image *image = calloc(1, sizeof *image);
    image->code = wrapper->code;
    return image;
}

void __cudaRegisterFunction(struct image *image, const void *host_function, const char *mangled,
                            const char *name) {
    struct kernel *kernel = malloc(sizeof *kernel), **bucket = bucket_of(host_function);
    pthread_mutex_lock(&lock);
    *kernel = (struct kernel){host_function, name, image, NULL, *bucket};
    *bucket = kernel;
    pthread_mutex_unlock(&lock);
}

/* No code runs, so variables need no place. */
static void ignore(void) {}
ALIAS(__cudaRegisterVar, ignore);
ALIAS(__cudaRegisterManagedVar, ignore);
ALIAS(__cudaRegisterFatBinaryEnd, ignore);

/* Each library calls this for its images as the process exits. */
void __cudaUnregisterFatBinary(struct image *image) {
    if (image->library) DRIVER(cuLibraryUnload, 12000)(image->library);
    image->library = NULL;
}

char __cudaInitModule(void) { return true; }

/* The host function's address serves as the handle. */
cudaError_t cudaGetKernel(cudaKernel_t *handle, const void *host_function) {
    *handle = (cudaKernel_t)host_function;
    return cudaSuccess;
}
ALIAS(__cudaGetKernel, cudaGetKernel);

static const char *simulated_name(const char *name) {
    for (size_t index = 0; index < sizeof TIMED_KERNELS / sizeof *TIMED_KERNELS; index++)
        if (strstr(name, TIMED_KERNELS[index].part)) return TIMED_KERNELS[index].simulated;
    return name;
}

static CUresult load(struct kernel *kernel) {
    struct image *image = kernel->image;
    if (!image->library) {
        CUresult result = DRIVER(cuLibraryLoadData, 12000)(&image->library, image->code, NULL, NULL,
                                                           0, NULL, NULL, 0);
        if (result) return result;
    }
    return DRIVER(cuLibraryGetKernel, 12000)(&kernel->handle, image->library,
                                             simulated_name(kernel->name));
}

CUresult find_function(CUfunction *function, const void *address) {
    CUresult result = use_context();
    if (result) return result;
    pthread_mutex_lock(&lock);
    struct kernel *kernel = *bucket_of(address);
    while (kernel && kernel->host_function != address) kernel = kernel->next;
    if (kernel && !kernel->handle) result = load(kernel);
    CUkernel handle = kernel ? kernel->handle : (CUkernel)address;
    pthread_mutex_unlock(&lock);
    return result ? result : DRIVER(cuKernelGetFunction, 12000)(function, handle);
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t *function, const void *host_function) {
    return remember(find_function(function, host_function));
}
