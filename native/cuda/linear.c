/* Linear, pitched and managed memory. No lock and no system call is added to any of it. */
#include "cuda/contexts.h"
#include "cuda/entry.h"
#include "cuda/graphs.h"
#include "cuda/memory.h"
#include "cuda/obstacles.h"

#define USUAL_PITCH_BYTES 512

static inline bool claim_block(struct claim *claim, uint64_t size)
{
    return memory_claim(claim, size_round(size, GRANULE_BYTES), size);
}

static inline bool take_block(CUdeviceptr address, struct removal *removal)
{
    struct context *current = context_current();
    if (likely(blocks_take(&current->blocks, address, removal)))
        return true;
    for (struct context *context = &primary; context; context = context->next) {
        if (context != current && blocks_take(&context->blocks, address, removal))
            return true;
    }
    return false;
}

/* For a block that needs more than was claimed for it, and more than fits. */
static COLD CUresult give_back(CUdeviceptr address, uint64_t size, bool recorded)
{
    struct removal removal;
    recorded = recorded && take_block(address, &removal);
    REAL(cuMemFree_v2, address);
    if (recorded)
        vram_refund(blocks_drop(&removal));
    return memory_refuse(size);
}

static inline CUresult settle_block(struct claim *claim, CUresult result, CUdeviceptr address,
                                    uint64_t size)
{
    uint64_t new_bytes = 0;
    bool recorded = result == CUDA_SUCCESS && size &&
                    blocks_add(&context_current()->blocks, address, size, &new_bytes);
    bool fits = likely(new_bytes <= claim->bytes) || vram_extend(claim, new_bytes);
    vram_settle(claim, new_bytes);
    if (unlikely(result == CUDA_SUCCESS && size && !(recorded && fits)))
        return give_back(address, size, recorded);
    return result;
}

/* The driver's call sets *address, after which the block's size is `size`. */
#define ALLOCATION_HOOK(name, parameters, passed, expected_size, size)                             \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ENTER(name);                                                                               \
        struct claim claim;                                                                        \
        if (!claim_block(&claim, expected_size))                                                   \
            return CUDA_ERROR_OUT_OF_MEMORY;                                                       \
        CUresult result = real.name passed;                                                        \
        return settle_block(&claim, result, result ? 0 : *address, result ? 0 : size);             \
    }

/* Managed pages may be on the card at any moment, so they are charged in full. */
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    ENTER(cuMemAllocManaged);
    struct claim claim;
    if (!claim_block(&claim, size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = real.cuMemAllocManaged(address, size, flags);
    if (result == CUDA_SUCCESS)
        poke(&obstacle, MANAGED_MEMORY);
    return settle_block(&claim, result, result ? 0 : *address, result ? 0 : size);
}

static inline CUresult finish_free(CUresult result, const struct removal *removal)
{
    if (!removal) { /* The address may be a pool's or a graph's. */
        graphs_note_free();
        memory_refresh();
    } else if (likely(result == CUDA_SUCCESS)) {
        vram_refund(blocks_drop(removal));
    } else {
        blocks_put_back(removal);
    }
    return result;
}

/* The first version of these calls has 32-bit addresses and sizes. */
#define VERSION_HOOKS(suffix, address_type, size_type)                                             \
    ALLOCATION_HOOK(cuMemAlloc##suffix, (address_type * address, size_type size), (address, size), \
                    size, size)                                                                    \
    ALLOCATION_HOOK(cuMemAllocPitch##suffix,                                                       \
                    (address_type * address, size_type * pitch, size_type width, size_type height, \
                     unsigned element_size),                                                       \
                    (address, pitch, width, height, element_size),                                 \
                    size_times(size_round(width, USUAL_PITCH_BYTES), height),                      \
                    size_times(*pitch, height))                                                    \
    CUresult cuMemFree##suffix(address_type address)                                               \
    {                                                                                              \
        ENTER_OR_POSTPONE(cuMemFree##suffix, address, 0);                                          \
        struct removal removal;                                                                    \
        bool ours = take_block(address, &removal);                                                 \
        return finish_free(real.cuMemFree##suffix(address), ours ? &removal : NULL);               \
    }

VERSION_HOOKS(, CUdeviceptr_v1, unsigned)
VERSION_HOOKS(_v2, CUdeviceptr, size_t)

/* A pool keeps what is freed into it, so only a plain block is refunded here. */
#define FREE_ASYNC_HOOK(name)                                                                      \
    CUresult name(CUdeviceptr address, CUstream stream)                                            \
    {                                                                                              \
        ENTER_OR_POSTPONE(name, address, stream);                                                  \
        struct removal removal;                                                                    \
        if (take_block(address, &removal))                                                         \
            return finish_free(real.name(address, stream), &removal);                              \
        graphs_note_free();                                                                        \
        return real.name(address, stream);                                                         \
    }

FREE_ASYNC_HOOK(cuMemFreeAsync)
FREE_ASYNC_HOOK(cuMemFreeAsync_ptsz)
