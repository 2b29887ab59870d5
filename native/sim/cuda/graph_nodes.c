/* The nodes and updates with which XLA builds its graphs by hand.
 *
 * A copy, a fill or a child graph passes for an empty node that makes its graph longer. As in a
 * capture, no bytes move. An update changes addresses, which nothing here reads.
 */
#include "driver.h"

enum { COPY_NS = 1000 };

result cuGraphAddEmptyNode(struct node **out, struct graph *graph, const void *after, size_t count);

static result add_lasting(struct node **out, struct graph *graph, uint64_t length_ns) {
    TRY(cuGraphAddEmptyNode(out, graph, NULL, 0));
    ENTER();
    graph->length_ns += length_ns;
    return SUCCESS;
}

#define PLACE struct node **out, struct graph *graph, UNUSED const void *after, UNUSED size_t count

API(cuGraphAddMemcpyNode, 10000, , PLACE, const void *copy, UNUSED struct context *context) {
    return copy ? add_lasting(out, graph, COPY_NS) : INVALID_VALUE;
}

API(cuGraphAddMemsetNode, 10000, , PLACE, const void *fill, UNUSED struct context *context) {
    return fill ? add_lasting(out, graph, COPY_NS) : INVALID_VALUE;
}

API(cuGraphAddChildGraphNode, 10000, , PLACE, struct graph *child) {
    REQUIRE(IS(child, GRAPH), INVALID_VALUE);
    return add_lasting(out, graph, child->length_ns);
}

/* Nodes run in the order added, so the first is the only root. */
API(cuGraphGetRootNodes, 10000, , struct graph *graph, struct node **out, size_t *count) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && count, INVALID_VALUE);
    *count = graph->node_count && (!out || *count);
    if (out && *count) *out = graph->nodes[0];
    return SUCCESS;
}

#define UPDATE(name, version, abi)                                                                 \
    API(name, version, abi, struct graph *executable, struct node *node, const void *given) {      \
        ENTER();                                                                                   \
        return IS(executable, EXECUTABLE) && node && given ? SUCCESS : INVALID_VALUE;              \
    }
UPDATE(cuGraphExecKernelNodeSetParams, 10010, )
UPDATE(cuGraphExecKernelNodeSetParams, 12000, _v2)
UPDATE(cuGraphExecMemcpyNodeSetParams, 10020, )
UPDATE(cuGraphExecMemsetNodeSetParams, 10020, )
UPDATE(cuGraphExecChildGraphNodeSetParams, 11010, )
