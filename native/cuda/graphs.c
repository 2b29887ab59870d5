/* Graphs: their launches, and the memory of their allocation nodes.
 *
 * The driver backs that memory at upload or launch, so what a graph needs is worked out when it is
 * instantiated and claimed before either. Then the driver's own total replaces the claim.
 */
#include <pthread.h>
#include <stdlib.h>

#include "core/costs.h"
#include "core/map.h"
#include "cuda/code.h"
#include "cuda/graph_needs.h"
#include "cuda/memory.h"
#include "cuda/streams.h"

/* Only graphs that allocate have one. */
struct graph {
    struct entry entry;
    uint64_t bytes;
    bool frees_on_launch;
    uint64_t launched_in; /* The era of its last launch, or 0. */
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

/* An executable graph that is being made or updated. Its kernels' stacks are claimed first. */
struct making {
    struct graph_needs needs;
    struct stack_growth stack;
};

static bool begin_making(struct making *making, CUgraph graph)
{
    making->needs = graph_needs(graph);
    return context_claim_stack(&making->stack, making->needs.frame_bytes);
}

static CUresult finish_making(const struct making *making, CUresult result,
                              const CUgraphExec *executable, uint64_t flags)
{
    if (result == CUDA_SUCCESS)
        remember(*executable, making->needs.allocated_bytes, flags);
    else
        context_return_stack(making->stack);
    return result;
}

static CUresult finish_instantiating(const struct making *making, CUresult result,
                                     const CUgraphExec *executable, uint64_t flags)
{
    if (result == CUDA_SUCCESS)
        costs_forget(work_key(*executable));
    return finish_making(making, result, executable, flags);
}

#define INSTANTIATE_HOOK(name, parameters, passed, flags)                                          \
    static CUresult load_##name parameters                                                         \
    {                                                                                              \
        LOAD_IF_IT_FITS(real.name passed, REAL(cuGraphExecDestroy, *executable));                  \
    }                                                                                              \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ENTER(name);                                                                               \
        struct making making;                                                                      \
        if (!begin_making(&making, graph))                                                         \
            return CUDA_ERROR_OUT_OF_MEMORY;                                                       \
        return finish_instantiating(&making, load_##name passed, executable, flags);               \
    }

#define WITH_LOG                                                                                   \
    (CUgraphExec * executable, CUgraph graph, CUgraphNode * culprit, char *log, size_t size)
INSTANTIATE_HOOK(cuGraphInstantiate, WITH_LOG, (executable, graph, culprit, log, size), 0)
INSTANTIATE_HOOK(cuGraphInstantiate_v2, WITH_LOG, (executable, graph, culprit, log, size), 0)
INSTANTIATE_HOOK(cuGraphInstantiateWithFlags,
                 (CUgraphExec * executable, CUgraph graph, unsigned long long flags),
                 (executable, graph, flags), flags)

static CUresult load_with(__typeof__(cuGraphInstantiateWithParams) *call, CUgraphExec *executable,
                          CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    LOAD_IF_IT_FITS(call(executable, graph, parameters), REAL(cuGraphExecDestroy, *executable));
}

static CUresult instantiate_with(__typeof__(cuGraphInstantiateWithParams) *call,
                                 CUgraphExec *executable, CUgraph graph,
                                 CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    uint64_t flags = parameters ? parameters->flags : 0;
    struct making making;
    if (!begin_making(&making, graph))
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t bytes = flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD ? making.needs.allocated_bytes : 0;
    if (!bytes)
        return finish_instantiating(&making, load_with(call, executable, graph, parameters),
                                    executable, flags);
    /* The upload takes memory too, so here the card cannot show what the graph itself takes. */
    struct backing backing;
    if (!claim_bytes(&backing, bytes, NULL))
        return finish_making(&making, CUDA_ERROR_OUT_OF_MEMORY, executable, flags);
    CUresult result =
        finish_instantiating(&making, call(executable, graph, parameters), executable, flags);
    return settle(&backing, result, result ? NULL : *executable, false);
}

#define UPDATE(name, ...)                                                                          \
    ENTER(name);                                                                                   \
    struct making making;                                                                          \
    if (!begin_making(&making, graph))                                                             \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    return finish_making(&making, real.name(executable, graph, __VA_ARGS__), &executable, 0)

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphNode *culprit,
                           CUgraphExecUpdateResult *outcome)
{
    UPDATE(cuGraphExecUpdate, culprit, outcome);
}

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph,
                              CUgraphExecUpdateResultInfo *outcome)
{
    UPDATE(cuGraphExecUpdate_v2, outcome);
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
