/* Graphs: their launches, and the memory of their allocation nodes.
 *
 * The driver backs that memory at upload or launch, so what a graph needs is worked out when it is
 * instantiated and claimed before either. Then the driver's own total replaces the claim.
 */
#include "cuda/graphs.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/costs.h"
#include "core/map.h"
#include "cuda/code.h"
#include "cuda/contexts.h"
#include "cuda/graph_needs.h"
#include "cuda/memory.h"
#include "cuda/streams.h"

/* Only graphs that allocate have one. */
struct graph {
    struct entry entry;
    uint64_t bytes;
    bool frees_on_launch;
    uint64_t launched_at_count; /* `free_count` at its last launch, or 0. */
};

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
static _Atomic uint64_t free_count = 1;
static _Atomic uint64_t trims;
static _Atomic uint64_t step_bytes = USUAL_STEP_BYTES;

void graphs_note_free(void)
{
    if (peek(&caches[GRAPH_CACHE]))
        free_count++;
}

/* Refunds what the driver has released, and returns what it has added. */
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
        vram_refund(before - now);
    }
    backed = NULL;
    free_count++;
    return 0;
}

/* Growth is left for the thread that caused it, which holds a claim for it. */
static void refund_releases(void)
{
    uint64_t growth = reread(0);
    charged_bytes -= growth;
}

static void graphs_refresh(void)
{
    pthread_mutex_lock(&lock);
    refund_releases();
    pthread_mutex_unlock(&lock);
}

static CUresult trim(CUdevice device)
{
    pthread_mutex_lock(&lock);
    CUresult result = REAL(cuDeviceGraphMemTrim, device);
    trims++;
    refund_releases();
    pthread_mutex_unlock(&lock);
    return result;
}

static void graphs_trim(void) { trim(own_device); }
static const struct cache cache = {graphs_refresh, graphs_trim};

DEFINE_HOOK(cuDeviceGraphMemTrim, (CUdevice device), trim(device))

/* A claim for a graph's memory, and the count of trims before the driver was asked for it. */
struct backing {
    struct claim claim;
    uint64_t trims;
};

static bool claim_bytes(struct backing *backing, uint64_t bytes, CUstream stream)
{
    struct claim *claim = &backing->claim;
    uint64_t steps = size_round(bytes, peek(&step_bytes));
    if (!vram_claim(claim, steps) && !memory_claim_harder(claim, steps, bytes, stream))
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
    uint64_t beyond = size_beyond(growth, claim->bytes);
    uint64_t left = beyond < others ? beyond : others;
    charged_bytes -= left;
    vram_settle(claim, growth - left);
    struct graph *graph = result ? NULL : map_find(&graphs, (uintptr_t)executable);
    if (graph) {
        backed = backing->trims == trims ? executable : NULL;
        graph->launched_at_count = launched ? free_count : graph->launched_at_count;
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
        caches[GRAPH_CACHE] = &cache;
    }
    if (graph && bytes) {
        graph->launched_at_count = bytes <= graph->bytes ? graph->launched_at_count : 0;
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
struct build {
    struct graph_needs needs;
    struct stack_growth stack;
};

static bool begin_build(struct build *build, CUgraph graph)
{
    build->needs = graph_needs(graph);
    return context_claim_stack(&build->stack, build->needs.frame_bytes);
}

static CUresult finish_build(const struct build *build, CUresult result,
                              const CUgraphExec *executable, uint64_t flags)
{
    if (result == CUDA_SUCCESS)
        remember(*executable, build->needs.allocated_bytes, flags);
    else
        context_return_stack(build->stack);
    return result;
}

static CUresult finish_instantiating(const struct build *build, CUresult result,
                                     const CUgraphExec *executable, uint64_t flags)
{
    if (result == CUDA_SUCCESS)
        costs_forget(work_key(*executable));
    return finish_build(build, result, executable, flags);
}

#define INSTANTIATE_HOOK(name, parameters, passed, flags)                                          \
    static CUresult load_##name parameters                                                         \
    {                                                                                              \
        LOAD_IF_IT_FITS(real.name passed, REAL(cuGraphExecDestroy, *executable));                  \
    }                                                                                              \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ENTER(name);                                                                               \
        struct build build;                                                                        \
        if (!begin_build(&build, graph))                                                           \
            return CUDA_ERROR_OUT_OF_MEMORY;                                                       \
        return finish_instantiating(&build, load_##name passed, executable, flags);                \
    }

#define WITH_LOG                                                                                   \
    (CUgraphExec * executable, CUgraph graph, CUgraphNode * failed_node, char *log, size_t size)
INSTANTIATE_HOOK(cuGraphInstantiate, WITH_LOG, (executable, graph, failed_node, log, size), 0)
INSTANTIATE_HOOK(cuGraphInstantiate_v2, WITH_LOG, (executable, graph, failed_node, log, size), 0)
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
    struct build build;
    if (!begin_build(&build, graph))
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t bytes = flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD ? build.needs.allocated_bytes : 0;
    if (!bytes)
        return finish_instantiating(&build, load_with(call, executable, graph, parameters),
                                    executable, flags);
    /* The upload takes memory too, so here the card cannot show what the graph itself takes. */
    struct backing backing;
    if (!claim_bytes(&backing, bytes, NULL))
        return finish_build(&build, CUDA_ERROR_OUT_OF_MEMORY, executable, flags);
    CUresult result =
        finish_instantiating(&build, call(executable, graph, parameters), executable, flags);
    return settle(&backing, result, result ? NULL : *executable, false);
}

#define UPDATE_HOOK(name, passed, ...)                                                             \
    CUresult name(CUgraphExec executable, CUgraph graph, __VA_ARGS__)                              \
    {                                                                                              \
        ENTER(name);                                                                               \
        struct build build;                                                                        \
        if (!begin_build(&build, graph))                                                           \
            return CUDA_ERROR_OUT_OF_MEMORY;                                                       \
        return finish_build(&build, real.name passed, &executable, 0);                             \
    }

UPDATE_HOOK(cuGraphExecUpdate, (executable, graph, failed_node, outcome), CUgraphNode *failed_node,
            CUgraphExecUpdateResult *outcome)
UPDATE_HOOK(cuGraphExecUpdate_v2, (executable, graph, outcome),
            CUgraphExecUpdateResultInfo *outcome)

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    ENTER_OR_POSTPONE(cuGraphExecDestroy, executable, 0);
    remember(executable, 0, 0);
    CUresult result = real.cuGraphExecDestroy(executable);
    memory_refresh();
    return result;
}

/* False if the call allocates nothing. Otherwise a claim for `bytes` must be settled. */
static bool may_grow_by(CUgraphExec executable, CUstream stream, uint64_t *bytes)
{
    if (likely(!peek(&caches[GRAPH_CACHE])) || stream_is_capturing(stream))
        return false;
    pthread_mutex_lock(&lock);
    struct graph *graph = map_find(&graphs, (uintptr_t)executable);
    if (graph) {
        bool in_place = backed == executable ||
                        (graph->frees_on_launch && graph->launched_at_count == free_count);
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
    DEFINE_HOOK(cuGraphInstantiateWithParams##suffix,                                              \
                (CUgraphExec * out, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *how),            \
                instantiate_with(real.cuGraphInstantiateWithParams##suffix, out, graph, how))      \
    DEFINE_HOOK(cuGraphUpload##suffix, (CUgraphExec executable, CUstream stream),                  \
                submit(real.cuGraphUpload##suffix, executable, stream, default_stream, false))     \
    DEFINE_HOOK(cuGraphLaunch##suffix, (CUgraphExec executable, CUstream stream),                  \
                submit(real.cuGraphLaunch##suffix, executable, stream, default_stream, true))

STREAM_HOOKS(, CU_STREAM_LEGACY)
STREAM_HOOKS(_ptsz, CU_STREAM_PER_THREAD)
