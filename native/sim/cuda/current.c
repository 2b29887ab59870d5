/* Which context and stream a call means, and the limits of that context. */
#include "driver.h"

enum { STACK_LIMIT, PRINTF_LIMIT, HEAP_LIMIT, LIMITS = 7 };
enum { LEGACY = 1, PER_THREAD = 2 };
static const uint64_t default_limits[LIMITS] = {1024, MIB, 8 * MIB, 2, 2048, 64, 0};

_Thread_local struct context *context_stack[MAX_DEPTH + 1]; /* The bottom is always NULL. */
_Thread_local int context_depth;

result context_check(struct context *context) {
    REQUIRE(context, INVALID_CONTEXT);
    REQUIRE(IS(context, CONTEXT) && context->active, CONTEXT_IS_DESTROYED);
    return context->device->spec->lost ? UNKNOWN : SUCCESS;
}

result context_current(struct context **out) {
    *out = context_stack[context_depth];
    TRY(context_check(*out));
    if ((*out)->green) *out = (*out)->device->primary;
    return SUCCESS;
}

static uint64_t limits_bytes(const struct spec *spec, const uint64_t *limits) {
    uint64_t threads = (uint64_t)spec->multiprocessors * spec->threads_per_multiprocessor;
    return limits[STACK_LIMIT] * threads + limits[PRINTF_LIMIT] + limits[HEAP_LIMIT];
}

/* Makes the context's own memory what its limits need. */
static result resize(struct context *context) {
    const struct spec *spec = context->device->spec;
    uint64_t bytes = spec->context_bytes + limits_bytes(spec, context->limits);
    bytes -= MIN(bytes, limits_bytes(spec, default_limits));
    if (bytes > context->own_bytes)
        REQUIRE(card_take(&context->device->card, bytes - context->own_bytes), OUT_OF_MEMORY);
    else
        card_give(&context->device->card, context->own_bytes - bytes);
    context->own_bytes = bytes;
    return SUCCESS;
}

result context_reset_limits(struct context *context) {
    memcpy(context->limits, default_limits, sizeof default_limits);
    return resize(context);
}

static result set_limit(struct context *context, unsigned limit, uint64_t value) {
    uint64_t before = context->limits[limit];
    context->limits[limit] = value;
    result problem = resize(context);
    if (problem) context->limits[limit] = before;
    return problem;
}

/* A kernel that needs more stack gets it for every thread of the card, and it stays that large. */
result context_grow_stack(struct context *context, uint64_t frame_bytes) {
    if (frame_bytes <= context->limits[STACK_LIMIT]) return SUCCESS;
    return set_limit(context, STACK_LIMIT, frame_bytes);
}

API(cuCtxSetLimit, 3010, , unsigned limit, size_t value) {
    ENTER_CONTEXT();
    REQUIRE(limit < LIMITS, UNSUPPORTED_LIMIT);
    REQUIRE(value <= (limit == STACK_LIMIT ? MIB / 2 : MAX_BYTES), INVALID_VALUE);
    return set_limit(context, limit, value);
}

API(cuCtxGetLimit, 3010, , size_t *out, unsigned limit) {
    ENTER_CONTEXT();
    REQUIRE(limit < LIMITS, UNSUPPORTED_LIMIT);
    return ANSWER(out, context->limits[limit]);
}

API(cuCtxPushCurrent, 4000, _v2, struct context *context) {
    ENTER();
    REQUIRE(IS(context, CONTEXT), INVALID_CONTEXT);
    REQUIRE(context_depth < MAX_DEPTH, INVALID_VALUE);
    context_stack[++context_depth] = context;
    return SUCCESS;
}

API(cuCtxPopCurrent, 4000, _v2, struct context **out) {
    REQUIRE(initialized, NOT_INITIALIZED);
    REQUIRE(context_depth > 0, INVALID_CONTEXT);
    if (out) *out = context_stack[context_depth];
    context_depth--;
    return SUCCESS;
}

API(cuCtxSetCurrent, 4000, , struct context *context) {
    ENTER();
    REQUIRE(!context || IS(context, CONTEXT), INVALID_CONTEXT);
    if (context_depth > 0) context_depth--;
    if (context) context_stack[++context_depth] = context;
    return SUCCESS;
}

API(cuCtxGetCurrent, 4000, , struct context **out) {
    REQUIRE(initialized, NOT_INITIALIZED);
    return ANSWER(out, context_stack[context_depth]);
}

API(cuCtxPushCurrent, 2000, , struct context *context) { return cuCtxPushCurrent_v2(context); }
API(cuCtxPopCurrent, 2000, , struct context **out) { return cuCtxPopCurrent_v2(out); }

struct stream *stream_new(struct context *context, unsigned flags) {
    struct stream *stream = object_new(STREAM, sizeof *stream, context);
    stream->flags = flags;
    stream->channel = (int)(context->device->streams_made++ % CHANNELS);
    return stream;
}

static struct stream *thread_stream(struct context *context) {
    static _Thread_local struct {
        struct stream *stream;
        uint64_t id;
    } kept[MAX_CARDS];
    __typeof__(*kept) *own = &kept[context->device - devices];
    if (!IS(own->stream, STREAM) || own->stream->object.id != own->id ||
        own->stream->object.context != context) {
        own->stream = stream_new(context, 0);
        own->id = own->stream->object.id;
    }
    return own->stream;
}

result stream_find(struct stream *handle, bool per_thread, struct stream **out) {
    uintptr_t number = handle ? (uintptr_t)handle : per_thread ? PER_THREAD : LEGACY;
    if (number > PER_THREAD) {
        REQUIRE(IS(handle, STREAM), INVALID_HANDLE);
        *out = handle;
        return context_check(handle->object.context);
    }
    struct context *context;
    TRY(context_current(&context));
    *out = number == LEGACY ? context->legacy : thread_stream(context);
    return SUCCESS;
}
