/* Adds nodes to a graph, for its own calls and for a stream that is being captured into it. */
#include "driver.h"

void graph_add_node(struct graph *graph, int type, address pointer) {
    size_t count = graph->node_count++;
    if ((count & (count - 1)) == 0)
        graph->nodes = need(realloc(graph->nodes, MAX(1, 2 * count) * sizeof *graph->nodes));
    struct node *node = graph->nodes[count] = object_new(NODE, sizeof *node, NULL);
    node->type = type;
    node->pointer = pointer;
}

void graph_run(struct graph *graph, struct function *function, uint64_t length_ns) {
    graph->length_ns += length_ns;
    graph_add_node(graph, KERNEL_NODE, 0);
    graph->nodes[graph->node_count - 1]->function = function;
}

result graph_allocate(struct graph *graph, struct device *device, uint64_t bytes, address *out) {
    REQUIRE(device && bytes, INVALID_VALUE);
    struct block *block = block_new(IN_GRAPH, bytes, device);
    REQUIRE(block, OUT_OF_MEMORY);
    graph_add_node(graph, ALLOCATION_NODE, *out = block->start);
    return SUCCESS;
}

result graph_free(struct graph *graph, address pointer) {
    struct block *block = block_find(pointer);
    REQUIRE(block && block->use == IN_GRAPH && block->start == pointer, INVALID_VALUE);
    graph_add_node(graph, FREE_NODE, pointer);
    return SUCCESS;
}

void graph_destroy(struct graph *graph) {
    for (size_t index = 0; index < graph->node_count; index++) object_free(graph->nodes[index]);
    free(graph->nodes);
    if (graph->own_bytes) card_give(&graph->device->card, graph->own_bytes);
    object_free(graph);
}
