/* Graphs: their launches, and the memory of their allocation nodes.
 *
 * The driver backs that memory at upload or launch, so what a graph needs is worked out when it is
 * instantiated and claimed before either. Then the driver's own total replaces the claim.
 */
#include <pthread.h>
#include <stdlib.h>

#include "core/costs.h"
#include "core/map.h"
#include "cuda/memory.h"
#include "cuda/streams.h"

/* Only graphs that allocate have one. */
struct graph {
    struct entry entry;
    uint64_t bytes;
    bool frees_on_launch;
    uint64_t launched_in; /* The era of its last launch, or 0. */
};

struct range {
    uint64_t start, end;
};

struct ranges {
    struct range *items;
    size_t count;
};

atomic_bool graph_memory_used;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map graphs;
static uint64_t charged_bytes;
/* What threads have claimed and not yet settled. */
static _Atomic uint64_t claimed_bytes;
/* Launches under way that claimed nothing, since their memory was in place. */
static unsigned relaunches;
/* The graph whose memory is certainly still in place. */
static CUgraphExec backed;
/* Changes whenever a graph's allocations may have been freed by anything but its own launch. */
static _Atomic uint64_t era = 1;
static _Atomic uint64_t trims;
static _Atomic uint64_t step_bytes = USUAL_STEP_BYTES;

void graphs_note_free(void)
{
    if (peek(&graph_memory_used))
        era++;
}

static void add_range(struct ranges *ranges, CUgraphNode node)
{
    CUDA_MEM_ALLOC_NODE_PARAMS block;
    if (REAL(cuGraphMemAllocNodeGetParams, node, &block) ||
        is_on_host(block.poolProps.allocType, &block.poolProps.location))
        return;
    struct range *items = realloc(ranges->items, (ranges->count + 1) * sizeof *items);
    if (!items)
        return;
    uint64_t offset = block.dptr % GRANULE_BYTES, start = block.dptr - offset;
    items[ranges->count++] =
        (struct range){start, start + size_round(offset + block.bytesize, GRANULE_BYTES)};
    ranges->items = items;
}

static void collect(struct ranges *ranges, CUgraph graph)
{
    size_t count = 0;
    if (REAL(cuGraphGetNodes, graph, NULL, &count) || !count)
        return;
    CUgraphNode *nodes = calloc(count, sizeof *nodes);
    if (!nodes || REAL(cuGraphGetNodes, graph, nodes, &count))
        count = 0;
    for (size_t index = 0; index < count; index++) {
        CUgraphNodeType type;
        CUgraph child;
        if (REAL(cuGraphNodeGetType, nodes[index], &type))
            continue;
        if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
            add_range(ranges, nodes[index]);
        else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
                 !REAL(cuGraphChildGraphNodeGetGraph, nodes[index], &child))
            collect(ranges, child);
    }
    free(nodes);
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Blocks that are never alive together share addresses, so the union is what must be backed. */
static uint64_t needed_bytes(CUgraph graph)
{
    struct ranges ranges = {0};
    collect(&ranges, graph);
    if (ranges.count)
        qsort(ranges.items, ranges.count, sizeof *ranges.items, by_start);
    uint64_t bytes = 0, reached = 0;
    for (size_t index = 0; index < ranges.count; index++) {
        struct range range = ranges.items[index];
        if (range.end <= reached)
            continue;
        bytes += range.end - (range.start > reached ? range.start : reached);
        reached = range.end;
    }
    free(ranges.items);
    return bytes;
}

/* Books what the driver has let go of, and returns what it has added. */
static uint64_t reread(uint64_t expected_growth)
{
    cuuint64_t before = charged_bytes, now;
    if (REAL(cuDeviceGetGraphMemAttribute, own_device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
             &now))
        now = before + expected_growth;
    if (now >= before) {
        charged_bytes = now;
        return now - before;
    }
    /* A relaunch may be about to take it again. */
    if (!relaunches) {
        charged_bytes = now;
        books_refund(before - now);
    }
    backed = NULL;
    era++;
    return 0;
}

/* Growth is left for the thread that caused it, which holds a claim for it. */
static void book_releases(void)
{
    uint64_t growth = reread(0);
    charged_bytes -= growth;
}

void graphs_refresh(void)
{
    pthread_mutex_lock(&lock);
    book_releases();
    pthread_mutex_unlock(&lock);
}

static CUresult trim(CUdevice device)
{
    pthread_mutex_lock(&lock);
    CUresult result = REAL(cuDeviceGraphMemTrim, device);
    trims++;
    book_releases();
    pthread_mutex_unlock(&lock);
    return result;
}

void graphs_trim(void)
{
    if (peek(&graph_memory_used))
        trim(own_device);
}

CUresult cuDeviceGraphMemTrim(CUdevice device)
{
    ENTER(cuDeviceGraphMemTrim);
    return trim(device);
}

/* A claim for a graph's memory, and the count of trims before the driver was asked for it. */
struct backing {
    struct claim claim;
    uint64_t trims;
};

static bool claim_bytes(struct backing *backing, uint64_t bytes, CUstream stream)
{
    struct claim *claim = &backing->claim;
    uint64_t steps = size_round(bytes, peek(&step_bytes));
    if (!books_claim(claim, steps) && !memory_claim_harder(claim, steps, bytes, stream))
        return false;
    claimed_bytes += steps;
    backing->trims = trims;
    return true;
}

static CUresult settle(struct backing *backing, CUresult result, CUgraphExec executable,
                       bool launched)
{
    struct claim *claim = &backing->claim;
    pthread_mutex_lock(&lock);
    relaunches -= !claim->bytes;
    uint64_t growth = reread(result ? 0 : claim->bytes);
    learn_step(&step_bytes, growth);
    /* Growth beyond this claim is left for the threads that still hold claims for it. */
    uint64_t others = claimed_bytes -= claim->bytes;
    uint64_t beyond = growth > claim->bytes ? growth - claim->bytes : 0;
    uint64_t left = beyond < others ? beyond : others;
    charged_bytes -= left;
    books_settle(claim, growth - left);
    struct graph *graph = result ? NULL : map_find(&graphs, (uintptr_t)executable);
    if (graph) {
        backed = backing->trims == trims ? executable : NULL;
        graph->launched_in = launched ? era : graph->launched_in;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static uint64_t work_key(CUgraphExec executable) { return hash_mix(1, (uintptr_t)executable); }

static void remember(CUgraphExec executable, uint64_t bytes, uint64_t flags)
{
    pthread_mutex_lock(&lock);
    struct graph *graph = map_find(&graphs, (uintptr_t)executable);
    if (!graph && bytes && (graph = calloc(1, sizeof *graph))) {
        graph->frees_on_launch = flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        map_add(&graphs, &graph->entry, (uintptr_t)executable);
        graph_memory_used = true;
    }
    if (graph && bytes) {
        graph->launched_in = bytes <= graph->bytes ? graph->launched_in : 0;
        graph->bytes = bytes;
    } else if (graph) {
        map_remove(&graphs, &graph->entry);
        free(graph);
    }
    if (backed == executable)
        backed = NULL;
    pthread_mutex_unlock(&lock);
}

static CUresult instantiated(CUresult result, const CUgraphExec *executable, CUgraph graph,
                             uint64_t flags)
{
    if (result == CUDA_SUCCESS) {
        remember(*executable, needed_bytes(graph), flags);
        costs_forget(work_key(*executable));
    }
    return result;
}

#define INSTANTIATE_HOOK(name)                                                                     \
    CUresult name(CUgraphExec *executable, CUgraph graph, CUgraphNode *culprit, char *log,         \
                  size_t log_size)                                                                 \
    {                                                                                              \
        ENTER(name);                                                                               \
        return instantiated(real.name(executable, graph, culprit, log, log_size), executable,      \
                            graph, 0);                                                             \
    }

INSTANTIATE_HOOK(cuGraphInstantiate)
INSTANTIATE_HOOK(cuGraphInstantiate_v2)

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    ENTER(cuGraphInstantiateWithFlags);
    CUresult result = real.cuGraphInstantiateWithFlags(executable, graph, flags);
    return instantiated(result, executable, graph, flags);
}

static CUresult instantiate_with(__typeof__(cuGraphInstantiateWithParams) *call,
                                 CUgraphExec *executable, CUgraph graph,
                                 CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    uint64_t flags = parameters ? parameters->flags : 0;
    uint64_t bytes = flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD ? needed_bytes(graph) : 0;
    struct backing backing;
    if (bytes && !claim_bytes(&backing, bytes, NULL))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = instantiated(call(executable, graph, parameters), executable, graph, flags);
    return bytes ? settle(&backing, result, result ? NULL : *executable, false) : result;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphNode *culprit,
                           CUgraphExecUpdateResult *outcome)
{
    ENTER(cuGraphExecUpdate);
    CUresult result = real.cuGraphExecUpdate(executable, graph, culprit, outcome);
    if (result == CUDA_SUCCESS && peek(&graph_memory_used))
        remember(executable, needed_bytes(graph), 0);
    return result;
}

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph,
                              CUgraphExecUpdateResultInfo *outcome)
{
    ENTER(cuGraphExecUpdate_v2);
    CUresult result = real.cuGraphExecUpdate_v2(executable, graph, outcome);
    if (result == CUDA_SUCCESS && peek(&graph_memory_used))
        remember(executable, needed_bytes(graph), 0);
    return result;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    ENTER(cuGraphExecDestroy);
    remember(executable, 0, 0);
    CUresult result = real.cuGraphExecDestroy(executable);
    memory_refresh();
    return result;
}

/* False if the call allocates nothing. Otherwise a claim for `bytes` must be settled. */
static bool may_grow_by(CUgraphExec executable, CUstream stream, uint64_t *bytes)
{
    if (likely(!peek(&graph_memory_used)) || stream_is_capturing(stream))
        return false;
    pthread_mutex_lock(&lock);
    struct graph *graph = map_find(&graphs, (uintptr_t)executable);
    if (graph) {
        bool in_place =
            backed == executable || (graph->frees_on_launch && graph->launched_in == era);
        *bytes = in_place ? 0 : graph->bytes;
        relaunches += in_place;
    }
    pthread_mutex_unlock(&lock);
    return graph != NULL;
}

static CUresult submit(__typeof__(cuGraphLaunch) *call, CUgraphExec executable, CUstream stream,
                       CUstream default_stream, bool launch)
{
    CUstream named_stream = stream ? stream : default_stream;
    uint64_t bytes = 0;
    bool allocates = may_grow_by(executable, named_stream, &bytes);
    struct backing backing;
    if (allocates && !claim_bytes(&backing, bytes, named_stream))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct lane *lane = launch ? work_begin(named_stream, work_key(executable)) : NULL;
    CUresult result = work_end(lane, call(executable, stream));
    return allocates ? settle(&backing, result, executable, launch) : result;
}

#define STREAM_HOOKS(suffix, default_stream)                                                       \
    CUresult cuGraphInstantiateWithParams##suffix(CUgraphExec *executable, CUgraph graph,          \
                                                  CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)       \
    {                                                                                              \
        ENTER(cuGraphInstantiateWithParams##suffix);                                               \
        return instantiate_with(real.cuGraphInstantiateWithParams##suffix, executable, graph,      \
                                parameters);                                                       \
    }                                                                                              \
    CUresult cuGraphUpload##suffix(CUgraphExec executable, CUstream stream)                        \
    {                                                                                              \
        ENTER(cuGraphUpload##suffix);                                                              \
        return submit(real.cuGraphUpload##suffix, executable, stream, default_stream, false);      \
    }                                                                                              \
    CUresult cuGraphLaunch##suffix(CUgraphExec executable, CUstream stream)                        \
    {                                                                                              \
        ENTER(cuGraphLaunch##suffix);                                                              \
        return submit(real.cuGraphLaunch##suffix, executable, stream, default_stream, true);       \
    }

STREAM_HOOKS(, CU_STREAM_LEGACY)
STREAM_HOOKS(_ptsz, CU_STREAM_PER_THREAD)
