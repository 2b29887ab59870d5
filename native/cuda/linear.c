/* Linear, pitched and managed memory. No lock and no system call is added to any of it. */
#include "cuda/memory.h"

#define USUAL_PITCH_BYTES 512

static inline bool claim_block(struct claim *claim, uint64_t size)
{
    return memory_claim(claim, size_round(size, GRANULE_BYTES), size);
}

static inline bool take_block(CUdeviceptr address, struct leaving *leaving)
{
    struct context *current = context_current();
    if (likely(blocks_take(&current->blocks, address, leaving)))
        return true;
    for (struct context *context = &primary; context; context = context->next) {
        if (context != current && blocks_take(&context->blocks, address, leaving))
            return true;
    }
    return false;
}

/* For a block that needs more than was claimed for it, and more than fits. */
static COLD CUresult give_back(CUdeviceptr address, uint64_t size, bool recorded)
{
    struct leaving leaving;
    recorded = recorded && take_block(address, &leaving);
    REAL(cuMemFree_v2, address);
    if (recorded)
        books_refund(blocks_drop(&leaving));
    return memory_refuse(size);
}

static inline CUresult settle_block(struct claim *claim, CUresult result, CUdeviceptr address,
                                    uint64_t size)
{
    uint64_t new_bytes = 0;
    bool recorded = result == CUDA_SUCCESS && size &&
                    blocks_add(&context_current()->blocks, address, size, &new_bytes);
    bool fits = likely(new_bytes <= claim->bytes) || books_extend(claim, new_bytes);
    books_settle(claim, new_bytes);
    if (unlikely(result == CUDA_SUCCESS && size && !(recorded && fits)))
        return give_back(address, size, recorded);
    return result;
}

/* `call` sets *address, after which the block's size is `size`. */
#define ALLOCATE(expected_size, call, size)                                                        \
    struct claim claim;                                                                            \
    if (!claim_block(&claim, expected_size))                                                       \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    CUresult result = call;                                                                        \
    return settle_block(&claim, result, result ? 0 : *address, result ? 0 : size)

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    ENTER(cuMemAlloc_v2);
    ALLOCATE(size, real.cuMemAlloc_v2(address, size), size);
}

CUresult cuMemAlloc(CUdeviceptr_v1 *address, unsigned size)
{
    ENTER(cuMemAlloc);
    ALLOCATE(size, real.cuMemAlloc(address, size), size);
}

/* Managed pages may be on the card at any moment, so they are charged in full. */
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    ENTER(cuMemAllocManaged);
    ALLOCATE(size, real.cuMemAllocManaged(address, size, flags), size);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size)
{
    ENTER(cuMemAllocPitch_v2);
    ALLOCATE(size_times(size_round(width, USUAL_PITCH_BYTES), height),
             real.cuMemAllocPitch_v2(address, pitch, width, height, element_size),
             size_times(*pitch, height));
}

CUresult cuMemAllocPitch(CUdeviceptr_v1 *address, unsigned *pitch, unsigned width, unsigned height,
                         unsigned element_size)
{
    ENTER(cuMemAllocPitch);
    ALLOCATE(size_times(size_round(width, USUAL_PITCH_BYTES), height),
             real.cuMemAllocPitch(address, pitch, width, height, element_size),
             size_times(*pitch, height));
}

static inline CUresult finish_free(CUresult result, const struct leaving *leaving)
{
    if (!leaving) { /* The address may be a pool's or a graph's. */
        graphs_note_free();
        memory_refresh();
    } else if (likely(result == CUDA_SUCCESS)) {
        books_refund(blocks_drop(leaving));
    } else {
        blocks_put_back(leaving);
    }
    return result;
}

#define FREE(call)                                                                                 \
    struct leaving leaving;                                                                        \
    bool ours = take_block(address, &leaving);                                                     \
    return finish_free(call, ours ? &leaving : NULL)

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER(cuMemFree_v2);
    FREE(real.cuMemFree_v2(address));
}

CUresult cuMemFree(CUdeviceptr_v1 address)
{
    ENTER(cuMemFree);
    FREE(real.cuMemFree(address));
}

/* A pool keeps what is freed into it, so only a plain block changes the books here. */
static CUresult free_async(__typeof__(cuMemFreeAsync) *call, CUdeviceptr address, CUstream stream)
{
    struct leaving leaving;
    if (take_block(address, &leaving))
        return finish_free(call(address, stream), &leaving);
    graphs_note_free();
    return call(address, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER(cuMemFreeAsync);
    return free_async(real.cuMemFreeAsync, address, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream)
{
    ENTER(cuMemFreeAsync_ptsz);
    return free_async(real.cuMemFreeAsync_ptsz, address, stream);
}
