/* The two things about HIP's allocators that the kernel's requests do not show.
 *
 * HIP refuses what is larger than its card without asking the kernel, and the student should hear
 * of that refusal too. And managed memory is the host's until its pages move to the card unasked.
 */
#include "core/slice.h"
#include "hip/entry.h"
#include "hip/memory.h"
#include "hip/runtime.h"
#include "hip/sizes.h"

static struct sizes managed;

#define REFUSAL_HOOK(name, parameters, passed, bytes)                                              \
    hipError_t name parameters                                                                     \
    {                                                                                              \
        if (!HAS_REAL(name))                                                                       \
            return hipErrorNoDevice;                                                               \
        unsigned before = own_refusals;                                                            \
        hipError_t result = real.name passed;                                                      \
        if (unlikely(result == hipErrorOutOfMemory) && own_refusals == before)                     \
            note_if_too_large(bytes);                                                              \
        return result;                                                                             \
    }

/* HIP gives no block more than three quarters of a card of 512 MiB or less. For anything smaller
 * it was the card that had no room, which is not the slice's refusal. */
static COLD void note_if_too_large(uint64_t bytes)
{
    if (!in_slice)
        return;
    uint64_t ceiling = slice_vram_bytes();
    if (bytes > (ceiling <= 512 * MIB ? ceiling / 4 * 3 : ceiling))
        memory_note_refusal(bytes);
}

REFUSAL_HOOK(hipMalloc, (void **address, size_t size), (address, size), size)
REFUSAL_HOOK(hipExtMallocWithFlags, (void **address, size_t size, unsigned flags),
             (address, size, flags), size)
REFUSAL_HOOK(hipMallocPitch, (void **address, size_t *pitch, size_t width, size_t height),
             (address, pitch, width, height), size_times(width, height))
REFUSAL_HOOK(hipMemAllocPitch,
             (void **address, size_t *pitch, size_t width, size_t height, unsigned element_size),
             (address, pitch, width, height, element_size), size_times(width, height))
REFUSAL_HOOK(hipMalloc3D, (hipPitchedPtr * block, hipExtent extent), (block, extent),
             size_times(size_times(extent.width, extent.height), extent.depth))
REFUSAL_HOOK(hipMallocAsync, (void **address, size_t size, hipStream_t stream),
             (address, size, stream), size)
REFUSAL_HOOK(hipMallocFromPoolAsync,
             (void **address, size_t size, hipMemPool_t pool, hipStream_t stream),
             (address, size, pool, stream), size)
REFUSAL_HOOK(hipMemCreate,
             (hipMemGenericAllocationHandle_t * handle, size_t size,
              const hipMemAllocationProp *properties, unsigned long long flags),
             (handle, size, properties, flags), size)

/* Managed pages may be on the card at any moment, so they are charged in full. */
hipError_t hipMallocManaged(void **address, size_t size, unsigned flags)
{
    if (!HAS_REAL(hipMallocManaged) || !join_slice())
        return hipErrorNoDevice;
    struct claim claim;
    if (!memory_claim(&claim, size)) {
        memory_note_refusal(size);
        /* HIP keeps the last error for hipGetLastError, so it is made to fail too. */
        if (real.hipMalloc)
            real.hipMalloc(address, HUGE_BYTES);
        return hipErrorOutOfMemory;
    }
    hipError_t result = real.hipMallocManaged(address, size, flags);
    bool taken = result == hipSuccess && size;
    /* What does not fit in the table stays charged until the process ends. */
    if (taken)
        sizes_add(&managed, (uintptr_t)*address, claim.bytes);
    vram_settle(&claim, taken ? claim.bytes : 0);
    return result;
}

static hipError_t finish_free(hipError_t result, void *address, uint64_t managed_bytes)
{
    if (result == hipSuccess)
        vram_refund(managed_bytes);
    else if (managed_bytes)
        sizes_add(&managed, (uintptr_t)address, managed_bytes);
    return result;
}

#define FREE_HOOK(name, parameters, passed)                                                        \
    hipError_t name parameters                                                                     \
    {                                                                                              \
        if (!HAS_REAL(name))                                                                       \
            return hipErrorNoDevice;                                                               \
        if (likely(!sizes_were_used(&managed)) || !in_slice)                                       \
            return real.name passed;                                                               \
        uint64_t managed_bytes = sizes_take(&managed, (uintptr_t)address);                         \
        return finish_free(real.name passed, address, managed_bytes);                              \
    }

FREE_HOOK(hipFree, (void *address), (address))
FREE_HOOK(hipFreeAsync, (void *address, hipStream_t stream), (address, stream))
FREE_HOOK(hipHostFree, (void *address), (address))
FREE_HOOK(hipFreeHost, (void *address), (address))
