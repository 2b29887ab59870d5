/* Programs that are parked while they wait for a line of input, or while they work. */
#include "common.h"

#define THREADS 4

static CUresult (*looked_up)(CUstream *, unsigned), (*found)(CUstream *, unsigned);
/* Bound when the program is loaded, before the library has seen any call. */
static CUresult (*volatile bound_early)(CUstream *, unsigned) = cuStreamCreate;
static atomic_bool stop;

/* Works in spurts with pauses, so that its calls meet every stage of parking. */
static void *work(void *number)
{
    CUdeviceptr block;
    CUevent event;
    seed = (uintptr_t)number;
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc(&block, sizeof seed));
    CUfunction kernel = load_kernel();
    while (!stop) {
        uint64_t written = seed, read = 0;
        OK(cuMemcpyHtoD(block, &written, sizeof written));
        OK(cuEventCreate(&event, 0));
        OK(cuEventRecord(event, NULL));
        OK(cuStreamWaitEvent(NULL, event, 0));
        OK(spin(kernel, 1000, NULL));
        usleep(below(2) ? below(2000) : 0);
        OK(cuCtxSynchronize());
        OK(cuEventDestroy(event));
        OK(cuMemcpyDtoH(&read, block, sizeof read));
        EXPECT(read, ==, written);
    }
    return NULL;
}

static void busy_threads(void)
{
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; index++)
        pthread_create(&threads[index], NULL, work, (void *)(index + 1));
    puts("ready");
    getchar();
    stop = true;
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
}

/* None of these calls has a hook. */
static void routes(void)
{
    CUstream stream;
    found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuStreamCreate");
    OK(cuGetProcAddress("cuStreamCreate", (void **)&looked_up, 12000, 0, NULL));
    puts("ready");
    for (int step = 0; getchar() == '\n'; step++) {
        printf("%d\n", step == 0   ? cuStreamCreate(&stream, 0)
                       : step == 1 ? bound_early(&stream, 0)
                       : step == 2 ? found(&stream, 0)
                                   : looked_up(&stream, 0));
    }
}

static void call_unguarded(void)
{
    size_t free_bytes, total_bytes;
    printf("%d\n", unguarded_query(&free_bytes, &total_bytes));
}

static void ungated(void)
{
    puts("ready");
    getchar();
    call_unguarded();
}

/* As the driver's own exit handlers may. */
static void ungated_at_exit(void)
{
    atexit(call_unguarded);
    puts("ready");
    getchar();
    exit(7);
}

MAIN(SCENARIO(busy_threads), SCENARIO(routes), SCENARIO(ungated), SCENARIO(ungated_at_exit))
