/* One process in a slice of 1 GiB, alone on a card whose contexts take 100 MiB. */
#include <sys/wait.h>

#include "ways.h"

#define CONTEXT (100 * MIB)

static void every_way(void)
{
    keeping_pool = new_pool(THIS_CARD);
    for (enum way way = 0; way < WAYS; way++) {
        printf("way %d\n", way);
        struct holding first, second;
        OK(take(&first, way, 600 * MIB));
        EXPECT(booked(), >=, CONTEXT + 600 * MIB);
        REFUSED(take(&second, way, 400 * MIB));
        REFUSED(take(&second, LINEAR, 400 * MIB));
        EXPECT(booked(), ==, taken());
        give_back(&first);
        /* What a pool or the graphs keep idle must not stand in the way. */
        OK(take(&second, LINEAR, ceiling - CONTEXT));
        BOTH_ARE(ceiling);
        REFUSED(take(&first, way, 1));
        give_back(&second);
        BOTH_ARE(CONTEXT);
    }
}

/* Random steps, after each of which the books must be the card's own. */
static void model(void)
{
    static struct holding held[48];
    keeping_pool = new_pool(THIS_CARD);
    unsigned refusals = 0;
    for (int step = 0; step < 6000; step++) {
        struct holding *chosen = &held[below(COUNT_OF(held))];
        size_t size = 1 + below((size_t[]){4096, 3 * MIB, 60 * MIB, 400 * MIB}[below(4)]);
        if (!below(100)) {
            trim_all();
        } else if (chosen->size) {
            give_back(chosen);
        } else {
            CUresult result = take(chosen, (enum way)below(WAYS), size);
            if (result) {
                REFUSED(result);
                EXPECT(taken() + size + size / 6 + 34 * MIB, >, ceiling);
                chosen->size = 0;
                refusals++;
            }
        }
        EXPECT(taken(), <=, ceiling);
        EXPECT(booked(), ==, taken());
    }
    EXPECT(refusals, >, 50);
    for (size_t index = 0; index < COUNT_OF(held); index++) {
        if (held[index].size)
            give_back(&held[index]);
    }
    trim_all();
    BOTH_ARE(CONTEXT);
}

static void small_blocks(void)
{
    static CUdeviceptr blocks[100000];
    for (size_t index = 0; index < COUNT_OF(blocks); index++)
        OK(cuMemAlloc(&blocks[index], 512));
    BOTH_ARE(CONTEXT + 50 * MIB);
    for (size_t index = 0; index < COUNT_OF(blocks); index++)
        OK(cuMemFree(blocks[index]));
    BOTH_ARE(CONTEXT);
}

static void pools(void)
{
    CUmemoryPool pool = new_pool(THIS_CARD);
    CUdeviceptr block, rest, small;
    OK(cuMemAllocFromPoolAsync(&block, 512 * MIB, pool, NULL));
    OK(cuMemFreeAsync(block, NULL));
    OK(cuCtxSynchronize());
    BOTH_ARE(CONTEXT + 512 * MIB);

    OK(cuMemAllocFromPoolAsync(&block, 500 * MIB, pool, NULL));
    OK(cuMemAlloc(&rest, ceiling - taken()));
    OK(cuMemAllocFromPoolAsync(&small, MIB, pool, NULL));
    BOTH_ARE(ceiling);
    OK(cuMemFree(rest));
    OK(cuMemFree(small));

    OK(cuMemPoolDestroy(pool));
    BOTH_ARE(CONTEXT + 512 * MIB);
    OK(cuMemFree(block));
    BOTH_ARE(CONTEXT);
}

/* Steps that nearly fill the slice must find their memory in the pool, and not empty it first. */
static void pool_steps(void)
{
    CUmemoryPool pool = new_pool(THIS_CARD);
    CUdeviceptr blocks[7];
    for (int step = 0; step < 3; step++) {
        for (size_t index = 0; index < COUNT_OF(blocks); index++) {
            OK(cuMemAllocFromPoolAsync(&blocks[index], 128 * MIB, pool, NULL));
            BOTH_ARE(CONTEXT + (step ? COUNT_OF(blocks) : index + 1) * 128 * MIB);
        }
        for (size_t index = 0; index < COUNT_OF(blocks); index++)
            OK(cuMemFreeAsync(blocks[index], NULL));
    }
    /* One block, for which the idle memory and the slice's last room are enough only together. */
    OK(cuMemPoolTrimTo(pool, 800 * MIB));
    OK(cuMemAllocFromPoolAsync(&blocks[0], 896 * MIB, pool, NULL));
    REFUSED(cuMemAllocFromPoolAsync(&blocks[1], 32 * MIB, pool, NULL));
    BOTH_ARE(CONTEXT + 896 * MIB);
}

static void handles(void)
{
    struct holding held = {.way = PHYSICAL, .size = 64 * MIB};
    CUmemGenericAllocationHandle again;
    CUdeviceptr address;
    OK(take_physical(&held, THIS_CARD));
    OK(cuMemAddressReserve(&address, 2 * held.size, 0, 0, 0));
    OK(cuMemMap(address, held.size, 0, held.handle, 0));
    OK(cuMemMap(address + held.size, held.size, 0, held.handle, 0));
    OK(cuMemRelease(held.handle));
    OK(cuMemUnmap(address, held.size));
    BOTH_ARE(CONTEXT + held.size);
    OK(cuMemRetainAllocationHandle(&again, (void *)(address + held.size)));
    OK(cuMemUnmap(address + held.size, held.size));
    BOTH_ARE(CONTEXT + held.size);
    OK(cuMemRelease(again));
    BOTH_ARE(CONTEXT);
}

static void graphs(void)
{
    struct holding first = {.way = GRAPH, .size = 640 * MIB}, second = first, other;
    allocating_graph(&first, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    allocating_graph(&second, 0);
    BOTH_ARE(CONTEXT);
    OK(cuGraphUpload(first.executable, NULL));
    BOTH_ARE(CONTEXT + first.size);
    for (int round = 0; round < 3; round++) {
        OK(cuGraphLaunch(first.executable, NULL));
        OK(take(&other, CAPTURED, 32 * MIB));
        REFUSED(cuGraphLaunch(second.executable, NULL));
    }
    OK(cuMemFreeAsync(first.address, NULL));
    OK(cuGraphLaunch(second.executable, NULL));
    REFUSED(cuGraphLaunch(first.executable, NULL));
    BOTH_ARE(CONTEXT + first.size + 96 * MIB);
}

static void costs_nothing(void)
{
    CUmemLocation host = {.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    struct holding held = {.way = PHYSICAL, .size = 2 * ceiling};
    CUdeviceptr address;
    OK(cuMemHostAlloc(&(void *){0}, 2 * ceiling, 0));
    OK(take_physical(&held, host));
    OK(cuMemAllocFromPoolAsync(&address, 2 * ceiling, new_pool(host), NULL));
    OK(cuMemAddressReserve(&address, 2 * ceiling, 0, 0, 0));
    CUDA_ARRAY3D_DESCRIPTOR sparse = {4096, 4096, 64, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SPARSE};
    OK(cuArray3DCreate(&(CUarray){0}, &sparse));
    BOTH_ARE(CONTEXT);

    CUmemAllocationProp shared = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                  .location = THIS_CARD};
    CUmemGenericAllocationHandle own, imported;
    int file;
    OK(cuMemCreate(&own, 600 * MIB, &shared, 0));
    OK(cuMemExportToShareableHandle(&file, own, shared.requestedHandleTypes, 0));
    OK(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)file,
                                      shared.requestedHandleTypes));
    EXPECT(booked(), ==, CONTEXT + 600 * MIB);
    OK(cuMemRelease(imported));
    EXPECT(booked(), ==, CONTEXT + 600 * MIB);
}

static void contexts(void)
{
    CUcontext made[10];
    struct holding held;
    for (size_t index = 0; index < 9; index++)
        OK(cuCtxCreate(&made[index], NULL, 0, 0));
    REFUSED(cuCtxCreate(&made[9], NULL, 0, 0));
    for (size_t index = 8; index > 0; index--)
        OK(cuCtxDestroy(made[index]));
    OK(cuCtxSetCurrent(made[0]));
    OK(take(&held, LINEAR, 100 * MIB));
    OK(take(&held, ARRAY, 100 * MIB));
    OK(take(&held, PHYSICAL, 64 * MIB));
    OK(spin(load_kernel(), 1000, NULL));
    OK(cuCtxDestroy(made[0]));
    OK(cuCtxSetCurrent(context));
    BOTH_ARE(CONTEXT + 64 * MIB);

    for (int round = 0; round < 3; round++) {
        OK(take(&held, MANAGED, 700 * MIB));
        OK(spin(load_kernel(), 1000, NULL));
        OK(round % 2 ? cuDevicePrimaryCtxReset(0) : cuDevicePrimaryCtxRelease(0));
        OK(cuDevicePrimaryCtxRetain(&context, 0));
        OK(cuCtxSetCurrent(context));
        if (round % 2)
            OK(cuDevicePrimaryCtxRelease(0));
        BOTH_ARE(CONTEXT + 64 * MIB);
    }
    REFUSED(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 64 * 1024));
    REFUSED(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, ceiling));
}

static void mistakes(void)
{
    CUdeviceptr block;
    REFUSED(cuMemAlloc(&block, SIZE_MAX));
    REFUSED(cuMemAllocAsync(&block, SIZE_MAX - 1, NULL));
    REFUSED(cuMemAllocPitch(&block, &(size_t){0}, (size_t)1 << 33, (size_t)1 << 31, 4));
    EXPECT(cuMemAlloc(NULL, MIB), ==, CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuMemAlloc(&block, 0), ==, CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuArrayCreate(&(CUarray){0}, NULL), ==, CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuLaunchKernelEx(NULL, NULL, NULL, NULL), ==, CUDA_ERROR_INVALID_VALUE);
    EXPECT(spin(NULL, 1, NULL), ==, CUDA_ERROR_INVALID_HANDLE);
    OK(cuMemAlloc(&block, 64 * MIB));
    EXPECT(cuMemFree(block + 512), ==, CUDA_ERROR_INVALID_VALUE);
    OK(cuMemFree(0));
    BOTH_ARE(CONTEXT + 64 * MIB);
    OK(cuMemFree(block));
    EXPECT(cuMemFree(block), ==, CUDA_ERROR_INVALID_VALUE);
    BOTH_ARE(CONTEXT);
}

static void changed_variables(void)
{
    clearenv();
    REFUSED(cuMemAlloc(&(CUdeviceptr){0}, ceiling));
}

static atomic_int running = 8;

static void *churn(void *first_seed)
{
    seed = (uintptr_t)first_seed;
    OK(cuCtxSetCurrent(context));
    CUfunction kernel = load_kernel();
    struct holding held[4] = {0};
    for (int step = 0; step < 1500 || running > 8; step++) {
        struct holding *chosen = &held[below(COUNT_OF(held))];
        if (chosen->size)
            give_back(chosen);
        else if (take(chosen, (enum way)below(WAYS), 1 + below(below(2) ? MIB : 300 * MIB)))
            chosen->size = 0;
        OK(spin(kernel, 1000, below(2) ? CU_STREAM_PER_THREAD : NULL));
        EXPECT(running > 8 ? 0 : taken(), <=, ceiling);
    }
    for (size_t index = 0; index < COUNT_OF(held); index++) {
        if (held[index].size)
            give_back(&held[index]);
    }
    running--;
    return NULL;
}

static void churn_while(void (*meanwhile)(void), size_t count)
{
    pthread_t threads[8];
    keeping_pool = new_pool(THIS_CARD);
    for (size_t index = 0; index < count; index++)
        pthread_create(&threads[index], NULL, churn, (void *)(uintptr_t)below(1000000));
    meanwhile();
    for (size_t index = 0; index < count; index++)
        pthread_join(threads[index], NULL);
    trim_all();
    BOTH_ARE(CONTEXT);
}

static void nothing(void) {}
static void racing_threads(void) { churn_while(nothing, 8); }

static void *take_the_graphs_room(void *unused)
{
    OK(cuCtxSetCurrent(context));
    for (CUdeviceptr address; running;) {
        if (cuMemAlloc(&address, 600 * MIB))
            continue;
        EXPECT(taken(), <=, ceiling);
        OK(cuMemFree(address));
    }
    return unused;
}

/* A graph whose memory is in place claims none, while another thread has that memory trimmed. */
static void relaunch_during_trims(void)
{
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    CUdeviceptr address;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(cuMemAllocAsync(&address, 600 * MIB, stream));
    OK(cuMemFreeAsync(address, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    pthread_t rival;
    pthread_create(&rival, NULL, take_the_graphs_room, NULL);
    for (int launches = 0; launches < 20000; launches++) {
        if (cuGraphLaunch(executable, stream) == CUDA_SUCCESS)
            EXPECT(taken(), <=, ceiling);
    }
    running = 0;
    pthread_join(rival, NULL);
    OK(cuDeviceGraphMemTrim(0));
    BOTH_ARE(CONTEXT);
}

/* A child must neither hang on a lock that the fork caught, nor touch its parent's books. */
static void fork_often(void)
{
    for (int round = 0; round < 30; round++) {
        pid_t child = fork();
        if (!child) {
            alarm(60);
            EXPECT(cuMemAlloc(&(CUdeviceptr){0}, MIB), ==, CUDA_ERROR_NOT_INITIALIZED);
            EXPECT(cuCtxSynchronize(), ==, CUDA_ERROR_NOT_INITIALIZED);
            EXPECT(spin(NULL, 1, NULL), ==, CUDA_ERROR_NOT_INITIALIZED);
            _exit(0);
        }
        int status;
        EXPECT(waitpid(child, &status, 0), ==, child);
        EXPECT(status, ==, 0);
    }
}

static void forks(void) { churn_while(fork_often, 3); }

static void await_input(void)
{
    puts("ready");
    getchar();
    _exit(0);
}

/* For a test to stop or kill. */
static void endless(void)
{
    running = 100;
    churn_while(await_input, 2);
}

static atomic_size_t filled;

static void *fill(void *unused)
{
    OK(cuCtxSetCurrent(context));
    while (cuMemAlloc(&(CUdeviceptr){0}, 2 * MIB) == CUDA_SUCCESS)
        filled += 2;
    return unused;
}

/* Prints the MiB that its threads got, in a race with other processes. */
static void grab(void)
{
    pthread_t threads[4];
    puts("ready");
    getchar();
    for (size_t index = 0; index < COUNT_OF(threads); index++)
        pthread_create(&threads[index], NULL, fill, NULL);
    for (size_t index = 0; index < COUNT_OF(threads); index++)
        pthread_join(threads[index], NULL);
    printf("%zu\n", (size_t)filled);
    getchar();
}

/* For each line, frees its block, asks for that many MiB, and prints the result. */
static void hold(void)
{
    CUdeviceptr address = 0;
    puts("ready");
    for (size_t mib; scanf("%zu", &mib) == 1;) {
        if (address)
            OK(cuMemFree(address));
        CUresult result = mib ? cuMemAlloc(&address, mib * MIB) : CUDA_SUCCESS;
        address = mib && !result ? address : 0;
        printf("%d\n", result);
    }
}

/* Ever larger blocks, in a race with other processes: far from the ceiling, then against it. */
static void grow(void)
{
    puts("ready");
    getchar();
    for (size_t step = 0; step < 40000; step++) {
        CUdeviceptr address;
        if (cuMemAlloc(&address, (1 + step / 100) * MIB))
            continue;
        EXPECT(taken(), <=, ceiling);
        OK(cuMemFree(address));
    }
    /* A process that ends leaves the books a moment before the card has its memory back. */
    puts("done");
    getchar();
}

/* The child lives on, and must not keep its parent's memory on the books. */
static void orphan(void)
{
    OK(cuMemAlloc(&(CUdeviceptr){0}, 600 * MIB));
    if (fork() == 0)
        await_input();
}

static void replaced(void)
{
    OK(cuMemAlloc(&(CUdeviceptr){0}, 600 * MIB));
    execlp("sh", "sh", "-c", "echo ready; read line", NULL);
}

MAIN(SCENARIO(every_way), SCENARIO(model), SCENARIO(small_blocks), SCENARIO(pools),
     SCENARIO(handles), SCENARIO(graphs), SCENARIO(costs_nothing), SCENARIO(contexts),
     SCENARIO(mistakes), SCENARIO(changed_variables), SCENARIO(racing_threads), SCENARIO(forks),
     SCENARIO(relaunch_during_trims), SCENARIO(endless), SCENARIO(grab), SCENARIO(orphan),
     SCENARIO(replaced), SCENARIO(hold), SCENARIO(grow), SCENARIO(pool_steps))
