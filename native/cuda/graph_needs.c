#include "cuda/graph_needs.h"

#include <stdlib.h>

#include "core/blocks.h"
#include "cuda/layouts.h"
#include "cuda/memory.h"

struct range {
    uint64_t start, end;
};

struct ranges {
    struct range *items;
    size_t count;
};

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

static void add_frame(uint64_t *frame_bytes, CUgraphNode node)
{
    CUDA_KERNEL_NODE_PARAMS_v1 kernel;
    if (REAL(cuGraphKernelNodeGetParams, node, &kernel))
        return;
    uint64_t bytes = kernel_frame_bytes(kernel.func);
    *frame_bytes = bytes > *frame_bytes ? bytes : *frame_bytes;
}

static void collect(struct ranges *ranges, uint64_t *frame_bytes, CUgraph graph)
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
        else if (type == CU_GRAPH_NODE_TYPE_KERNEL)
            add_frame(frame_bytes, nodes[index]);
        else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
                 !REAL(cuGraphChildGraphNodeGetGraph, nodes[index], &child))
            collect(ranges, frame_bytes, child);
    }
    free(nodes);
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Blocks that are never alive together share addresses, so the union is what must be backed. */
struct graph_needs graph_needs(CUgraph graph)
{
    struct ranges ranges = {0};
    uint64_t frame_bytes = 0;
    collect(&ranges, &frame_bytes, graph);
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
    return (struct graph_needs){bytes, frame_bytes};
}
