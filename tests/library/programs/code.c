/* Memory that code takes, in a slice of 1 GiB on a card of 40,960 threads and 100 MiB contexts. */
#include "common.h"

#define CONTEXT (100 * MIB)
/* A frame of 6 KiB is 5 KiB more than every thread has at first. */
#define DEEP_PTX ".version 6.0\n.entry deep() { .local .align 8 .b8 frame[6144]; }\n"
#define DEEP_GROWTH (200 * MIB)
#define LARGE_PTX ".version 6.0\n.global .align 4 .b8 table[419430400];\n"
#define LARGE (400 * MIB)

static CUdeviceptr fill_but(size_t room)
{
    CUdeviceptr block;
    OK(cuMemAlloc(&block, ceiling - taken() - room));
    return block;
}

static CUfunction deep_function(void)
{
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, DEEP_PTX));
    OK(cuModuleGetFunction(&function, module, "deep"));
    return function;
}

static CUfunction library_kernel(const char *text, const char *name)
{
    CUlibrary library;
    CUkernel kernel;
    OK(cuLibraryLoadData(&library, text, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, name));
    return (CUfunction)kernel;
}

static CUresult launch(CUfunction function)
{
    return cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL);
}

static CUresult launch_configured(CUfunction function)
{
    CUlaunchConfig shape = {1, 1, 1, 32, 1, 1, 0, NULL, NULL, 0};
    return cuLaunchKernelEx(&shape, function, NULL, NULL);
}

static CUgraph graph_of(CUfunction function, int nodes)
{
    CUgraph graph;
    OK(cuGraphCreate(&graph, 0));
    CUDA_KERNEL_NODE_PARAMS node = {function, 1, 1, 1, 32, 1, 1, .sharedMemBytes = 0};
    node.kernelParams = (void *[]){&(uint64_t){1}};
    while (nodes--)
        OK(cuGraphAddKernelNode(&(CUgraphNode){0}, graph, NULL, 0, &node));
    return graph;
}

static CUresult instantiate(CUfunction function)
{
    return cuGraphInstantiate(&(CUgraphExec){0}, graph_of(function, 1), 0);
}

static void stacks(void)
{
    CUfunction handles[] = {deep_function(), library_kernel(DEEP_PTX, "deep")};
    CUresult (*ways[])(CUfunction) = {launch, launch_configured, instantiate};
    for (size_t step = 0; step < COUNT_OF(handles) * COUNT_OF(ways); step++) {
        CUfunction function = handles[step % COUNT_OF(handles)];
        CUresult (*way)(CUfunction) = ways[step / COUNT_OF(handles)];
        CUdeviceptr block = fill_but(DEEP_GROWTH - 2 * MIB);
        REFUSED(way(function));
        REFUSED(way(function));
        OK(cuMemFree(block));
        BOTH_ARE(CONTEXT);
        OK(way(function));
        OK(way(function));
        BOTH_ARE(CONTEXT + DEEP_GROWTH);
        OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1024));
        BOTH_ARE(CONTEXT);
    }
}

static void failed_launch(void)
{
    CUfunction function = deep_function();
    EXPECT(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, NULL, NULL, NULL), ==,
           CUDA_ERROR_INVALID_VALUE);
    BOTH_ARE(CONTEXT);
    OK(launch(function));
    BOTH_ARE(CONTEXT + DEEP_GROWTH);
}

static void full_slice(void)
{
    CUmodule module;
    CUfunction kernel = load_kernel();
    CUdeviceptr block = fill_but(0);
    REFUSED(cuModuleLoadData(&module, DEEP_PTX));
    REFUSED(cuModuleLoadDataEx(&module, DEEP_PTX, 0, NULL, NULL));
    REFUSED(cuModuleLoadFatBinary(&module, DEEP_PTX));
    REFUSED(cuLibraryLoadData(&(CUlibrary){0}, DEEP_PTX, NULL, NULL, 0, NULL, NULL, 0));
    REFUSED(instantiate(kernel));
    OK(spin(kernel, 1000, NULL));
    OK(cuMemFree(block));
    OK(cuModuleLoadData(&module, DEEP_PTX));
    OK(instantiate(kernel));
}

static void larger_than_the_room(void)
{
    CUmodule module;
    /* The simulated card takes 4 KiB for each node. */
    CUgraph graph = graph_of(load_kernel(), 4096);
    CUdeviceptr block = fill_but(8 * MIB);
    REFUSED(cuModuleLoadData(&module, LARGE_PTX));
    REFUSED(cuGraphInstantiate(&(CUgraphExec){0}, graph, 0));
    BOTH_ARE(ceiling - 8 * MIB);
    OK(cuMemFree(block));
    fill_but(LARGE);
    OK(cuModuleLoadData(&module, LARGE_PTX));
    EXPECT(taken(), ==, ceiling);
}

static void restless_neighbour(void)
{
    puts("ready");
    for (CUdeviceptr block;;) {
        OK(cuMemAlloc(&block, 3000 * MIB));
        OK(cuMemFree(block));
    }
}

static void many_loads(void)
{
    for (int count = 0; count < 30000; count++) {
        CUmodule module;
        OK(cuModuleLoadData(&module, DEEP_PTX));
        OK(cuModuleUnload(module));
    }
}

/* The same kernel, short and then long, under either kind of handle. */
static void short_then_long(CUfunction kernel)
{
    for (int count = 0; count < 200; count++) {
        OK(spin(kernel, 10000, NULL));
        OK(cuCtxSynchronize());
    }
    for (int count = 0; count < 10; count++) {
        OK(spin(kernel, 5000000, NULL));
        usleep(10000);
    }
    OK(cuCtxSynchronize());
}

static void by_function(void) { short_then_long(load_kernel()); }

static void by_kernel(void)
{
    short_then_long(library_kernel(".version 6.0\n.entry fracspawner_spin\n", "fracspawner_spin"));
}

MAIN(SCENARIO(stacks), SCENARIO(failed_launch), SCENARIO(full_slice),
     SCENARIO(larger_than_the_room), SCENARIO(by_function), SCENARIO(by_kernel),
     SCENARIO(restless_neighbour), SCENARIO(many_loads))
