/* Rounds of kernels, until it has done `rounds` or its input ends.
 *
 *   kernel_ns, kernels, blocks   each kernel's length and grid, and how many make a round
 *   streams, per_thread, graph   spread over so many streams; on this thread's own; as one graph
 *   by_stream                    give one stream all its kernels before the next gets any
 *   threads                      so many threads do all of this, each on its own stream
 *   delayed                      queue each round behind a kernel that waits for the host, as XLA's
 *                                autotuner does
 *   sync, gap_ns                 whether a round ends with a wait, and a pause after it
 *   then_ns, after_ns            the kernel's length changes to this, after this long
 *   packed                       pass the length in a buffer, where the library does not look
 *   timed                        print each round's nanoseconds
 */
#include <poll.h>
#include <pthread.h>

#include "client.h"

enum { MOST_STREAMS = 256, NON_BLOCKING = 1, PER_THREAD = 2, LOOK_EVERY_NS = 50000000 };

static void *streams[MOST_STREAMS];
static uint64_t stream_count, kernels, blocks, by_stream;
static void *graph, *wait_kernel;
static volatile uint32_t *wait_flag;

/* Spins until the host writes the value, or for 100 ms. */
static const char WAIT_PTX[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry fracspawner_wait(.param .u64 flag, .param .u32 value) {\n"
    "  .reg .pred %p; .reg .u32 %wanted, %seen; .reg .u64 %flag, %until, %now;\n"
    "  ld.param.u64 %flag, [flag]; ld.param.u32 %wanted, [value];\n"
    "  mov.u64 %until, %globaltimer; add.u64 %until, %until, 100000000;\n"
    "LOOP:\n"
    "  ld.volatile.u32 %seen, [%flag]; mov.u64 %now, %globaltimer;\n"
    "  setp.ne.u32 %p, %seen, %wanted; setp.lt.and.u64 %p, %now, %until, %p;\n"
    "  @%p bra LOOP;\n"
    "  ret;\n}\n";

static void load_wait_kernel(void)
{
    void *module;
    CALL(cuModuleLoadData, OUT(module), WAIT_PTX);
    CALL(cuModuleGetFunction, OUT(wait_kernel), module, "fracspawner_wait");
    CALL(cuMemAllocHost_v2, OUT(wait_flag), sizeof *wait_flag);
}

static void launch_round(uint64_t kernel_ns)
{
    uint32_t released = 1;
    if (wait_kernel) {
        *wait_flag = 0;
        CHECK(launch_kernel(wait_kernel, 1, 1, 1, 1, 1, 1, 0, streams[0],
                            (void *[]){&wait_flag, &released}, NULL));
    }
    for (uint64_t index = 0; index < kernels; index++) {
        uint64_t turn = by_stream ? index * stream_count / kernels : index;
        launch(kernel_ns, (unsigned)blocks, streams[stream_count ? turn % stream_count : 0]);
    }
    if (wait_kernel)
        *wait_flag = released;
}

static void *capture_round(uint64_t kernel_ns)
{
    void *captured, *executable;
    CALL(cuStreamBeginCapture_v2, (uintptr_t)streams[0], 0);
    launch_round(kernel_ns);
    CALL(cuStreamEndCapture, (uintptr_t)streams[0], &captured);
    CALL(cuGraphInstantiateWithFlags, OUT(executable), captured, 0ull);
    return executable;
}

static int input_ended(uint64_t now)
{
    static _Thread_local uint64_t looked_at;
    if (now < looked_at + LOOK_EVERY_NS)
        return 0;
    looked_at = now;
    return poll(&(struct pollfd){.events = POLLIN}, 1, 0) > 0;
}

static void *run_rounds(void *unused)
{
    CALL(cuCtxSetCurrent, (uintptr_t)context);
    uint64_t kernel_ns = option("kernel_ns", 1000000), then_ns = option("then_ns", kernel_ns);
    uint64_t gap_ns = option("gap_ns", 0), sync = option("sync", 1), timed = option("timed", 0);
    uint64_t threaded = option("threads", 0), change_at = now_ns() + option("after_ns", 0);
    int (*launch_graph)(void *, void *) = find("cuGraphLaunch");
    int (*synchronize_stream)(void *) = find("cuStreamSynchronize");
    for (uint64_t left = option("rounds", UINT64_MAX); left; left--) {
        uint64_t began = now_ns();
        if (input_ended(began))
            exit(0);
        if (graph)
            CHECK(launch_graph(graph, streams[0]));
        else
            launch_round(began < change_at ? kernel_ns : then_ns);
        if (sync)
            CHECK(threaded ? synchronize_stream(streams[0]) : synchronize());
        if (timed)
            printf("%llu\n", (unsigned long long)(now_ns() - began));
        if (gap_ns)
            nanosleep(&(struct timespec){(time_t)(gap_ns / 1000000000), gap_ns % 1000000000}, NULL);
    }
    CHECK(synchronize());
    return unused;
}

int main(int count, char **arguments)
{
    check("the arguments", count < 2);
    start(arguments);
    kernels = option("kernels", 1);
    blocks = option("blocks", 1);
    by_stream = option("by_stream", 0);
    stream_count = option("graph", 0) ? 1 : option("streams", 0);
    uint64_t thread_count = option("threads", 1);
    check("streams", stream_count > MOST_STREAMS || thread_count > MOST_STREAMS);
    for (uint64_t index = 0; index < stream_count; index++)
        CALL(cuStreamCreate, OUT(streams[index]), NON_BLOCKING);
    if (option("per_thread", 0) || option("threads", 0))
        streams[0] = (void *)PER_THREAD;
    if (option("graph", 0))
        graph = capture_round(option("kernel_ns", 1000000));
    if (option("delayed", 0))
        load_wait_kernel();

    await_start();
    pthread_t threads[MOST_STREAMS];
    for (uint64_t index = 1; index < thread_count; index++)
        CHECK(pthread_create(&threads[index], NULL, run_rounds, NULL));
    run_rounds(NULL);
    for (uint64_t index = 1; index < thread_count; index++)
        CHECK(pthread_join(threads[index], NULL));
}
