/* The slice as the card: its size, its free memory, and the last resort before a refusal. */
#include "cuda/memory.h"

#include <limits.h>
#include <sched.h>

#include "core/slice.h"
#include "core/vendor.h"

void memory_refresh(void)
{
    if (likely(!peek(&pools_used) && !peek(&graph_memory_used)))
        return;
    unsigned manner = vendor_tread_lightly();
    if (peek(&pools_used))
        pools_refresh();
    if (peek(&graph_memory_used))
        graphs_refresh();
    vendor_tread_as_before(manner);
}

void vendor_refresh_memory(void) { memory_refresh(); }

static bool trim_and_claim(struct claim *claim, uint64_t bytes)
{
    pools_trim();
    graphs_trim();
    return books_claim(claim, bytes);
}

COLD bool memory_claim_harder(struct claim *claim, uint64_t bytes, uint64_t asked_bytes,
                              CUstream stream)
{
    if (bytes <= slice.limits.vram_bytes) {
        /* What is in the way may be another thread's claim, about to shrink or be withdrawn. */
        sched_yield();
        unsigned manner = vendor_tread_lightly();
        memory_refresh();
        bool claimed = books_claim(claim, bytes) || trim_and_claim(claim, bytes) ||
                       (stream && REAL(cuStreamSynchronize, stream) == CUDA_SUCCESS &&
                        trim_and_claim(claim, bytes));
        vendor_tread_as_before(manner);
        if (claimed)
            return true;
    }
    books_note_refusal(asked_bytes);
    return false;
}

COLD CUresult memory_refuse(uint64_t asked_bytes)
{
    books_note_refusal(asked_bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static uint64_t free_bytes(void)
{
    context_current();
    memory_refresh();
    return books_room();
}

static unsigned narrow(uint64_t bytes) { return bytes < UINT_MAX ? (unsigned)bytes : UINT_MAX; }

/* The driver is still asked, for its errors: no context, a lost card, a failed kernel. */
CUresult cuMemGetInfo_v2(size_t *free, size_t *total)
{
    ENTER(cuMemGetInfo_v2);
    CUresult result = real.cuMemGetInfo_v2(free, total);
    if (result == CUDA_SUCCESS && free)
        *free = free_bytes();
    if (result == CUDA_SUCCESS && total)
        *total = slice.limits.vram_bytes;
    return result;
}

CUresult cuMemGetInfo(unsigned *free, unsigned *total)
{
    ENTER(cuMemGetInfo);
    CUresult result = real.cuMemGetInfo(free, total);
    if (result == CUDA_SUCCESS && free)
        *free = narrow(free_bytes());
    if (result == CUDA_SUCCESS && total)
        *total = narrow(slice.limits.vram_bytes);
    return result;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER(cuDeviceTotalMem_v2);
    CUresult result = real.cuDeviceTotalMem_v2(bytes, device);
    if (result == CUDA_SUCCESS)
        *bytes = slice.limits.vram_bytes;
    return result;
}

CUresult cuDeviceTotalMem(unsigned *bytes, CUdevice device)
{
    ENTER(cuDeviceTotalMem);
    CUresult result = real.cuDeviceTotalMem(bytes, device);
    if (result == CUDA_SUCCESS)
        *bytes = narrow(slice.limits.vram_bytes);
    return result;
}
