/* Copies and fills. Bytes move at once, and the stream is then busy for as long as it would be. */
#include "driver.h"

/* Within the card, 200 GB/s of its own time. Copies to and from the host have engines of their own.
 */
enum { BYTES_PER_NS = 200, SMALLEST_NS = 1000 };
enum side { HOST, CARD, EITHER };

static result resolve(address pointer, size_t bytes, enum side side, char **out, bool *on_card) {
    struct block *block = side == HOST ? NULL : block_find(pointer);
    REQUIRE(pointer && (block || side != CARD), INVALID_VALUE);
    REQUIRE(!block || bytes <= block->start + block->bytes - pointer, INVALID_VALUE);
    *out = block ? block_contents(block) + (pointer - block->start) : (char *)pointer;
    *on_card = block && block->use != PINNED;
    return SUCCESS;
}

static result copy(address to, enum side to_side, address from, enum side from_side, size_t bytes,
                   struct stream *handle, bool per_thread, bool waits) {
    ENTER_STREAM(handle);
    if (!bytes) return SUCCESS;
    char *target, *source;
    bool to_card, from_card;
    TRY(resolve(to, bytes, to_side, &target, &to_card));
    TRY(resolve(from, bytes, from_side, &source, &from_card));
    if (!stream->capture) memmove(target, source, bytes);
    if (to_card && from_card) return stream_run(stream, SMALLEST_NS + bytes / BYTES_PER_NS);
    return waits ? stream_wait(stream) : SUCCESS;
}

static result fill(address to, const void *value, size_t width, size_t count, struct stream *handle,
                   bool per_thread) {
    ENTER_STREAM(handle);
    if (!count) return SUCCESS;
    struct block *block = block_find(to);
    REQUIRE(block && count <= (block->start + block->bytes - to) / width, INVALID_VALUE);
    /* Zeroing what was never written would take the host's memory for nothing. */
    bool needless = !block_granule(block)->contents && !memcmp(value, &(uint32_t){0}, width);
    if (!stream->capture && !needless) {
        char *target = block_contents(block) + (to - block->start);
        memcpy(target, value, width);
        for (size_t done = width, bytes = count * width; done < bytes; done *= 2)
            memcpy(target + done, target, MIN(done, bytes - done));
    }
    return stream_run(stream, SMALLEST_NS + count * width / BYTES_PER_NS);
}

#define COPY(name, version, abi, to_side, from_side)                                               \
    TWINS(name, version, abi, _ptds, (address to, address from, size_t bytes), (to, from, bytes)) {\
        return copy(to, to_side, from, from_side, bytes, NULL, per_thread, true);                  \
    }                                                                                              \
    TWINS(name##Async, version, abi, _ptsz,                                                        \
          (address to, address from, size_t bytes, struct stream *handle),                         \
          (to, from, bytes, handle)) {                                                             \
        return copy(to, to_side, from, from_side, bytes, handle, per_thread, false);               \
    }
COPY(cuMemcpy, 4000, , EITHER, EITHER)
COPY(cuMemcpyHtoD, 3020, _v2, CARD, HOST)
COPY(cuMemcpyDtoH, 3020, _v2, HOST, CARD)
COPY(cuMemcpyDtoD, 3020, _v2, CARD, CARD)

TWINS(cuMemcpyHtoA, 3020, _v2, _ptds,
      (struct array *array, size_t offset, address from, size_t bytes),
      (array, offset, from, bytes)) {
    address to;
    TRY(array_address(array, offset, bytes, &to));
    return copy(to, CARD, from, HOST, bytes, NULL, per_thread, true);
}

TWINS(cuMemcpyAtoH, 3020, _v2, _ptds,
      (address to, struct array *array, size_t offset, size_t bytes), (to, array, offset, bytes)) {
    address from;
    TRY(array_address(array, offset, bytes, &from));
    return copy(to, HOST, from, CARD, bytes, NULL, per_thread, true);
}

#define FILL(name, type)                                                                           \
    TWINS(name, 3020, _v2, _ptds, (address to, type value, size_t count), (to, value, count)) {    \
        return fill(to, &value, sizeof value, count, NULL, per_thread);                            \
    }                                                                                              \
    TWINS(name##Async, 3020, , _ptsz,                                                              \
          (address to, type value, size_t count, struct stream *handle),                           \
          (to, value, count, handle)) {                                                            \
        return fill(to, &value, sizeof value, count, handle, per_thread);                          \
    }
FILL(cuMemsetD8, uint8_t)
FILL(cuMemsetD16, uint16_t)
FILL(cuMemsetD32, uint32_t)
