/* What a graph will ask of the card's memory, read from its nodes and those of its children. */
#pragma once

#include "cuda/driver.h"

struct graph_needs {
    uint64_t allocated_bytes; /* For its allocation nodes. */
    uint64_t frame_bytes;     /* The largest stack frame of its kernels. */
};

struct graph_needs graph_needs(CUgraph graph);
