/* Stream capture, with the documented rules on what spoils one, so that a limiter that touches a
 * capture fails here as it would on a card.
 */
#include "driver.h"

enum { GLOBAL, THREAD_LOCAL, RELAXED };
enum { NOT_CAPTURING, ACTIVE, INVALIDATED };

_Atomic int capture_count;
static _Thread_local int thread_mode = GLOBAL;

static result spoil(struct graph *graph, result error) {
    graph->invalidated = true;
    return error;
}

result capture_forbids_unsafe_call(void) {
    if (!capture_count || thread_mode == RELAXED) return SUCCESS;
    EACH(struct graph, graph, GRAPH) {
        if (!graph->origin || graph->mode == RELAXED) continue;
        bool own = pthread_equal(graph->thread, pthread_self());
        if (own || (graph->mode == GLOBAL && thread_mode == GLOBAL))
            return spoil(graph, STREAM_CAPTURE_UNSUPPORTED);
    }
    return SUCCESS;
}

static struct graph *capture_in(struct context *context, bool blocking_only) {
    if (!capture_count) return NULL;
    EACH(struct stream, stream, STREAM)
        if (stream->capture && stream->object.context == context &&
            !(blocking_only && stream->flags))
            return stream->capture;
    return NULL;
}

result capture_forbids_context(struct context *context) {
    struct graph *graph = capture_in(context, false);
    return graph ? spoil(graph, STREAM_CAPTURE_UNSUPPORTED) : SUCCESS;
}

static struct graph *implicit_capture(struct stream *stream) {
    struct context *context = stream->object.context;
    return stream == context->legacy ? capture_in(context, true) : NULL;
}

result capture_forbids_stream(struct stream *stream) {
    if (!capture_count) return SUCCESS;
    REQUIRE(!stream->capture || !stream->capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    struct graph *graph = implicit_capture(stream);
    return graph ? spoil(graph, STREAM_CAPTURE_IMPLICIT) : SUCCESS;
}

struct graph *capture_by_id(uint64_t id) {
    EACH(struct graph, graph, GRAPH)
        if (graph->origin && graph->object.id == id) return graph;
    return NULL;
}

void capture_close(struct graph *graph) {
    EACH(struct stream, stream, STREAM)
        if (stream->capture == graph) stream->capture = NULL;
    graph->origin = NULL;
    capture_count--;
}

static result begin(struct stream *handle, bool per_thread, struct graph *graph, int mode) {
    ENTER_STREAM(handle);
    REQUIRE(mode >= GLOBAL && mode <= RELAXED, INVALID_VALUE);
    REQUIRE(!graph || (IS(graph, GRAPH) && !graph->origin), INVALID_VALUE);
    REQUIRE(stream != stream->object.context->legacy, STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, ILLEGAL_STATE);
    stream->capture = graph = graph ? graph : object_new(GRAPH, sizeof *graph, NULL);
    graph->origin = stream;
    graph->thread = pthread_self();
    graph->mode = mode;
    capture_count++;
    return SUCCESS;
}

TWINS(cuStreamBeginCapture, 10010, _v2, _ptsz, (struct stream *handle, int mode), (handle, mode)) {
    return begin(handle, per_thread, NULL, mode);
}

TWINS(cuStreamBeginCapture, 10000, , _ptsz, (struct stream *handle), (handle)) {
    return begin(handle, per_thread, NULL, GLOBAL);
}

TWINS(cuStreamBeginCaptureToGraph, 12030, , _ptsz,
      (struct stream *handle, struct graph *graph, UNUSED const void *after,
       UNUSED const void *edges, UNUSED size_t count, int mode),
      (handle, graph, after, edges, count, mode)) {
    return graph ? begin(handle, per_thread, graph, mode) : INVALID_VALUE;
}

TWINS(cuStreamEndCapture, 10000, , _ptsz, (struct stream *handle, struct graph **out),
      (handle, out)) {
    ENTER_STREAM(handle);
    struct graph *graph = stream->capture;
    REQUIRE(graph, ILLEGAL_STATE);
    REQUIRE(graph->origin == stream, STREAM_CAPTURE_UNMATCHED);
    REQUIRE(graph->mode == RELAXED || pthread_equal(graph->thread, pthread_self()),
            STREAM_CAPTURE_WRONG_THREAD);
    capture_close(graph);
    if (out) *out = graph->invalidated ? NULL : graph;
    if (!graph->invalidated) return SUCCESS;
    graph_destroy(graph);
    return STREAM_CAPTURE_INVALIDATED;
}

TWINS(cuStreamGetCaptureInfo, 12030, _v3, _ptsz,
      (struct stream *handle, int *status, uint64_t *id, struct graph **out, const void **after,
       const void **edges, size_t *count),
      (handle, status, id, out, after, edges, count)) {
    ENTER_STREAM(handle);
    REQUIRE(status, INVALID_VALUE);
    REQUIRE(!implicit_capture(stream), STREAM_CAPTURE_IMPLICIT);
    struct graph *graph = stream->capture;
    *status = !graph ? NOT_CAPTURING : graph->invalidated ? INVALIDATED : ACTIVE;
    if (id) *id = graph ? graph->object.id : 0;
    if (out) *out = graph;
    if (after) *after = NULL;
    if (edges) *edges = NULL;
    if (count) *count = 0;
    return SUCCESS;
}

TWINS(cuStreamGetCaptureInfo, 11030, _v2, _ptsz,
      (struct stream *handle, int *status, uint64_t *id, struct graph **out, const void **after,
       size_t *count),
      (handle, status, id, out, after, count)) {
    return do_cuStreamGetCaptureInfo_v3(per_thread, handle, status, id, out, after, NULL, count);
}

TWINS(cuStreamGetCaptureInfo, 10010, , _ptsz, (struct stream *handle, int *status, uint64_t *id),
      (handle, status, id)) {
    return do_cuStreamGetCaptureInfo_v2(per_thread, handle, status, id, NULL, NULL, NULL);
}

TWINS(cuStreamIsCapturing, 10000, , _ptsz, (struct stream *handle, int *status), (handle, status)) {
    return do_cuStreamGetCaptureInfo(per_thread, handle, status, NULL);
}

API(cuThreadExchangeStreamCaptureMode, 10010, , int *mode) {
    REQUIRE(mode && *mode >= GLOBAL && *mode <= RELAXED, INVALID_VALUE);
    int before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return SUCCESS;
}
