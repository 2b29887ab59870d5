/* Streams and events. An event is a time on the card's clock, so the time between two includes
 * whatever other processes ran in between.
 */
#include "driver.h"

enum { NON_BLOCKING = 1, DISABLE_TIMING = 2 };

/* `function` is NULL for anything but a kernel. */
result stream_run_task(struct stream *stream, struct function *function, struct task task) {
    TRY(capture_forbids_stream(stream));
    if (stream->capture) {
        graph_run(stream->capture, function, task.length_ns);
        return SUCCESS;
    }
    if (function) TRY(context_grow_stack(stream->object.context, function->frame_bytes));
    return queue_submit(stream, task);
}

/* Work that occupies the whole card. */
result stream_run(struct stream *stream, uint64_t length_ns) {
    return stream_run_task(stream, NULL, (struct task){.length_ns = length_ns, .blocks = NEVER});
}

static result may_observe(struct stream *stream) {
    TRY(capture_forbids_stream(stream));
    if (!stream->capture) return capture_forbids_unsafe_call();
    stream->capture->invalidated = true;
    return STREAM_CAPTURE_UNSUPPORTED;
}

result stream_wait(struct stream *stream) {
    TRY(may_observe(stream));
    return queue_wait(stream->object.context->device, stream_ticket(stream));
}

static void stream_destroy(struct stream *stream) {
    struct graph *graph = stream->capture;
    if (graph && graph->origin == stream) {
        capture_close(graph);
        graph_destroy(graph);
    }
    object_free(stream);
}

void streams_drop(struct context *context) {
    EACH(struct stream, stream, STREAM)
        if (stream->object.context == context) stream_destroy(stream);
    EACH(struct event, event, EVENT) {
        if (event->object.context != context) continue;
        queue_forget(event);
        object_free(event);
    }
}

API(cuStreamCreateWithPriority, 5050, , struct stream **out, unsigned flags, int priority) {
    ENTER_CONTEXT();
    REQUIRE(out && flags <= NON_BLOCKING, INVALID_VALUE);
    *out = stream_new(context, flags);
    (*out)->priority = priority;
    return SUCCESS;
}

API(cuStreamCreate, 2000, , struct stream **out, unsigned flags) {
    return cuStreamCreateWithPriority(out, flags, 0);
}

API(cuStreamDestroy, 4000, _v2, struct stream *stream) {
    ENTER();
    REQUIRE(IS(stream, STREAM), INVALID_HANDLE);
    stream_destroy(stream);
    return SUCCESS;
}

API(cuStreamDestroy, 2000, , struct stream *stream) { return cuStreamDestroy_v2(stream); }

#define STREAM_READING(name, version, type, value)                                                 \
    TWINS(name, version, , _ptsz, (struct stream *handle, type *out), (handle, out)) {             \
        ENTER_STREAM(handle);                                                                      \
        return ANSWER(out, value);                                                                 \
    }
STREAM_READING(cuStreamGetFlags, 5050, unsigned, stream->flags)
STREAM_READING(cuStreamGetPriority, 5050, int, stream->priority)
STREAM_READING(cuStreamGetId, 12000, uint64_t, stream->object.id)
STREAM_READING(cuStreamGetCtx, 9020, struct context *, stream->object.context)
STREAM_READING(cuStreamGetDevice, 12080, int, (int)(stream->object.context->device - devices))

TWINS(cuStreamGetCtx, 12050, _v2, _ptsz, (struct stream *handle, struct context **out, void **green),
      (handle, out, green)) {
    ENTER_STREAM(handle);
    if (out) *out = stream->object.context;
    if (green) *green = NULL;
    return SUCCESS;
}

TWINS(cuStreamQuery, 2000, , _ptsz, (struct stream *handle), (handle)) {
    ENTER_STREAM(handle);
    TRY(may_observe(stream));
    struct device *device = stream->object.context->device;
    return queue_finished(device, stream_ticket(stream)) ? SUCCESS : NOT_READY;
}

TWINS(cuStreamSynchronize, 2000, , _ptsz, (struct stream *handle), (handle)) {
    ENTER_STREAM(handle);
    TRY(stream_wait(stream));
    pools_release();
    return SUCCESS;
}

TWINS(cuStreamWaitEvent, 3020, , _ptsz,
      (struct stream *handle, struct event *event, UNUSED unsigned flags), (handle, event, flags)) {
    ENTER_STREAM(handle);
    REQUIRE(IS(event, EVENT), INVALID_HANDLE);
    TRY(capture_forbids_stream(stream));
    if (event->capture_id) {
        struct graph *graph = capture_by_id(event->capture_id);
        REQUIRE(graph, CAPTURED_EVENT);
        stream->capture = graph;
    } else if (event->object.context->device == stream->object.context->device) {
        ticket_merge(&stream->ticket, &event->ticket);
    }
    return SUCCESS;
}

API(cuEventCreate, 2000, , struct event **out, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(out && flags < 8, INVALID_VALUE);
    *out = object_new(EVENT, sizeof **out, context);
    (*out)->flags = flags;
    return SUCCESS;
}

API(cuEventDestroy, 4000, _v2, struct event *event) {
    ENTER();
    REQUIRE(IS(event, EVENT), INVALID_HANDLE);
    queue_forget(event);
    object_free(event);
    return SUCCESS;
}

API(cuEventDestroy, 2000, , struct event *event) { return cuEventDestroy_v2(event); }

/* Recording an event and reading one cost the host time, and are counted. */
static void pay_for_event_call(struct event *event) {
    struct device *device = event->object.context->device;
    if (!device->spec->instant) device->card.file->event_calls++;
    occupy_host(device->spec->event_call_ns);
}

TWINS(cuEventRecord, 2000, , _ptsz, (struct event *event, struct stream *handle), (event, handle)) {
    ENTER_STREAM(handle);
    REQUIRE(IS(event, EVENT) && event->object.context == stream->object.context, INVALID_HANDLE);
    pay_for_event_call(event);
    TRY(capture_forbids_stream(stream));
    if (!stream->capture) return queue_stamp(event, stream);
    event->capture_id = stream->capture->object.id;
    return SUCCESS;
}

TWINS(cuEventRecordWithFlags, 11010, , _ptsz,
      (struct event *event, struct stream *handle, UNUSED unsigned flags), (event, handle, flags)) {
    return do_cuEventRecord(per_thread, event, handle);
}

API(cuCtxRecordEvent, 12050, , struct context *context, struct event *event) {
    ENTER();
    TRY(context_check(context));
    REQUIRE(IS(event, EVENT) && event->object.context == context, INVALID_HANDLE);
    TRY(capture_forbids_context(context));
    queue_stamp_after(event, context->ticket);
    return SUCCESS;
}

static result check_event(struct event *event) {
    REQUIRE(IS(event, EVENT), INVALID_HANDLE);
    TRY(context_check(event->object.context));
    if (!event->capture_id) return SUCCESS;
    struct graph *graph = capture_by_id(event->capture_id);
    if (graph) graph->invalidated = true;
    return CAPTURED_EVENT;
}

API(cuEventQuery, 2000, , struct event *event) {
    ENTER();
    TRY(check_event(event));
    TRY(capture_forbids_unsafe_call());
    pay_for_event_call(event);
    return queue_finished(event->object.context->device, event->ticket) ? SUCCESS : NOT_READY;
}

API(cuEventSynchronize, 2000, , struct event *event) {
    ENTER();
    TRY(check_event(event));
    TRY(capture_forbids_unsafe_call());
    TRY(queue_wait(event->object.context->device, event->ticket));
    pools_release();
    return SUCCESS;
}

API(cuEventElapsedTime, 12080, _v2, float *out_ms, struct event *start, struct event *end) {
    ENTER();
    REQUIRE(out_ms, INVALID_VALUE);
    TRY(check_event(start));
    TRY(check_event(end));
    pay_for_event_call(end);
    REQUIRE(start->recorded && end->recorded && start->object.context == end->object.context &&
                !((start->flags | end->flags) & DISABLE_TIMING),
            INVALID_HANDLE);
    struct device *device = end->object.context->device;
    REQUIRE(queue_finished(device, start->ticket) && queue_finished(device, end->ticket), NOT_READY);
    *out_ms = (float)((double)(int64_t)(end->stamp_ns - start->stamp_ns) / 1e6);
    return SUCCESS;
}

API(cuEventElapsedTime, 2000, , float *out_ms, struct event *start, struct event *end) {
    return cuEventElapsedTime_v2(out_ms, start, end);
}
