#include "cuda/memory.h"

#include <sched.h>

#include "core/slice.h"
#include "core/vendor.h"

const struct cache *_Atomic caches[CACHE_COUNT];

void memory_refresh_slowly(void)
{
    unsigned capture_mode = vendor_relax_capture_mode();
    for (int kind = 0; kind < CACHE_COUNT; kind++) {
        if (caches[kind])
            caches[kind]->refresh();
    }
    vendor_restore_capture_mode(capture_mode);
}

static bool trim_and_claim(struct claim *claim, uint64_t bytes)
{
    for (int kind = 0; kind < CACHE_COUNT; kind++) {
        if (caches[kind])
            caches[kind]->trim();
    }
    return vram_claim(claim, bytes);
}

COLD bool memory_claim_harder(struct claim *claim, uint64_t bytes, uint64_t asked_bytes,
                              CUstream stream)
{
    if (bytes <= slice_vram_bytes()) {
        /* What is in the way may be another thread's claim, about to shrink or be withdrawn. */
        sched_yield();
        unsigned capture_mode = vendor_relax_capture_mode();
        memory_refresh();
        bool claimed = vram_claim(claim, bytes) || trim_and_claim(claim, bytes) ||
                       (stream && REAL(cuStreamSynchronize, stream) == CUDA_SUCCESS &&
                        trim_and_claim(claim, bytes));
        vendor_restore_capture_mode(capture_mode);
        if (claimed)
            return true;
    }
    vram_note_refusal(asked_bytes);
    return false;
}

COLD CUresult memory_refuse(uint64_t asked_bytes)
{
    vram_note_refusal(asked_bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
}
