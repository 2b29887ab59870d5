/* Graphs. Nodes run in the order added. A graph's allocations get their addresses when they are
 * added, but take memory only at upload or launch, and the card keeps it until it is trimmed.
 */
#include "driver.h"

enum { FREE_ON_LAUNCH = 1, UPLOAD = 2 };
/* What an executable graph takes on the card, in whole granules. It is assumed, not measured. */
enum { BYTES_PER_NODE = 4096 };

struct kernel_node {
    struct function *function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
};

struct allocation_node {
    struct pool_properties properties;
    const void *access;
    size_t access_count, bytes;
    address pointer;
};

struct any_node {
    int type, reserved[3];
    union {
        struct kernel_node kernel;
        struct allocation_node allocation;
        address freed;
    };
};

struct instantiation {
    uint64_t flags;
    struct stream *upload_stream;
    void *failed_node;
    int outcome;
};

/* Makes sure that the card has set aside the most that the graph holds at once. */
static result upload(struct graph *graph, struct device *device) {
    int64_t held_bytes = 0, peak_bytes = 0;
    for (size_t index = 0; index < graph->node_count; index++) {
        struct block *block = block_find(graph->nodes[index]->pointer);
        if (graph->nodes[index]->type == FREE_NODE)
            held_bytes -= (int64_t)block->bytes;
        else if (!block->backed)
            held_bytes += (int64_t)block->bytes;
        peak_bytes = MAX(peak_bytes, held_bytes);
    }
    TRY(reserve_grow(&device->graph_memory, device, (uint64_t)peak_bytes));
    device->graph_memory.used_bytes -= (uint64_t)peak_bytes;
    return SUCCESS;
}

static result run_memory_nodes(struct graph *graph, struct device *device) {
    for (size_t index = 0; index < graph->node_count; index++) {
        struct node *node = graph->nodes[index];
        REQUIRE(node->type == FREE_NODE || graph->frees_on_launch ||
                    !block_find(node->pointer)->backed,
                INVALID_VALUE);
    }
    TRY(upload(graph, device));
    for (size_t index = 0; index < graph->node_count; index++) {
        struct block *block = block_find(graph->nodes[index]->pointer);
        if (graph->nodes[index]->type == FREE_NODE) {
            TRY(memory_free(block));
        } else if (!block->backed) {
            TRY(reserve_grow(&block->device->graph_memory, block->device, block->bytes));
            block->backed = true;
        }
    }
    return SUCCESS;
}

API(cuGraphCreate, 10000, , struct graph **out, unsigned flags) {
    ENTER();
    REQUIRE(!flags, INVALID_VALUE);
    return ANSWER(out, object_new(GRAPH, sizeof **out, NULL));
}

API(cuGraphDestroy, 10000, , struct graph *graph) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && !graph->origin, INVALID_VALUE);
    graph_destroy(graph);
    return SUCCESS;
}

API(cuGraphAddNode, 12020, , struct node **out, struct graph *graph, UNUSED const void *after,
    UNUSED size_t count, struct any_node *node) {
    ENTER();
    REQUIRE(out && node && IS(graph, GRAPH), INVALID_VALUE);
    struct device *device;
    struct task task;
    switch (node->type) {
    case ALLOCATION_NODE:
        TRY(device_at(node->allocation.properties.location, &device));
        TRY(graph_allocate(graph, device, node->allocation.bytes, &node->allocation.pointer));
        break;
    case FREE_NODE: TRY(graph_free(graph, node->freed)); break;
    case KERNEL_NODE:
        TRY(kernel_task(node->kernel.function, node->kernel.parameters, node->kernel.extra, &task));
        graph_run(graph, node->kernel.function, task.length_ns);
        break;
    case EMPTY_NODE: graph_add_node(graph, EMPTY_NODE, 0); break;
    default: return NOT_SUPPORTED;
    }
    *out = graph->nodes[graph->node_count - 1];
    return SUCCESS;
}

API(cuGraphAddNode, 12030, _v2, struct node **out, struct graph *graph, const void *after,
    UNUSED const void *edges, size_t count, struct any_node *node) {
    return cuGraphAddNode(out, graph, after, count, node);
}

API(cuGraphAddNode, 13040, _v3, struct node **out, struct graph *graph, const void *after,
    UNUSED const void *edges, size_t count, struct any_node *node) {
    return cuGraphAddNode(out, graph, after, count, node);
}

API(cuGraphAddKernelNode, 10000, , struct node **out, struct graph *graph, const void *after,
    size_t count, const struct kernel_node *kernel) {
    REQUIRE(kernel, INVALID_VALUE);
    struct any_node node = {.type = KERNEL_NODE, .kernel = *kernel};
    return cuGraphAddNode(out, graph, after, count, &node);
}

API(cuGraphAddKernelNode, 12000, _v2, struct node **out, struct graph *graph, const void *after,
    size_t count, const struct kernel_node *kernel) {
    return cuGraphAddKernelNode(out, graph, after, count, kernel);
}

API(cuGraphAddEmptyNode, 10000, , struct node **out, struct graph *graph, const void *after,
    size_t count) {
    return cuGraphAddNode(out, graph, after, count, &(struct any_node){.type = EMPTY_NODE});
}

API(cuGraphAddMemAllocNode, 11040, , struct node **out, struct graph *graph, const void *after,
    size_t count, struct allocation_node *allocation) {
    REQUIRE(allocation, INVALID_VALUE);
    struct any_node node = {.type = ALLOCATION_NODE, .allocation = *allocation};
    TRY(cuGraphAddNode(out, graph, after, count, &node));
    allocation->pointer = node.allocation.pointer;
    return SUCCESS;
}

API(cuGraphAddMemFreeNode, 11040, , struct node **out, struct graph *graph, const void *after,
    size_t count, address pointer) {
    struct any_node node = {.type = FREE_NODE, .freed = pointer};
    return cuGraphAddNode(out, graph, after, count, &node);
}

API(cuGraphGetNodes, 10000, , struct graph *graph, struct node **out, size_t *count) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && count, INVALID_VALUE);
    for (size_t index = 0; out && index < *count; index++)
        out[index] = index < graph->node_count ? graph->nodes[index] : NULL;
    *count = out ? MIN(*count, graph->node_count) : graph->node_count;
    return SUCCESS;
}

API(cuGraphNodeGetType, 10000, , struct node *node, int *out) {
    ENTER();
    REQUIRE(IS(node, NODE), INVALID_VALUE);
    return ANSWER(out, node->type);
}

/* Only the function is kept. */
API(cuGraphKernelNodeGetParams, 10000, , struct node *node, struct kernel_node *out) {
    ENTER();
    REQUIRE(IS(node, NODE) && node->type == KERNEL_NODE, INVALID_VALUE);
    return ANSWER(out, (struct kernel_node){.function = node->function});
}

API(cuGraphMemAllocNodeGetParams, 11040, , struct node *node, struct allocation_node *out) {
    ENTER();
    REQUIRE(IS(node, NODE) && node->type == ALLOCATION_NODE && out, INVALID_VALUE);
    struct block *block = block_find(node->pointer);
    *out = (struct allocation_node){
        .properties = {.type = 1, .location = {ON_DEVICE, (int)(block->device - devices)}},
        .bytes = block->bytes,
        .pointer = block->start};
    return SUCCESS;
}

API(cuGraphInstantiateWithFlags, 11040, , struct graph **out, struct graph *graph, uint64_t flags) {
    ENTER_CONTEXT();
    REQUIRE(out && IS(graph, GRAPH) && !graph->origin, INVALID_VALUE);
    for (size_t index = 0; index < graph->node_count; index++) {
        struct function *function = graph->nodes[index]->function;
        if (function) TRY(context_grow_stack(context, function->frame_bytes));
    }
    uint64_t own_bytes = graph->node_count * BYTES_PER_NODE / GRANULE * GRANULE;
    REQUIRE(card_take(&context->device->card, own_bytes), OUT_OF_MEMORY);
    struct graph *copy = object_new(EXECUTABLE, sizeof *copy, NULL);
    copy->own_bytes = own_bytes;
    copy->device = context->device;
    for (size_t index = 0; index < graph->node_count; index++)
        if (graph->nodes[index]->pointer)
            graph_add_node(copy, graph->nodes[index]->type, graph->nodes[index]->pointer);
    copy->length_ns = graph->length_ns;
    copy->frees_on_launch = flags & FREE_ON_LAUNCH;
    *out = copy;
    return SUCCESS;
}

API(cuGraphInstantiate, 10000, , struct graph **out, struct graph *graph, UNUSED void *node,
    UNUSED char *log, UNUSED size_t size) {
    return cuGraphInstantiateWithFlags(out, graph, 0);
}

API(cuGraphInstantiate, 11000, _v2, struct graph **out, struct graph *graph, UNUSED void *node,
    UNUSED char *log, UNUSED size_t size) {
    return cuGraphInstantiateWithFlags(out, graph, 0);
}

API(cuGraphExecDestroy, 10000, , struct graph *graph) {
    ENTER();
    REQUIRE(IS(graph, EXECUTABLE), INVALID_VALUE);
    graph_destroy(graph);
    return SUCCESS;
}

TWINS(cuGraphUpload, 11010, , _ptsz, (struct graph *graph, struct stream *handle), (graph, handle)) {
    ENTER_STREAM(handle);
    REQUIRE(IS(graph, EXECUTABLE), INVALID_VALUE);
    return upload(graph, stream->object.context->device);
}

TWINS(cuGraphInstantiateWithParams, 12000, , _ptsz,
      (struct graph **out, struct graph *graph, struct instantiation *how), (out, graph, how)) {
    REQUIRE(how, INVALID_VALUE);
    result problem = cuGraphInstantiateWithFlags(out, graph, how->flags);
    if (!problem && how->flags & UPLOAD) {
        problem = do_cuGraphUpload(per_thread, *out, how->upload_stream);
        if (problem) cuGraphExecDestroy(*out);
    }
    how->outcome = problem != SUCCESS;
    return problem;
}

TWINS(cuGraphLaunch, 10000, , _ptsz, (struct graph *graph, struct stream *handle), (graph, handle)) {
    ENTER_STREAM(handle);
    REQUIRE(IS(graph, EXECUTABLE), INVALID_VALUE);
    if (graph->node_count) {
        REQUIRE(!stream->capture, STREAM_CAPTURE_UNSUPPORTED);
        TRY(run_memory_nodes(graph, stream->object.context->device));
    }
    return stream_run(stream, graph->length_ns);
}

API(cuDeviceGraphMemTrim, 11040, , int ordinal) {
    ENTER_DEVICE(ordinal);
    reserve_trim(&device->graph_memory, device, 0);
    return SUCCESS;
}

API(cuDeviceGetGraphMemAttribute, 11040, , int ordinal, int attribute, uint64_t *out) {
    ENTER_DEVICE(ordinal);
    return reserve_attribute(&device->graph_memory, attribute, out);
}
