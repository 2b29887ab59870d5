/* Rounds of kernels, until it has done `rounds` or its input ends.
 *
 *   kernel_ns, kernels, blocks   each kernel's length and grid, and how many make a round
 *   streams, per_thread, graph   spread over so many streams; on this thread's own; as one graph
 *   sync, gap_ns                 whether a round ends with a wait, and a pause after it
 *   then_ns, after_ns            the kernel's length changes to this, after this long
 *   packed                       pass the length in a buffer, where the library does not look
 *   timed                        print each round's nanoseconds
 */
#include <poll.h>

#include "client.h"

enum { MOST_STREAMS = 256, NON_BLOCKING = 1, PER_THREAD = 2, LOOK_EVERY_NS = 50000000 };

static void *streams[MOST_STREAMS];
static uint64_t stream_count, kernels, blocks;

static void launch_round(uint64_t kernel_ns)
{
    for (uint64_t index = 0; index < kernels; index++)
        launch(kernel_ns, (unsigned)blocks, streams[stream_count ? index % stream_count : 0]);
}

static void *capture_round(uint64_t kernel_ns)
{
    void *graph, *executable;
    CALL(cuStreamBeginCapture_v2, (uintptr_t)streams[0], 0);
    launch_round(kernel_ns);
    CALL(cuStreamEndCapture, (uintptr_t)streams[0], &graph);
    CALL(cuGraphInstantiateWithFlags, OUT(executable), graph, 0ull);
    return executable;
}

static int input_ended(uint64_t now)
{
    static uint64_t looked_at;
    if (now < looked_at + LOOK_EVERY_NS)
        return 0;
    looked_at = now;
    return poll(&(struct pollfd){.events = POLLIN}, 1, 0) > 0;
}

int main(int count, char **arguments)
{
    check("the arguments", count < 2);
    start(arguments);
    kernels = option("kernels", 1);
    blocks = option("blocks", 1);
    stream_count = option("graph", 0) ? 1 : option("streams", 0);
    check("streams", stream_count > MOST_STREAMS);
    for (uint64_t index = 0; index < stream_count; index++)
        CALL(cuStreamCreate, OUT(streams[index]), NON_BLOCKING);
    if (option("per_thread", 0))
        streams[0] = (void *)PER_THREAD;
    uint64_t kernel_ns = option("kernel_ns", 1000000), then_ns = option("then_ns", kernel_ns);
    uint64_t gap_ns = option("gap_ns", 0), sync = option("sync", 1), timed = option("timed", 0);
    void *graph = option("graph", 0) ? capture_round(kernel_ns) : NULL;
    int (*launch_graph)(void *, void *) = find("cuGraphLaunch");

    await_start();
    uint64_t change_at = now_ns() + option("after_ns", 0);
    for (uint64_t left = option("rounds", UINT64_MAX); left; left--) {
        uint64_t began = now_ns();
        if (input_ended(began))
            return 0;
        if (graph)
            CHECK(launch_graph(graph, streams[0]));
        else
            launch_round(began < change_at ? kernel_ns : then_ns);
        if (sync)
            CHECK(synchronize());
        if (timed)
            printf("%llu\n", (unsigned long long)(now_ns() - began));
        if (gap_ns)
            nanosleep(&(struct timespec){(time_t)(gap_ns / 1000000000), gap_ns % 1000000000}, NULL);
    }
    CHECK(synchronize());
}
