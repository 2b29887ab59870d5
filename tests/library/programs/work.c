/* Work that a meter could break or miss. */
#include "common.h"

#define US 1000
#define MS 1000000

static CUfunction kernel;
static atomic_bool done;

static CUstream new_stream(unsigned flags)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static void *keep_launching(void *own_stream)
{
    OK(cuCtxSetCurrent(context));
    while (!done)
        OK(spin(kernel, 50 * US, own_stream));
    return NULL;
}

static void capture_rounds(unsigned stream_flags)
{
    CUstream stream = new_stream(stream_flags), joined = new_stream(stream_flags);
    CUevent fork_event, join_event;
    OK(cuEventCreate(&fork_event, 0));
    OK(cuEventCreate(&join_event, 0));
    for (int round = 0; round < 18; round++) {
        for (int index = 0; index < 30; index++)
            OK(spin(kernel, 20 * US, (CUstream[]){stream, joined, NULL}[index % 3]));
        OK(cuStreamBeginCapture(stream, (CUstreamCaptureMode)(round % 3)));
        OK(spin(kernel, 20 * US, stream));
        OK(cuEventRecord(fork_event, stream));
        OK(cuStreamWaitEvent(joined, fork_event, 0));
        OK(spin(kernel, 20 * US, joined));
        usleep(25000); /* So that the library's own thread looks in. */
        OK(spin(kernel, MS, joined));
        OK(cuEventRecord(join_event, joined));
        OK(cuStreamWaitEvent(stream, join_event, 0));

        CUgraph graph;
        CUgraphExec executable;
        size_t nodes;
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphGetNodes(graph, NULL, &nodes));
        EXPECT(nodes, ==, 3);
        OK(cuGraphInstantiate(&executable, graph, 0));
        OK(cuGraphLaunch(executable, stream));
        OK(cuGraphExecDestroy(executable));
        OK(cuGraphDestroy(graph));
    }
}

static void captures(void)
{
    kernel = load_kernel();
    capture_rounds(CU_STREAM_DEFAULT);
    pthread_t thread;
    pthread_create(&thread, NULL, keep_launching, new_stream(CU_STREAM_NON_BLOCKING));
    capture_rounds(CU_STREAM_NON_BLOCKING);
    done = true;
    pthread_join(thread, NULL);
    OK(cuCtxSynchronize());
}

/* An hour of work is captured, and never run. */
static void captured_only(void)
{
    kernel = load_kernel();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int index = 0; index < 3600; index++)
        OK(spin(kernel, 1000 * MS, stream));
    OK(cuStreamEndCapture(stream, &(CUgraph){0}));
}

static void *use_streams(void *shared_stream)
{
    OK(cuCtxSetCurrent(context));
    CUstream streams[24] = {NULL, CU_STREAM_PER_THREAD, shared_stream};
    for (int step = 0; step < 600; step++) {
        size_t index = below(step % 2 ? 3 : COUNT_OF(streams));
        if (index > 2 && !streams[index])
            streams[index] = new_stream((unsigned)below(2));
        OK(spin(kernel, below(20) ? 30 * US : 400 * US, streams[index]));
        if (!below(40))
            OK(cuStreamSynchronize(streams[index]));
        if (index > 2 && !below(10)) {
            OK(cuStreamDestroy(streams[index]));
            streams[index] = NULL;
        }
    }
    return NULL;
}

/* More streams than the meter has lanes, and contexts that end under it. */
static void crowd(void)
{
    kernel = load_kernel();
    pthread_t threads[6];
    CUstream shared = new_stream(CU_STREAM_NON_BLOCKING);
    for (size_t index = 0; index < COUNT_OF(threads); index++)
        pthread_create(&threads[index], NULL, use_streams, shared);
    for (int round = 0; round < 5; round++) {
        CUcontext other;
        OK(cuCtxCreate(&other, NULL, 0, 0));
        OK(spin(load_kernel(), MS, NULL));
        OK(cuCtxDestroy(other));
        usleep(10000);
    }
    for (size_t index = 0; index < COUNT_OF(threads); index++)
        pthread_join(threads[index], NULL);
    OK(cuCtxSynchronize());
}

/* Work that is never waited for, and is still on the card when a context ends. */
static void ending_contexts(void)
{
    kernel = load_kernel();
    for (int round = 0; round < 5; round++) {
        CUcontext other;
        OK(spin(kernel, 30 * MS, NULL));
        OK(cuCtxCreate(&other, NULL, 0, 0));
        OK(cuCtxDestroy(other));
    }
    OK(spin(kernel, 1600 * MS, NULL));
    OK(cuDevicePrimaryCtxReset(0));
}

static void other_launches(void)
{
    kernel = load_kernel();
    void *arguments[] = {&(uint64_t){40 * MS}};
    CUlaunchConfig shape = {1, 1, 1, 32, 1, 1, 0, NULL, NULL, 0};
    OK(cuLaunchKernelEx(&shape, kernel, arguments, NULL));
    OK(cuLaunchCooperativeKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, arguments));
    CUdeviceptr block;
    OK(cuMemAlloc(&block, 800 * MIB));
    for (int round = 0; round < 10; round++) {
        OK(cuMemsetD8(block, 0, 800 * MIB));
        OK(cuMemsetD32Async(block, 0, 200 * MIB, NULL));
    }
    OK(cuCtxSynchronize());
}

/* Says "ready" with a minute's kernel on the card, about which it never asks. */
static void long_kernel(void)
{
    OK(spin(load_kernel(), 60000ull * MS, NULL));
    puts("ready");
    getchar();
}

/* As a first exercise does, or torch.cuda._sleep. None is waited for. */
static void single_threads(void)
{
    kernel = load_kernel();
    puts("ready");
    for (;;) {
        void *arguments[] = {&(uint64_t){20 * MS}};
        OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    }
}

/* As a daemon does. Nothing may be written to the files that take the same numbers. */
static void closes_everything(void)
{
    puts("ready");
    getchar();
    FILE *files[16];
    for (int file = 3; file < 64; file++) {
        char path[32], target[32] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "socket:"))
            close(file);
    }
    for (size_t index = 0; index < COUNT_OF(files); index++)
        files[index] = tmpfile();
    getchar();
    for (size_t index = 0; index < COUNT_OF(files); index++)
        EXPECT(lseek(fileno(files[index]), 0, SEEK_END), ==, 0);
}

MAIN(SCENARIO(captures), SCENARIO(captured_only), SCENARIO(crowd), SCENARIO(other_launches),
     SCENARIO(ending_contexts), SCENARIO(long_kernel), SCENARIO(closes_everything),
     SCENARIO(single_threads))
