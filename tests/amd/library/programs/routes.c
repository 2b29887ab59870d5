/* Takes 64 MiB at a time by each allocating route of HIP and HSA until it is refused, gives it all
 * back, and prints the route's name, the blocks that it got, its error, and the MiB that were free
 * before and after it gave them back. */
#include <hsa/hsa_ext_amd.h>

#include "common.h"

#define BLOCK (64 * MIB)
enum { MOST_BLOCKS = 12, SIDE = 4096 };

static hipStream_t stream;
static hipMemPool_t own_pool, default_pool;
static hsa_amd_memory_pool_t hsa_pool;
static const hipChannelFormatDesc one_float = {32, 0, 0, 0, hipChannelFormatKindFloat};
static const hipMemLocation card = {hipMemLocationTypeDevice, 0};
static const HIP_ARRAY3D_DESCRIPTOR cube = {256, 256, 256, HIP_AD_FORMAT_FLOAT, 1, 0};
static size_t pitch;

#define ROUTE(name, take, give)                                                                    \
    static int take_##name(void **block) { return take; }                                          \
    static int give_##name(void *block) { return give; }

static int take_pitched_3d(void **block)
{
    hipPitchedPtr pitched = {0};
    int result = hipMalloc3D(&pitched, (hipExtent){1024, 256, 256});
    *block = pitched.ptr;
    return result;
}

/* The handle goes at once, so the mapping alone keeps the memory. */
static int take_mapped(void **block)
{
    hipMemAllocationProp properties = {.type = hipMemAllocationTypePinned, .location = card};
    hipMemGenericAllocationHandle_t handle;
    int result = hipMemCreate(&handle, BLOCK, &properties, 0);
    if (result)
        return result;
    CHECK(hipMemAddressReserve(block, BLOCK, 0, NULL, 0));
    CHECK(hipMemMap(*block, BLOCK, 0, handle, 0));
    CHECK(hipMemSetAccess(*block, BLOCK, &(hipMemAccessDesc){card, hipMemAccessFlagsProtReadWrite}, 1));
    return hipMemRelease(handle);
}

static int give_to_pool(void *block, hipMemPool_t pool)
{
    return hipFreeAsync(block, stream) || hipStreamSynchronize(stream) || hipMemPoolTrimTo(pool, 0);
}

ROUTE(hipMalloc, hipMalloc(block, BLOCK), hipFree(block))
ROUTE(hipExtMallocWithFlags, hipExtMallocWithFlags(block, BLOCK, hipDeviceMallocFinegrained), hipFree(block))
ROUTE(hipMallocPitch, hipMallocPitch(block, &pitch, 4 * SIDE, SIDE), hipFree(block))
ROUTE(hipMemAllocPitch, hipMemAllocPitch(block, &pitch, 4 * SIDE, SIDE, 4), hipFree(block))
ROUTE(hipMalloc3D, take_pitched_3d(block), hipFree(block))
ROUTE(hipMallocArray, hipMallocArray((hipArray_t *)block, &one_float, SIDE, SIDE, 0), hipFreeArray(block))
ROUTE(hipMalloc3DArray, hipMalloc3DArray((hipArray_t *)block, &one_float, (hipExtent){256, 256, 256}, 0),
      hipFreeArray(block))
ROUTE(hipArrayCreate, hipArrayCreate((hipArray_t *)block, &(HIP_ARRAY_DESCRIPTOR){SIDE, SIDE, HIP_AD_FORMAT_FLOAT, 1}),
      hipArrayDestroy(block))
ROUTE(hipArray3DCreate, hipArray3DCreate((hipArray_t *)block, &cube), hipArrayDestroy(block))
ROUTE(hipMallocAsync, hipMallocAsync(block, BLOCK, stream), give_to_pool(block, default_pool))
ROUTE(hipMallocFromPoolAsync, hipMallocFromPoolAsync(block, BLOCK, own_pool, stream),
      give_to_pool(block, own_pool))
ROUTE(hipMemCreate, take_mapped(block), hipMemUnmap(block, BLOCK) || hipMemAddressFree(block, BLOCK))
ROUTE(hipMallocManaged, hipMallocManaged(block, BLOCK, hipMemAttachGlobal), hipFree(block))
ROUTE(hsa_amd_memory_pool_allocate, hsa_amd_memory_pool_allocate(hsa_pool, BLOCK, 0, block),
      hsa_amd_memory_pool_free(block))
ROUTE(hsa_memory_allocate, hsa_memory_allocate((hsa_region_t){hsa_pool.handle}, BLOCK, block),
      hsa_memory_free(block))

static void fill(const char *name, int (*take)(void **), int (*give)(void *))
{
    void *blocks[MOST_BLOCKS];
    int count = 0, error = 0;
    while (count < MOST_BLOCKS && !(error = take(&blocks[count])))
        count++;
    size_t left_mib = free_mib();
    for (int index = 0; index < count; index++)
        CHECK(give(blocks[index]));
    printf("%s %d %d %zu %zu\n", name, count, error, left_mib, free_mib());
}

/* A graph's memory is taken as it runs, where HIP has nobody to tell of a refusal. */
static void launch_graphs(void)
{
    for (int count = 0; count < 20; count++) {
        hipGraph_t graph;
        hipGraphNode_t node;
        hipGraphExec_t ready;
        hipMemAllocNodeParams block = {.poolProps = {hipMemAllocationTypePinned, 0, card}, .bytesize = BLOCK};
        CHECK(hipGraphCreate(&graph, 0));
        if (hipGraphAddMemAllocNode(&node, graph, NULL, 0, &block) ||
            hipGraphInstantiate(&ready, graph, NULL, NULL, 0) || hipGraphLaunch(ready, stream) ||
            hipStreamSynchronize(stream))
            break;
    }
    printf("hipGraphAddMemAllocNode %zu\n", free_mib());
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *unused)
{
    hsa_amd_memory_pool_location_t location;
    if (!hsa_pool.handle &&
        !hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_LOCATION, &location) &&
        location == HSA_AMD_MEMORY_POOL_LOCATION_GPU)
        hsa_pool = pool;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_pools(hsa_agent_t agent, void *unused)
{
    return hsa_amd_agent_iterate_memory_pools(agent, note_pool, NULL);
}

#define FILL(name) fill(#name, take_##name, give_##name)

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK(hipStreamCreate(&stream));
    CHECK(hipDeviceGetDefaultMemPool(&default_pool, 0));
    CHECK(hipMemPoolCreate(&own_pool, &(hipMemPoolProps){hipMemAllocationTypePinned, 0, card}));
    CHECK(hsa_iterate_agents(note_pools, NULL));
    FILL(hipMalloc);
    FILL(hipExtMallocWithFlags);
    FILL(hipMallocPitch);
    FILL(hipMemAllocPitch);
    FILL(hipMalloc3D);
    FILL(hipMallocArray);
    FILL(hipMalloc3DArray);
    FILL(hipArrayCreate);
    FILL(hipArray3DCreate);
    FILL(hipMallocAsync);
    FILL(hipMallocFromPoolAsync);
    FILL(hipMemCreate);
    FILL(hipMallocManaged);
    FILL(hsa_amd_memory_pool_allocate);
    FILL(hsa_memory_allocate);
    launch_graphs();
}
