/* Contexts: each costs memory, and its end takes its plain allocations with it. */
#include "driver.h"

static result activate(struct context *context) {
    struct device *device = context->device;
    REQUIRE(!device->spec->lost, UNKNOWN);
    REQUIRE(device_join(device), OUT_OF_MEMORY);
    TRY(context_reset_limits(context));
    context->legacy = stream_new(context, 0);
    context->active = true;
    return SUCCESS;
}

static void deactivate(struct context *context) {
    if (!context || !context->active) return;
    context->active = false;
    streams_drop(context);
    memory_drop(context);
    arrays_drop(context);
    modules_drop(context);
    card_give(&context->device->card, context->own_bytes);
    context->own_bytes = 0;
}

static struct context *context_new(struct device *device, unsigned flags) {
    struct context *context = object_new(CONTEXT, sizeof *context, NULL);
    context->device = device;
    context->flags = flags;
    return context;
}

static result retain_primary(struct device *device) {
    if (!device->primary) device->primary = context_new(device, device->primary_flags);
    if (!device->primary->active) TRY(activate(device->primary));
    device->primary_users++;
    return SUCCESS;
}

static result release_primary(struct device *device) {
    REQUIRE(device->primary_users > 0, INVALID_CONTEXT);
    if (--device->primary_users == 0) deactivate(device->primary);
    return SUCCESS;
}

API(cuDevicePrimaryCtxRetain, 7000, , struct context **out, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(out, INVALID_VALUE);
    TRY(retain_primary(device));
    *out = device->primary;
    return SUCCESS;
}

API(cuDevicePrimaryCtxRelease, 11000, _v2, int ordinal) {
    ENTER_DEVICE(ordinal);
    return release_primary(device);
}

/* A reset does not release: those who retained the context must still do that. */
API(cuDevicePrimaryCtxReset, 11000, _v2, int ordinal) {
    ENTER_DEVICE(ordinal);
    deactivate(device->primary);
    return SUCCESS;
}

API(cuDevicePrimaryCtxSetFlags, 11000, _v2, int ordinal, unsigned flags) {
    ENTER_DEVICE(ordinal);
    device->primary_flags = flags;
    return SUCCESS;
}

API(cuDevicePrimaryCtxGetState, 7000, , int ordinal, unsigned *flags, int *active) {
    ENTER_DEVICE(ordinal);
    REQUIRE(flags && active, INVALID_VALUE);
    *flags = device->primary_flags;
    *active = device->primary && device->primary->active;
    return SUCCESS;
}

API(cuCtxCreate, 3020, _v2, struct context **out, unsigned flags, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(out && context_depth < MAX_DEPTH, INVALID_VALUE);
    struct context *context = context_new(device, flags);
    result problem = activate(context);
    if (problem)
        object_free(context);
    else
        *out = context_stack[++context_depth] = context;
    return problem;
}

API(cuCtxCreate, 11040, _v3, struct context **out, UNUSED void *affinities, UNUSED int count,
    unsigned flags, int ordinal) {
    return cuCtxCreate_v2(out, flags, ordinal);
}

API(cuCtxCreate, 12050, _v4, struct context **out, UNUSED void *parameters, unsigned flags,
    int ordinal) {
    return cuCtxCreate_v2(out, flags, ordinal);
}

API(cuCtxDestroy, 4000, _v2, struct context *context) {
    ENTER();
    REQUIRE(IS(context, CONTEXT) && context != context->device->primary && !context->green,
            INVALID_CONTEXT);
    deactivate(context);
    object_free(context);
    if (context_stack[context_depth] == context) context_depth--;
    return SUCCESS;
}

/* A green context is another name for the primary one, which it retains. */
API(cuGreenCtxCreate, 12040, , struct context **out, UNUSED void *resources, int ordinal,
    unsigned flags) {
    ENTER_DEVICE(ordinal);
    REQUIRE(out, INVALID_VALUE);
    TRY(retain_primary(device));
    *out = context_new(device, flags);
    (*out)->green = (*out)->active = true;
    return SUCCESS;
}

API(cuGreenCtxDestroy, 12040, , struct context *context) {
    ENTER();
    REQUIRE(IS(context, CONTEXT) && context->green, INVALID_CONTEXT);
    object_free(context);
    return release_primary(context->device);
}

API(cuCtxFromGreenCtx, 12040, , struct context **out, struct context *context) {
    ENTER();
    REQUIRE(out && IS(context, CONTEXT) && context->green, INVALID_CONTEXT);
    *out = context;
    return SUCCESS;
}

#define ENTER_GIVEN(context)                                                                       \
    ENTER();                                                                                       \
    TRY(context ? context_check(context) : context_current(&context))

API(cuCtxGetDevice, 13000, _v2, int *out, struct context *context) {
    ENTER_GIVEN(context);
    return ANSWER(out, (int)(context->device - devices));
}

API(cuCtxSynchronize, 13000, _v2, struct context *context) {
    ENTER_GIVEN(context);
    TRY(capture_forbids_context(context));
    TRY(queue_wait(context->device, context->ticket));
    pools_release();
    return SUCCESS;
}

API(cuCtxGetId, 12000, , struct context *context, uint64_t *out) {
    ENTER_GIVEN(context);
    return ANSWER(out, context->legacy ? context->legacy->object.id : context->object.id);
}

API(cuCtxGetApiVersion, 3020, , struct context *context, unsigned *out) {
    ENTER_GIVEN(context);
    return ANSWER(out, 3020);
}

API(cuCtxGetFlags, 7000, , unsigned *out) {
    ENTER_CONTEXT();
    return ANSWER(out, context->flags);
}

API(cuCtxGetStreamPriorityRange, 5050, , int *least, int *greatest) {
    ENTER_CONTEXT();
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return SUCCESS;
}

API(cuCtxCreate, 2000, , struct context **out, unsigned flags, int ordinal) {
    return cuCtxCreate_v2(out, flags, ordinal);
}
API(cuDevicePrimaryCtxSetFlags, 7000, , int ordinal, unsigned flags) {
    return cuDevicePrimaryCtxSetFlags_v2(ordinal, flags);
}
API(cuDevicePrimaryCtxRelease, 7000, , int ordinal) { return cuDevicePrimaryCtxRelease_v2(ordinal); }
API(cuDevicePrimaryCtxReset, 7000, , int ordinal) { return cuDevicePrimaryCtxReset_v2(ordinal); }
API(cuCtxDestroy, 2000, , struct context *context) { return cuCtxDestroy_v2(context); }
API(cuCtxGetDevice, 2000, , int *out) { return cuCtxGetDevice_v2(out, NULL); }
API(cuCtxSynchronize, 2000, , void) { return cuCtxSynchronize_v2(NULL); }
