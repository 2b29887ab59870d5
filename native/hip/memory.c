#include "hip/memory.h"

#include <sched.h>

#include "core/slice.h"
#include "hip/kernel.h"
#include "hip/sizes.h"

#define PAGE_BYTES 4096
/* HSA asks the kernel for a program's memory in blocks of at least this size. */
#define SMALLEST_BLOCK_BYTES (2 * MIB)
#define OVERDRAFT_BYTES (8 * MIB)

_Thread_local unsigned own_refusals;

static struct sizes allocations;

/* HSA answers a refusal by emptying its caches and asking again. The two count as one. */
static _Thread_local uint64_t expected_retry_bytes;

COLD void memory_note_refusal(uint64_t bytes)
{
    own_refusals++;
    vram_note_refusal(bytes);
}

bool memory_claim(struct claim *claim, uint64_t bytes)
{
    bytes = size_round(bytes, PAGE_BYTES);
    if (likely(vram_claim(claim, bytes)))
        return true;
    /* What is in the way may be another thread's claim, about to be withdrawn. */
    sched_yield();
    return vram_claim(claim, bytes);
}

/* What is smaller than any block is the runtime's own, for a queue or its code. HIP crashes if it
 * cannot have that, so it may take a full slice a little past its ceiling. */
static COLD bool overdraw(struct claim *claim, uint64_t bytes)
{
    bytes = size_round(bytes, PAGE_BYTES);
    if (bytes >= SMALLEST_BLOCK_BYTES || vram_used() + bytes > slice_vram_bytes() + OVERDRAFT_BYTES)
        return false;
    vram_charge(bytes);
    claim->bytes = bytes;
    return true;
}

static COLD int refuse(uint64_t bytes)
{
    bool is_retry = bytes == expected_retry_bytes;
    expected_retry_bytes = is_retry ? 0 : bytes;
    if (!is_retry)
        memory_note_refusal(bytes);
    errno = ENOMEM;
    return -1;
}

int memory_allocate(int file, unsigned long request,
                    struct kfd_ioctl_alloc_memory_of_gpu_args *arguments)
{
    if (!(arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM))
        return kernel_ask(file, request, arguments);
    struct claim claim;
    if (!memory_claim(&claim, arguments->size) && !overdraw(&claim, arguments->size))
        return refuse(arguments->size);
    expected_retry_bytes = 0;
    int result = kernel_ask(file, request, arguments);
    if (result == 0 && unlikely(!sizes_add(&allocations, arguments->handle, claim.bytes))) {
        kernel_ask(file, AMDKFD_IOC_FREE_MEMORY_OF_GPU,
                   &(struct kfd_ioctl_free_memory_of_gpu_args){arguments->handle});
        result = refuse(arguments->size);
    }
    vram_settle(&claim, result == 0 ? claim.bytes : 0);
    return result;
}

int memory_free(int file, unsigned long request, struct kfd_ioctl_free_memory_of_gpu_args *arguments)
{
    uint64_t bytes = sizes_take(&allocations, arguments->handle);
    int result = kernel_ask(file, request, arguments);
    if (likely(result == 0))
        vram_refund(bytes);
    else if (bytes)
        sizes_add(&allocations, arguments->handle, bytes);
    return result;
}
