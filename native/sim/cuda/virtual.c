/* Virtual memory. A physical allocation lasts until its last handle and its last mapping are gone,
 * and outlives every context.
 */
#include "driver.h"

#include <sys/mman.h>
#include <unistd.h>

enum { FILE_DESCRIPTOR = 1 };

struct properties {
    int type, handle_types;
    struct location location;
    void *metadata;
    unsigned char flags[8];
};

struct physical {
    struct object object;
    struct device *charged; /* NULL for host memory, and for what was imported. */
    struct properties properties;
    uint64_t bytes;
    int handles, mappings;
    bool shared;    /* Exported or imported. */
    char *contents; /* What it held when it was last unmapped, until it is mapped again. */
};

struct mapping {
    struct object object;
    address start;
    uint64_t bytes;
    struct physical *physical;
};

#define ENTER_PHYSICAL(physical)                                                                   \
    ENTER();                                                                                       \
    REQUIRE(IS(physical, PHYSICAL) && physical->handles, INVALID_VALUE)

static struct physical *physical_new(struct properties properties, uint64_t bytes) {
    struct physical *physical = object_new(PHYSICAL, sizeof *physical, NULL);
    physical->properties = properties;
    physical->bytes = bytes;
    physical->handles = 1;
    return physical;
}

static void free_if_unused(struct physical *physical) {
    if (physical->handles || physical->mappings) return;
    if (physical->charged) card_give(&physical->charged->card, physical->bytes);
    if (physical->contents) contents_free(physical->contents, physical->bytes);
    object_free(physical);
}

bool virtual_memory_is_shared(void) {
    EACH(struct physical, physical, PHYSICAL)
        if (physical->shared) return true;
    return false;
}

/* Copies nothing, and leaves zeros behind. Linux before 5.7 refuses, and the contents stay put. */
static void move_pages(char *from, char *to, uint64_t bytes) {
    enum { DONT_UNMAP = 4 };
    mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED | DONT_UNMAP, to);
}

/* Contents follow a physical allocation from one address to the next. */
static void take_contents_along(const struct mapping *mapping) {
    struct block *block = block_find(mapping->start);
    struct physical *physical = mapping->physical;
    if (!block->contents) return;
    if (!physical->contents) physical->contents = need(contents_new(physical->bytes));
    move_pages(block->contents + (mapping->start - block->start), physical->contents,
               mapping->bytes);
}

static struct mapping *mapping_in(address start, uint64_t bytes) {
    EACH(struct mapping, mapping, MAPPING)
        if (mapping->start < start + bytes && start < mapping->start + mapping->bytes)
            return mapping;
    return NULL;
}

API(cuMemGetAllocationGranularity, 10020, , size_t *out, const struct properties *properties,
    UNUSED int option) {
    ENTER();
    REQUIRE(properties, INVALID_VALUE);
    return ANSWER(out, GRANULE);
}

API(cuMemAddressReserve, 10020, , address *out, size_t bytes, UNUSED size_t alignment,
    UNUSED address hint, uint64_t flags) {
    ENTER();
    REQUIRE(out && bytes && bytes % GRANULE == 0 && !flags, INVALID_VALUE);
    struct block *block = block_new(RESERVED, bytes, NULL);
    REQUIRE(block, OUT_OF_MEMORY);
    *out = block->start;
    return SUCCESS;
}

API(cuMemAddressFree, 10020, , address start, size_t bytes) {
    ENTER();
    struct block *block = block_find(start);
    REQUIRE(block && block->use == RESERVED && block->start == start && block->bytes == bytes &&
                !mapping_in(start, bytes),
            INVALID_VALUE);
    block_forget(block);
    return SUCCESS;
}

API(cuMemCreate, 10020, , struct physical **out, size_t bytes, const struct properties *properties,
    uint64_t flags) {
    ENTER();
    struct device *device;
    REQUIRE(out && properties && bytes && bytes % GRANULE == 0 && !flags, INVALID_VALUE);
    TRY(device_at(properties->location, &device));
    REQUIRE(!device || (device_join(device) && card_take(&device->card, bytes)), OUT_OF_MEMORY);
    *out = physical_new(*properties, bytes);
    (*out)->charged = device;
    return SUCCESS;
}

API(cuMemRelease, 10020, , struct physical *physical) {
    ENTER_PHYSICAL(physical);
    physical->handles--;
    free_if_unused(physical);
    return SUCCESS;
}

API(cuMemMap, 10020, , address start, size_t bytes, size_t offset, struct physical *physical,
    uint64_t flags) {
    ENTER_PHYSICAL(physical);
    struct block *block = block_find(start);
    REQUIRE(bytes && bytes <= physical->bytes && (start | bytes) % GRANULE == 0 && !offset && !flags,
            INVALID_VALUE);
    REQUIRE(block && block->use == RESERVED && bytes <= block->start + block->bytes - start &&
                !mapping_in(start, bytes),
            INVALID_VALUE);
    struct mapping *mapping = object_new(MAPPING, sizeof *mapping, NULL);
    mapping->start = start;
    mapping->bytes = bytes;
    mapping->physical = physical;
    physical->mappings++;
    block->device = physical->charged;
    if (physical->contents) {
        move_pages(physical->contents, block_contents(block) + (start - block->start), bytes);
        contents_free(physical->contents, physical->bytes);
        physical->contents = NULL;
    }
    return SUCCESS;
}

/* One call may unmap several mappings, but not part of one. */
API(cuMemUnmap, 10020, , address start, size_t bytes) {
    ENTER();
    REQUIRE(mapping_in(start, bytes), INVALID_VALUE);
    struct mapping *first = mapping_in(start, 1), *last = mapping_in(start + bytes - 1, 1);
    REQUIRE(!first || first->start == start, INVALID_VALUE);
    REQUIRE(!last || last->start + last->bytes == start + bytes, INVALID_VALUE);
    EACH(struct mapping, mapping, MAPPING) {
        if (mapping->start - start >= bytes) continue;
        take_contents_along(mapping);
        mapping->physical->mappings--;
        free_if_unused(mapping->physical);
        object_free(mapping);
    }
    return SUCCESS;
}

API(cuMemSetAccess, 10020, , address start, size_t bytes, const void *access, size_t count) {
    ENTER();
    return access && count && mapping_in(start, bytes) ? SUCCESS : INVALID_VALUE;
}

API(cuMemRetainAllocationHandle, 11000, , struct physical **out, address pointer) {
    ENTER();
    struct mapping *mapping = mapping_in(pointer, 1);
    REQUIRE(out && mapping, INVALID_VALUE);
    *out = mapping->physical;
    (*out)->handles++;
    return SUCCESS;
}

API(cuMemGetAllocationPropertiesFromHandle, 10020, , struct properties *out,
    struct physical *physical) {
    ENTER_PHYSICAL(physical);
    return ANSWER(out, physical->properties);
}

/* The descriptor carries the size and properties. It neither shares the bytes nor keeps them. */
API(cuMemExportToShareableHandle, 10020, , int *out, struct physical *physical, int type,
    UNUSED uint64_t flags) {
    ENTER_PHYSICAL(physical);
    REQUIRE(out && type == FILE_DESCRIPTOR && physical->properties.handle_types & type,
            INVALID_VALUE);
    physical->shared = true;
    *out = memfd_create("simulated allocation", MFD_CLOEXEC);
    return write(*out, physical, sizeof *physical) == sizeof *physical ? SUCCESS : UNKNOWN;
}

API(cuMemImportFromShareableHandle, 10020, , struct physical **out, intptr_t fd, int type) {
    ENTER();
    struct physical exported;
    REQUIRE(out && type == FILE_DESCRIPTOR, INVALID_VALUE);
    REQUIRE(pread((int)fd, &exported, sizeof exported, 0) == sizeof exported, INVALID_VALUE);
    *out = physical_new(exported.properties, exported.bytes);
    (*out)->shared = true;
    return SUCCESS;
}
