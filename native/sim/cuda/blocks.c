/* Addresses. A freed one is the next to be given out, which is the hard case for an interposer.
 *
 * Each power-of-two size has a region of its own, so finding the block around any address takes
 * constant time. The regions are not mapped: as on a real card, the host cannot read them.
 * Managed and pinned memory, which the host can read, is really mapped and kept in a list.
 */
#include "driver.h"

#include <sys/mman.h>

#define BASE (UINT64_C(1) << 44)
enum { REGION_SHIFT = 41, SMALLEST_SHIFT = 9, CLASSES = 32 };

static struct size_class {
    struct block **blocks;
    uint32_t count, capacity, first_free; /* `first_free` counts from 1. */
} classes[CLASSES];

struct host_block {
    struct object object;
    struct block block;
};

/* One granule, in which a context packs small blocks of one size. */
struct slab {
    struct block *granule;
    struct slab *next, **link; /* In its context's list, while it has room. */
    int shift;
    uint32_t count, live, first_free;
    struct block blocks[GRANULE >> SMALLEST_SHIFT];
};
static struct slab *spare_slabs;

static int shift_for(uint64_t bytes) {
    return bytes <= 1 << SMALLEST_SHIFT ? SMALLEST_SHIFT : 64 - __builtin_clzll(bytes - 1);
}

/* Whole granules of the host's memory, which cost nothing until they are written. */
char *contents_new(uint64_t bytes) {
    bytes = round_up(bytes, GRANULE);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *start = mmap(NULL, bytes + GRANULE, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED) return NULL;
    size_t before = round_up((address)start, GRANULE) - (address)start;
    if (before) munmap(start, before);
    munmap(start + before + bytes, GRANULE - before);
    return start + before;
}

void contents_free(char *contents, uint64_t bytes) { munmap(contents, round_up(bytes, GRANULE)); }

static struct block *host_block_new(enum use use, uint64_t bytes, struct device *device) {
    char *start = contents_new(bytes);
    if (!start) return NULL;
    struct host_block *host = object_new(HOST_BLOCK, sizeof *host, NULL);
    host->block = (struct block){
        .use = use, .start = (address)start, .bytes = bytes, .device = device, .contents = start};
    return &host->block;
}

struct block *block_new(enum use use, uint64_t bytes, struct device *device) {
    if (bytes > MAX_BYTES) return NULL;
    if (use == MANAGED || use == PINNED) return host_block_new(use, bytes, device);
    int shift = shift_for(bytes);
    struct size_class *class = &classes[shift - SMALLEST_SHIFT];
    uint64_t index = class->first_free ? class->first_free - 1 : class->count;
    if (index >> (REGION_SHIFT - shift)) return NULL;
    if (class->first_free) {
        class->first_free = class->blocks[index]->next_free;
    } else {
        if (class->count == class->capacity) {
            class->capacity = MAX(64, 2 * class->capacity);
            class->blocks = need(realloc(class->blocks, class->capacity * sizeof *class->blocks));
        }
        class->blocks[class->count++] = need(malloc(sizeof(struct block)));
    }
    address start = BASE + ((address)(shift - SMALLEST_SHIFT) << REGION_SHIFT) + (index << shift);
    *class->blocks[index] =
        (struct block){.use = use, .start = start, .bytes = bytes, .device = device};
    return class->blocks[index];
}

static struct size_class *locate(address pointer, uint64_t *index) {
    uint64_t number = (pointer - BASE) >> REGION_SHIFT;
    if (number >= CLASSES) return NULL;
    *index = (pointer & ((UINT64_C(1) << REGION_SHIFT) - 1)) >> (number + SMALLEST_SHIFT);
    return &classes[number];
}

struct block *block_find(address pointer) {
    uint64_t index;
    struct size_class *class = locate(pointer, &index);
    if (class && index < class->count) {
        struct block *block = class->blocks[index];
        if (block->use == SLAB) {
            index = (pointer - block->start) >> block->slab->shift;
            if (index >= block->slab->count) return NULL;
            block = &block->slab->blocks[index];
        }
        return block->use != FREE && pointer - block->start < block->bytes ? block : NULL;
    }
    EACH(struct host_block, host, HOST_BLOCK)
        if (pointer - host->block.start < host->block.bytes) return &host->block;
    return NULL;
}

/* The granule that a small block is in. Any other block is its own. */
struct block *block_granule(struct block *block) {
    return block->slab ? block->slab->granule : block;
}

char *block_contents(struct block *block) {
    struct block *granule = block_granule(block);
    if (!granule->contents) granule->contents = need(contents_new(granule->bytes));
    return granule->contents + (block->start - granule->start);
}

void block_forget(struct block *block) {
    if (block->contents) contents_free(block->contents, block->bytes);
    if (block->use == MANAGED || block->use == PINNED) {
        object_free((char *)block - offsetof(struct host_block, block));
        return;
    }
    uint64_t index = 0;
    struct size_class *class = locate(block->start, &index);
    block->use = FREE;
    block->next_free = class->first_free;
    class->first_free = (uint32_t)index + 1;
}

static struct block *whole_granules(enum use use, uint64_t bytes, struct context *context) {
    struct block *block = block_new(use, bytes, context->device);
    if (!block) return NULL;
    block->context = context;
    if (card_take(&context->device->card, round_up(bytes, GRANULE))) return block;
    block_forget(block);
    return NULL;
}

static void list_slab(struct slab *slab) {
    slab->link = &slab->granule->context->slabs[slab->shift - SMALLEST_SHIFT];
    slab->next = *slab->link;
    if (slab->next) slab->next->link = &slab->next;
    *slab->link = slab;
}

static void unlist_slab(struct slab *slab) {
    if (slab->link && (*slab->link = slab->next)) slab->next->link = slab->link;
    slab->link = NULL;
}

static struct slab *slab_new(int shift, struct context *context) {
    struct block *granule = whole_granules(SLAB, GRANULE, context);
    if (!granule) return NULL;
    struct slab *slab = granule->slab = spare_slabs ? spare_slabs : need(calloc(1, sizeof *slab));
    spare_slabs = slab->next;
    slab->granule = granule;
    slab->shift = shift;
    slab->count = slab->live = slab->first_free = 0;
    list_slab(slab);
    return slab;
}

/* A block for which the card gives up exactly the granules that its addresses touch. */
struct block *block_charged(enum use use, uint64_t bytes, struct context *context) {
    if (use != LINEAR || bytes > MIB) return whole_granules(use, bytes, context);
    int shift = shift_for(bytes);
    struct slab *slab = context->slabs[shift - SMALLEST_SHIFT];
    if (!slab && !(slab = slab_new(shift, context))) return NULL;
    uint32_t index = slab->first_free ? slab->first_free - 1 : slab->count++;
    struct block *block = &slab->blocks[index];
    if (slab->first_free) slab->first_free = block->next_free;
    if (++slab->live == GRANULE >> shift) unlist_slab(slab);
    *block = (struct block){.use = use,
                            .start = slab->granule->start + ((address)index << shift),
                            .bytes = bytes,
                            .device = context->device,
                            .context = context,
                            .slab = slab};
    return block;
}

void block_refund(struct block *block) {
    struct slab *slab = block->slab;
    if (slab && block->use != SLAB && --slab->live) {
        block->use = FREE;
        block->next_free = slab->first_free;
        slab->first_free = (uint32_t)(block - slab->blocks) + 1;
        if (!slab->link) list_slab(slab);
        return;
    }
    if (slab) {
        unlist_slab(slab);
        slab->next = spare_slabs;
        spare_slabs = slab;
        block = slab->granule;
    }
    card_give(&block->device->card, round_up(block->bytes, GRANULE));
    block_forget(block);
}

/* Visits a granule of small blocks as one. */
void blocks_each(void (*visit)(struct block *, void *), void *argument) {
    for (struct size_class *class = classes; class < classes + CLASSES; class++)
        for (uint32_t index = 0; index < class->count; index++)
            if (class->blocks[index]->use != FREE) visit(class->blocks[index], argument);
    EACH(struct host_block, host, HOST_BLOCK) visit(&host->block, argument);
}
