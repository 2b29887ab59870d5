/* Arrays and mipmaps: they take memory, with rows padded, and the first row can hold contents. */
#include "driver.h"

enum { LAYERED = 0x1, CUBEMAP = 0x4, SPARSE = 0x40, DEFERRED_MAPPING = 0x80, ROW_ALIGNMENT = 512 };

struct shape_2d {
    size_t width, height;
    unsigned format, channels;
};

struct shape {
    size_t width, height, depth;
    unsigned format, channels, flags;
};

struct array {
    struct object object;
    struct shape shape;
    uint64_t needed_bytes, own_bytes;
    struct block *contents; /* Made when first copied to or from. */
};

static unsigned channel_bytes(unsigned format) {
    switch (format) {
    case 0x01: case 0x08: return 1;
    case 0x02: case 0x09: case 0x10: return 2;
    case 0x03: case 0x0a: case 0x20: return 4;
    default: return 0;
    }
}

static result create(struct array **out, const struct shape *shape, unsigned levels) {
    ENTER_CONTEXT();
    REQUIRE(out && shape && shape->width && levels, INVALID_VALUE);
    REQUIRE(shape->width <= 1 << 28 && shape->height <= 1 << 17 && shape->depth <= 1 << 14,
            INVALID_VALUE);
    REQUIRE(shape->channels == 1 || shape->channels == 2 || shape->channels == 4, INVALID_VALUE);
    uint64_t element_bytes = channel_bytes(shape->format) * shape->channels, bytes = 0;
    REQUIRE(element_bytes, INVALID_VALUE);
    TRY(capture_forbids_unsafe_call());
    bool flat = shape->flags & (LAYERED | CUBEMAP);
    size_t longest = MAX(MAX(shape->width, shape->height), flat ? 0 : shape->depth);
    for (unsigned level = 0; level < levels && longest >> level; level++)
        bytes += round_up(MAX(1, shape->width >> level) * element_bytes, ROW_ALIGNMENT) *
                 MAX(1, shape->height >> level) * MAX(1, shape->depth >> (flat ? 0 : level));
    bytes = round_up(bytes, bytes > MIB ? GRANULE : ROW_ALIGNMENT);
    uint64_t own_bytes = shape->flags & (SPARSE | DEFERRED_MAPPING) ? 0 : bytes;
    REQUIRE(card_take(&context->device->card, own_bytes), OUT_OF_MEMORY);
    *out = object_new(ARRAY, sizeof **out, context);
    (*out)->shape = *shape;
    (*out)->needed_bytes = bytes;
    (*out)->own_bytes = own_bytes;
    return SUCCESS;
}

static void destroy(struct array *array) {
    card_give(&array->object.context->device->card, array->own_bytes);
    if (array->contents) block_forget(array->contents);
    object_free(array);
}

/* The address at which copies find these bytes of an array's first row. */
result array_address(struct array *array, size_t offset, size_t bytes, address *out) {
    ENTER();
    REQUIRE(IS(array, ARRAY), INVALID_HANDLE);
    const struct shape *shape = &array->shape;
    uint64_t row_bytes = shape->width * channel_bytes(shape->format) * shape->channels;
    REQUIRE(array->own_bytes && offset <= row_bytes && bytes <= row_bytes - offset, INVALID_VALUE);
    if (!array->contents)
        array->contents = block_new(IN_ARRAY, row_bytes, array->object.context->device);
    REQUIRE(array->contents, OUT_OF_MEMORY);
    return ANSWER(out, array->contents->start + offset);
}

void arrays_drop(struct context *context) {
    EACH(struct array, array, ARRAY)
        if (array->object.context == context) destroy(array);
}

API(cuArrayCreate, 3020, _v2, struct array **out, const struct shape_2d *flat) {
    REQUIRE(flat, INVALID_VALUE);
    struct shape shape = {flat->width, flat->height, 0, flat->format, flat->channels, 0};
    return create(out, &shape, 1);
}

API(cuArray3DCreate, 3020, _v2, struct array **out, const struct shape *shape) {
    return create(out, shape, 1);
}

API(cuArrayCreate, 2000, , struct array **out, const unsigned *narrow) {
    REQUIRE(narrow, INVALID_VALUE);
    return create(out, &(struct shape){narrow[0], narrow[1], 0, narrow[2], narrow[3], 0}, 1);
}

API(cuArray3DCreate, 2000, , struct array **out, const unsigned *narrow) {
    REQUIRE(narrow, INVALID_VALUE);
    struct shape shape = {narrow[0], narrow[1], narrow[2], narrow[3], narrow[4], narrow[5]};
    return create(out, &shape, 1);
}

API(cuMipmappedArrayCreate, 5000, , struct array **out, const struct shape *shape, unsigned levels) {
    return create(out, shape, levels);
}

API(cuArrayDestroy, 2000, , struct array *array) {
    ENTER();
    REQUIRE(IS(array, ARRAY), INVALID_HANDLE);
    destroy(array);
    return SUCCESS;
}

API(cuMipmappedArrayDestroy, 5000, , struct array *array) { return cuArrayDestroy(array); }

API(cuArray3DGetDescriptor, 3020, _v2, struct shape *out, struct array *array) {
    ENTER();
    REQUIRE(IS(array, ARRAY), INVALID_HANDLE);
    return ANSWER(out, array->shape);
}

API(cuArrayGetMemoryRequirements, 11060, , size_t *out, struct array *array, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(out && IS(array, ARRAY) && array->shape.flags & DEFERRED_MAPPING, INVALID_VALUE);
    out[0] = array->needed_bytes;
    out[1] = 65536; /* The alignment. */
    return SUCCESS;
}

API(cuMipmappedArrayGetMemoryRequirements, 11060, , size_t *out, struct array *array, int ordinal) {
    return cuArrayGetMemoryRequirements(out, array, ordinal);
}
