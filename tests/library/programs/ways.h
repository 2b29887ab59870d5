/* Every way to take device memory, and to give it back. A refusal leaves nothing taken. */
#pragma once

#include "common.h"

enum way {
    LINEAR, PITCHED, MANAGED, ORDERED, ORDERED_PER_THREAD, POOLED, PHYSICAL, MAPPED, ARRAY, VOLUME,
    MIPMAP, GRAPH, CAPTURED, WAYS,
};

struct holding {
    enum way way;
    size_t size;
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    void *array;
    CUgraphExec executable;
};

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *, size_t, CUstream);
CUresult cuMemFreeAsync_ptsz(CUdeviceptr, CUstream);

/* Never gives freed memory back unasked, as frameworks set theirs. */
static CUmemoryPool keeping_pool;

static inline CUmemoryPool new_pool(CUmemLocation location)
{
    CUmemoryPool pool;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    OK(cuMemPoolCreate(&pool, &properties));
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(cuuint64_t){UINT64_MAX}));
    return pool;
}

static inline CUresult take_physical(struct holding *held, CUmemLocation location)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    held->size = (held->size + 2 * MIB - 1) / (2 * MIB) * (2 * MIB);
    CUresult result = cuMemCreate(&held->handle, held->size, &properties, 0);
    if (!result && held->way == MAPPED) {
        OK(cuMemAddressReserve(&held->address, held->size, 0, 0, 0));
        OK(cuMemMap(held->address, held->size, 0, held->handle, 0));
        OK(cuMemRelease(held->handle));
    }
    return result;
}

static inline CUresult allocating_graph(struct holding *held, unsigned long long flags)
{
    CUgraph graph;
    if (held->way == CAPTURED) {
        CUstream stream;
        OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        OK(cuMemAllocAsync(&held->address, held->size, stream));
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuStreamDestroy(stream));
    } else {
        CUDA_MEM_ALLOC_NODE_PARAMS block = {
            .poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = THIS_CARD},
            .bytesize = held->size};
        OK(cuGraphCreate(&graph, 0));
        OK(cuGraphAddMemAllocNode(&(CUgraphNode){0}, graph, NULL, 0, &block));
        held->address = block.dptr;
    }
    CUresult result = cuGraphInstantiate(&held->executable, graph, flags);
    OK(cuGraphDestroy(graph));
    return result;
}

static inline CUresult take(struct holding *held, enum way way, size_t size)
{
    *held = (struct holding){.way = way, .size = size};
    size_t rows = size / 16384 + 1;
    CUDA_ARRAY3D_DESCRIPTOR volume = {256, 256, rows / 16 + 1, CU_AD_FORMAT_FLOAT, 1, 0};
    CUresult result;
    switch (way) {
    case LINEAR:
        return cuMemAlloc(&held->address, size);
    case PITCHED:
        return cuMemAllocPitch(&held->address, &(size_t){0}, 16000, rows, 4);
    case MANAGED:
        return cuMemAllocManaged(&held->address, size, CU_MEM_ATTACH_GLOBAL);
    case ORDERED:
        return cuMemAllocAsync(&held->address, size, NULL);
    case ORDERED_PER_THREAD:
        return cuMemAllocAsync_ptsz(&held->address, size, NULL);
    case POOLED:
        return cuMemAllocFromPoolAsync(&held->address, size, keeping_pool, NULL);
    case PHYSICAL:
    case MAPPED:
        return take_physical(held, THIS_CARD);
    case ARRAY:
        return cuArrayCreate((CUarray *)&held->array,
                             &(CUDA_ARRAY_DESCRIPTOR){4096, rows, CU_AD_FORMAT_HALF, 2});
    case VOLUME:
        return cuArray3DCreate((CUarray *)&held->array, &volume);
    case MIPMAP:
        return cuMipmappedArrayCreate((CUmipmappedArray *)&held->array, &volume, 4);
    default:
        if (!(result = allocating_graph(held, 0)) &&
            (result = cuGraphLaunch(held->executable, NULL)))
            OK(cuGraphExecDestroy(held->executable));
        return result;
    }
}

static inline void give_back(struct holding *held)
{
    switch (held->way) {
    case ORDERED:
    case POOLED:
        OK(cuMemFreeAsync(held->address, NULL));
        break;
    case ORDERED_PER_THREAD:
        OK(cuMemFreeAsync_ptsz(held->address, NULL));
        break;
    case PHYSICAL:
        OK(cuMemRelease(held->handle));
        break;
    case MAPPED:
        OK(cuMemUnmap(held->address, held->size));
        OK(cuMemAddressFree(held->address, held->size));
        break;
    case ARRAY:
    case VOLUME:
        OK(cuArrayDestroy(held->array));
        break;
    case MIPMAP:
        OK(cuMipmappedArrayDestroy(held->array));
        break;
    default:
        OK(cuMemFree(held->address));
        if (held->executable)
            OK(cuGraphExecDestroy(held->executable));
    }
    held->size = 0;
}

static inline void trim_all(void)
{
    OK(cuStreamSynchronize(NULL));
    OK(cuMemPoolTrimTo(keeping_pool, 0));
    OK(cuDeviceGraphMemTrim(0));
}
