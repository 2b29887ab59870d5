/* The simulated libcuda's own declarations, written from the driver API's documentation.
 *
 * One lock guards a process's objects. It is let go only while a call waits for the card.
 */
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include "../card.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t address;
typedef enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    DEVICE_UNAVAILABLE = 46,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    UNSUPPORTED_LIMIT = 215,
    FILE_NOT_FOUND = 301,
    OPERATING_SYSTEM = 304,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    CONTEXT_IS_DESTROYED = 709,
    NOT_SUPPORTED = 801,
    STREAM_CAPTURE_UNSUPPORTED = 900,
    STREAM_CAPTURE_INVALIDATED = 901,
    STREAM_CAPTURE_UNMATCHED = 903,
    STREAM_CAPTURE_IMPLICIT = 906,
    CAPTURED_EVENT = 907,
    STREAM_CAPTURE_WRONG_THREAD = 908,
    UNKNOWN = 999,
} result;

#define GRANULE (2 * MIB)
#define POOL_CHUNK (32 * MIB)
#define MAX_BYTES (UINT64_C(1) << 40)

/* Each entry point is declared once: the name and version under which cuGetProcAddress gives it,
 * and the suffix under which it is exported. */
struct entry {
    const char *name;
    int version;
    bool per_thread;
    void (*function)(void);
};
#define ENTRY(name, version, per_thread, symbol, parameters)                                       \
    EXPORT result symbol parameters;                                                               \
    static const struct entry entry_##symbol                                                       \
        __attribute__((used, section("sim_entries"), aligned(8))) = {#name, version, per_thread,   \
                                                                     (void (*)(void))symbol};      \
    result symbol parameters
#define API(name, version, abi, ...) ENTRY(name, version, false, name##abi, (__VA_ARGS__))

/* An entry point and its twin, in which stream 0 is the calling thread's own stream. */
#define SPREAD(...) __VA_ARGS__
#define TWINS(name, version, abi, twin, parameters, arguments)                                     \
    static result do_##name##abi(bool per_thread, SPREAD parameters);                              \
    ENTRY(name, version, false, name##abi, parameters) {                                           \
        return do_##name##abi(false, SPREAD arguments);                                            \
    }                                                                                              \
    ENTRY(name, MAX(version, 7000), true, name##abi##twin, parameters) {                           \
        return do_##name##abi(true, SPREAD arguments);                                             \
    }                                                                                              \
    static result do_##name##abi(UNUSED bool per_thread, SPREAD parameters)

#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition)) return (error);                                                          \
    } while (0)
#define TRY(call)                                                                                  \
    do {                                                                                           \
        result tried = (call);                                                                     \
        if (tried) return tried;                                                                   \
    } while (0)
/* Gives a value through a pointer that the caller may have left NULL. */
#define ANSWER(out, ...) ((out) ? (*(out) = (__VA_ARGS__), SUCCESS) : INVALID_VALUE)

/* Each of these waits while a checkpoint blocks calls, then holds the lock until the entry point
 * returns. */
#define ENTER()                                                                                    \
    REQUIRE(initialized, NOT_INITIALIZED);                                                         \
    UNUSED int held __attribute__((cleanup(leave))) = pthread_mutex_lock(&lock);                   \
    if (calls_are_blocked) calls_wait_until_unblocked()
#define ENTER_DEVICE(ordinal)                                                                      \
    ENTER();                                                                                       \
    REQUIRE((ordinal) >= 0 && (ordinal) < device_count, INVALID_DEVICE);                           \
    UNUSED struct device *device = &devices[ordinal]
#define ENTER_CONTEXT()                                                                            \
    ENTER();                                                                                       \
    struct context *context;                                                                       \
    TRY(context_current(&context))
#define ENTER_STREAM(handle)                                                                       \
    ENTER();                                                                                       \
    struct stream *stream;                                                                         \
    TRY(stream_find(handle, per_thread, &stream))

/* What a handle points at. Its memory is never freed, so that a stale handle is an error. */
enum kind { DEAD, CONTEXT, STREAM, EVENT, MODULE, FUNCTION, POOL, PHYSICAL, MAPPING, ARRAY, GRAPH,
            EXECUTABLE, NODE, HOST_BLOCK, KINDS };
struct object {
    enum kind kind;
    struct context *context; /* Whose end is also this object's, if any. */
    uint64_t id;
    struct object *previous, *next;
};
#define IS(handle, wanted) ((uintptr_t)(handle) > 4096 && (handle)->object.kind == (wanted))
#define EACH(type, item, kind)                                                                     \
    for (type *item = (type *)objects[kind], *following;                                           \
         item && (following = (type *)((struct object *)item)->next, true); item = following)

struct location {
    int type, id;
};
enum { ON_DEVICE = 1 };

struct pool_properties {
    int type, handle_types;
    struct location location;
    void *security;
    size_t max_bytes;
    unsigned char reserved[56];
};

/* Memory that is taken from the card in chunks, and kept when what was in it is freed. */
struct reserve {
    uint64_t used_bytes, reserved_bytes, used_high_bytes, reserved_high_bytes;
};

struct pool {
    struct object object;
    struct device *device; /* NULL for host memory. */
    struct pool_properties properties;
    struct reserve reserve;
    uint64_t threshold_bytes;
    bool is_default, destroyed;
};

struct device {
    struct card card;
    const struct spec *spec;
    struct context *primary;
    int primary_users;
    unsigned primary_flags;
    struct pool *default_pool, *pool;
    struct reserve graph_memory;
    struct ticket submitted, finished;
    struct ticket awaited[CHANNELS]; /* What each channel's next piece is already queued behind. */
    unsigned streams_made;
    struct event *unstamped;
    struct waiting_kernel *waiting_kernels;
};

struct context {
    struct object object;
    struct device *device;
    bool active, green;
    unsigned flags;
    uint64_t own_bytes, limits[7];
    struct slab *slabs[12]; /* For each small size, the granules that have room. */
    struct ticket ticket, blocking_ticket;
    struct stream *legacy;
};

struct stream {
    struct object object;
    unsigned flags;
    int priority, channel;
    struct ticket ticket;
    struct graph *capture;
};

struct event {
    struct object object;
    unsigned flags;
    bool recorded, listed;
    struct ticket ticket;
    uint64_t stamp_ns, capture_id;
    struct event *next_unstamped;
};

struct graph {
    struct object object;
    uint64_t length_ns;
    uint64_t own_bytes; /* What the card keeps for an executable graph itself. */
    struct device *device;
    struct node **nodes; /* An executable graph keeps only those that allocate or free. */
    size_t node_count;
    bool frees_on_launch;
    /* While it is being captured: */
    struct stream *origin;
    pthread_t thread;
    int mode;
    bool invalidated;
};

enum { KERNEL_NODE = 0, EMPTY_NODE = 5, ALLOCATION_NODE = 10, FREE_NODE = 11 };
struct node {
    struct object object;
    int type;
    address pointer;
    struct function *function; /* NULL for a copy or a fill, which pass for kernel nodes here. */
};

enum use { FREE, LINEAR, MANAGED, PINNED, POOLED, IN_GRAPH, IN_ARRAY, RESERVED, IMPORTED, SLAB };
struct block {
    enum use use;
    bool backed; /* IN_GRAPH: its graph has run, and it has not been freed since. */
    bool shared; /* With another process. A small block marks its granule. */
    uint32_t next_free;
    address start;
    uint64_t bytes;
    struct device *device;
    struct context *context;
    struct pool *pool;
    struct slab *slab; /* The granule that a small block is in, or that a SLAB is. */
    char *contents; /* Made when first copied to or from. */
    char *saved;    /* The contents, while the process is checkpointed. */
};

struct function {
    struct object object;
    struct module *module;
    enum { ORDINARY, SPINS, WAITS_FOR_HOST } behaviour;
    bool is_kernel; /* A library's CUkernel, which some calls tell from a CUfunction. */
    uint64_t frame_bytes;
    char name[128];
};

/* One kernel, copy or graph for a stream to run. */
struct task {
    uint64_t length_ns;
    uint64_t blocks; /* Each occupies a multiprocessor. */
    address flag;    /* If set, it ends early once the host has written `flag_value` there. */
    uint32_t flag_value;
};

/* entry.c */
extern pthread_mutex_t lock;
extern _Atomic bool initialized;
extern struct device devices[MAX_CARDS];
extern int device_count;
extern struct object *objects[KINDS];
static inline void leave(UNUSED int *held) { pthread_mutex_unlock(&lock); }
void *need(void *allocated);
void *object_new(enum kind kind, size_t size, struct context *context);
void object_free(void *object);

/* blocking.c */
extern _Atomic bool calls_are_blocked;
extern _Atomic int calls_under_way; /* Those that have let go of the lock for a while. */
void calls_block(struct counts *counts);
void calls_unblock(void);
void calls_wait_until_unblocked(void);

/* The files below are in layers: each calls only those above it. */

/* device.c, current.c */
enum { MAX_DEPTH = 32 };
extern _Thread_local struct context *context_stack[MAX_DEPTH + 1];
extern _Thread_local int context_depth;
bool device_join(struct device *device);
result context_current(struct context **out);
result context_check(struct context *context);
result context_reset_limits(struct context *context);
result context_grow_stack(struct context *context, uint64_t frame_bytes);
struct stream *stream_new(struct context *context, unsigned flags);
result stream_find(struct stream *handle, bool per_thread, struct stream **out);

/* blocks.c */
struct block *block_new(enum use use, uint64_t bytes, struct device *device);
struct block *block_charged(enum use use, uint64_t bytes, struct context *context);
void block_refund(struct block *block);
struct block *block_find(address pointer);
struct block *block_granule(struct block *block);
char *contents_new(uint64_t bytes);
void contents_free(char *contents, uint64_t bytes);
char *block_contents(struct block *block);
void block_forget(struct block *block);
void blocks_each(void (*visit)(struct block *, void *), void *argument);

/* reserve.c */
result device_at(struct location location, struct device **out);
result reserve_grow(struct reserve *reserve, struct device *device, uint64_t bytes);
void reserve_trim(struct reserve *reserve, struct device *device, uint64_t keep_bytes);
result reserve_attribute(struct reserve *reserve, int which, uint64_t *out);
void pool_put_back(struct pool *pool, uint64_t bytes);
void pools_release(void);

/* graph_building.c, capture.c */
void graph_add_node(struct graph *graph, int type, address pointer);
void graph_run(struct graph *graph, struct function *function, uint64_t length_ns);
result graph_allocate(struct graph *graph, struct device *device, uint64_t bytes, address *out);
result graph_free(struct graph *graph, address pointer);
void graph_destroy(struct graph *graph);
extern _Atomic int capture_count;
result capture_forbids_unsafe_call(void);
result capture_forbids_context(struct context *context);
result capture_forbids_stream(struct stream *stream);
struct graph *capture_by_id(uint64_t id);
void capture_close(struct graph *graph);

/* memory.c, virtual.c, array.c, module.c */
result memory_free(struct block *block);
void memory_drop(struct context *context);
bool virtual_memory_is_shared(void);
struct array;
result array_address(struct array *array, size_t offset, size_t bytes, address *out);
void arrays_drop(struct context *context);
void modules_drop(struct context *context);

/* queue.c, stream.c, launch.c */
void occupy_host(uint64_t duration_ns);
struct ticket stream_ticket(const struct stream *stream);
result queue_submit(struct stream *stream, struct task task);
bool queue_finished(struct device *device, struct ticket ticket);
result queue_wait(struct device *device, struct ticket ticket);
result queue_stamp(struct event *event, struct stream *stream);
void queue_stamp_after(struct event *event, struct ticket ticket);
void queue_forget(struct event *event);
result stream_run_task(struct stream *stream, struct function *function, struct task task);
result stream_run(struct stream *stream, uint64_t length_ns);
result stream_wait(struct stream *stream);
void streams_drop(struct context *context);
result kernel_task(struct function *function, void **parameters, void **extra, struct task *out);

#endif
