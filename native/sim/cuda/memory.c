/* Linear, pitched, managed and host memory. */
#include "driver.h"

#include <unistd.h>

enum { ALIGNMENT = 512 };

static result allocate(enum use use, address *out, uint64_t bytes) {
    ENTER_CONTEXT();
    REQUIRE(out && bytes, INVALID_VALUE);
    TRY(capture_forbids_unsafe_call());
    struct block *block =
        use == PINNED ? block_new(use, bytes, context->device) : block_charged(use, bytes, context);
    REQUIRE(block, OUT_OF_MEMORY);
    block->context = context;
    *out = block->start;
    return SUCCESS;
}

result memory_free(struct block *block) {
    switch (block->use) {
    case LINEAR:
    case MANAGED:
    case SLAB: block_refund(block); return SUCCESS;
    case POOLED: pool_put_back(block->pool, block->bytes); break;
    case IN_GRAPH:
        /* The address stays the graph's, for its next launch. */
        REQUIRE(block->backed, INVALID_VALUE);
        block->backed = false;
        block->device->graph_memory.used_bytes -= block->bytes;
        return SUCCESS;
    case RESERVED: return INVALID_VALUE;
    default: break;
    }
    block_forget(block);
    return SUCCESS;
}

static void drop_block(struct block *block, void *context) {
    if (block->context == context) memory_free(block);
}

void memory_drop(struct context *context) { blocks_each(drop_block, context); }

API(cuMemAlloc, 3020, _v2, address *out, size_t bytes) { return allocate(LINEAR, out, bytes); }

API(cuMemAllocManaged, 6000, , address *out, size_t bytes, unsigned flags) {
    REQUIRE(flags == 1 || flags == 2, INVALID_VALUE);
    return allocate(MANAGED, out, bytes);
}

API(cuMemAllocPitch, 3020, _v2, address *out, size_t *pitch, size_t width, size_t height,
    unsigned element) {
    REQUIRE(pitch && (element == 4 || element == 8 || element == 16), INVALID_VALUE);
    uint64_t bytes;
    REQUIRE(width <= MAX_BYTES, OUT_OF_MEMORY);
    REQUIRE(!__builtin_mul_overflow(round_up(width, ALIGNMENT), height, &bytes), OUT_OF_MEMORY);
    TRY(allocate(LINEAR, out, bytes));
    *pitch = round_up(width, ALIGNMENT);
    return SUCCESS;
}

API(cuMemFree, 3020, _v2, address pointer) {
    ENTER();
    if (!pointer) return SUCCESS;
    TRY(capture_forbids_unsafe_call());
    struct block *block = block_find(pointer);
    REQUIRE(block && block->start == pointer && block->use != PINNED, INVALID_VALUE);
    bool pooled = block->use == POOLED;
    TRY(memory_free(block));
    if (pooled) pools_release();
    return SUCCESS;
}

API(cuMemGetInfo, 3020, _v2, size_t *free_bytes, size_t *total_bytes) {
    ENTER_CONTEXT();
    const struct card *card = &context->device->card;
    uint64_t vram_bytes = card->file->spec.vram_bytes;
    uint64_t used_bytes = card->file->clients[card->client].used_bytes;
    if (!card->file->spec.instant) {
        card_reap(card);
        used_bytes = card_used_bytes(card);
    }
    if (free_bytes) *free_bytes = vram_bytes - MIN(vram_bytes, used_bytes);
    if (total_bytes) *total_bytes = vram_bytes;
    return SUCCESS;
}

API(cuMemGetInfo, 2000, , unsigned *free_bytes, unsigned *total_bytes) {
    size_t wide_free, wide_total;
    TRY(cuMemGetInfo_v2(&wide_free, &wide_total));
    if (free_bytes) *free_bytes = (unsigned)MIN(wide_free, UINT32_MAX);
    if (total_bytes) *total_bytes = (unsigned)MIN(wide_total, UINT32_MAX);
    return SUCCESS;
}

/* These give 32-bit addresses, which no context here has. */
API(cuMemAlloc, 2000, , UNUSED unsigned *out, UNUSED unsigned bytes) { return INVALID_CONTEXT; }
API(cuMemFree, 2000, , UNUSED unsigned pointer) { return INVALID_CONTEXT; }
API(cuMemAllocPitch, 2000, , UNUSED unsigned *out, UNUSED unsigned *pitch, UNUSED unsigned width,
    UNUSED unsigned height, UNUSED unsigned element) {
    return INVALID_CONTEXT;
}

API(cuMemAllocHost, 3020, _v2, address *out, size_t bytes) { return allocate(PINNED, out, bytes); }

API(cuMemHostAlloc, 2020, , address *out, size_t bytes, UNUSED unsigned flags) {
    return allocate(PINNED, out, bytes);
}

API(cuMemFreeHost, 2000, , address pointer) {
    ENTER();
    struct block *block = block_find(pointer);
    REQUIRE(block && block->start == pointer && block->use == PINNED, INVALID_VALUE);
    return memory_free(block);
}

API(cuMemHostRegister, 6050, _v2, void *start, size_t bytes, UNUSED unsigned flags) {
    ENTER_CONTEXT();
    return start && bytes ? SUCCESS : INVALID_VALUE;
}

API(cuMemHostUnregister, 4000, , void *start) {
    ENTER_CONTEXT();
    return start ? SUCCESS : INVALID_VALUE;
}

API(cuMemHostGetDevicePointer, 3020, _v2, address *out, void *start, UNUSED unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(start, INVALID_VALUE);
    return ANSWER(out, (address)start);
}

API(cuMemGetAddressRange, 3020, _v2, address *start, size_t *bytes, address pointer) {
    ENTER();
    struct block *block = block_find(pointer);
    REQUIRE(block, NOT_FOUND);
    if (start) *start = block->start;
    if (bytes) *bytes = block->bytes;
    return SUCCESS;
}

static result pointer_attribute(void *out, int attribute, address pointer, struct block *block) {
    REQUIRE(out, INVALID_VALUE);
    static const struct block none;
    const struct block *found = block ? block : &none;
    bool on_host = found->use == PINNED;
    switch (attribute) {
    case 1: *(void **)out = found->context; break;
    case 2: *(unsigned *)out = !block ? 0 : on_host ? 1 : 2; break;
    case 3: *(address *)out = block ? pointer : 0; break;
    case 4: *(address *)out = on_host || found->use == MANAGED ? pointer : 0; break;
    case 7: case 11: *(address *)out = found->start; break;
    case 8: *(unsigned *)out = found->use == MANAGED; break;
    case 9: *(int *)out = found->device ? (int)(found->device - devices) : -2; break;
    case 12: *(size_t *)out = found->bytes; break;
    case 17: *(void **)out = found->pool; break;
    default: return NOT_SUPPORTED;
    }
    return SUCCESS;
}

API(cuPointerGetAttribute, 4000, , void *out, int attribute, address pointer) {
    ENTER();
    struct block *block = block_find(pointer);
    return block ? pointer_attribute(out, attribute, pointer, block) : INVALID_VALUE;
}

API(cuPointerGetAttributes, 7000, , unsigned count, int *attributes, void **out, address pointer) {
    ENTER();
    REQUIRE(attributes && out, INVALID_VALUE);
    for (unsigned index = 0; index < count; index++)
        TRY(pointer_attribute(out[index], attributes[index], pointer, block_find(pointer)));
    return SUCCESS;
}

/* An imported block costs its importer nothing. Its contents are not shared. */
struct ipc_handle {
    uint64_t bytes, pid, unused[6];
};

API(cuIpcGetMemHandle, 4010, , struct ipc_handle *out, address pointer) {
    ENTER_CONTEXT();
    struct block *block = block_find(pointer);
    REQUIRE(block && block->use == LINEAR, INVALID_VALUE);
    block_granule(block)->shared = true;
    return ANSWER(out, (struct ipc_handle){.bytes = block->bytes, .pid = (uint64_t)getpid()});
}

API(cuIpcOpenMemHandle, 11000, _v2, address *out, struct ipc_handle handle, UNUSED unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(out && handle.bytes, INVALID_VALUE);
    REQUIRE(handle.pid != (uint64_t)getpid(), INVALID_CONTEXT);
    struct block *block = block_new(IMPORTED, handle.bytes, context->device);
    REQUIRE(block, INVALID_VALUE);
    block->shared = true;
    block->context = context;
    *out = block->start;
    return SUCCESS;
}

API(cuIpcCloseMemHandle, 4010, , address pointer) {
    ENTER_CONTEXT();
    struct block *block = block_find(pointer);
    return block && block->use == IMPORTED ? memory_free(block) : INVALID_VALUE;
}
