/* Launches. Two kernels are known by the start of their names, and any other takes a fixed time:
 *
 *   fracspawner_spin(uint64_t iterations)            a nanosecond each, whatever its grid
 *   fracspawner_wait(uint32_t *flag, uint32_t value) until the host writes that value, or 100 ms
 */
#include "driver.h"

enum { OTHER_KERNEL_NS = 10000, SHORTEST_NS = 1000, PARAMETER_BUFFER = 1 };
#define LONGEST_WAIT_NS (100 * MS)

struct launch {
    unsigned grid[3], block[3], shared_bytes;
    struct stream *stream;
};

/* The first parameter of both known kernels has eight bytes. */
static result read_parameter(void **parameters, void **extra, size_t index, void *out, size_t size) {
    const char *value = parameters ? parameters[index] : NULL;
    for (; extra && extra[0]; extra += 2)
        if ((uintptr_t)extra[0] == PARAMETER_BUFFER) value = (char *)extra[1] + 8 * index;
    REQUIRE(value, INVALID_VALUE);
    memcpy(out, value, size);
    return SUCCESS;
}

result kernel_task(struct function *function, void **parameters, void **extra, struct task *out) {
    REQUIRE(IS(function, FUNCTION), INVALID_HANDLE);
    *out = (struct task){.length_ns = OTHER_KERNEL_NS};
    if (function->behaviour == SPINS) {
        TRY(read_parameter(parameters, extra, 0, &out->length_ns, sizeof out->length_ns));
        out->length_ns = MAX(out->length_ns, SHORTEST_NS);
    } else if (function->behaviour == WAITS_FOR_HOST) {
        TRY(read_parameter(parameters, extra, 0, &out->flag, sizeof out->flag));
        TRY(read_parameter(parameters, extra, 1, &out->flag_value, sizeof out->flag_value));
        out->length_ns = LONGEST_WAIT_NS;
    }
    return SUCCESS;
}

static inline result check_shape(const struct launch *launch) {
    uint64_t threads = (uint64_t)launch->block[0] * launch->block[1] * launch->block[2];
    REQUIRE(launch->grid[0] && launch->grid[1] && launch->grid[2], INVALID_VALUE);
    return threads && threads <= 1024 ? SUCCESS : INVALID_VALUE;
}

TWINS(cuLaunchKernelEx, 11060, , _ptsz,
      (const struct launch *launch, struct function *function, void **parameters, void **extra),
      (launch, function, parameters, extra)) {
    REQUIRE(launch, INVALID_VALUE);
    TRY(check_shape(launch));
    if (initialized && devices[0].spec->instant && !capture_count && !calls_are_blocked)
        return SUCCESS;
    /* Most of that time is the framework's own, so the driver's lock is not held for it. */
    if (initialized) occupy_host(devices[0].spec->launch_call_ns);
    ENTER_STREAM(launch->stream);
    struct task task;
    TRY(kernel_task(function, parameters, extra, &task));
    task.blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    return stream_run_task(stream, function, task);
}

#define SHAPE                                                                                      \
    struct function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,    \
        unsigned bz, unsigned shared_bytes, struct stream *handle, void **parameters
#define SHAPE_ARGUMENTS function, gx, gy, gz, bx, by, bz, shared_bytes, handle, parameters

TWINS(cuLaunchKernel, 4000, , _ptsz, (SHAPE, void **extra), (SHAPE_ARGUMENTS, extra)) {
    struct launch launch = {{gx, gy, gz}, {bx, by, bz}, shared_bytes, handle};
    return do_cuLaunchKernelEx(per_thread, &launch, function, parameters, extra);
}

TWINS(cuLaunchCooperativeKernel, 9000, , _ptsz, (SHAPE), (SHAPE_ARGUMENTS)) {
    return do_cuLaunchKernel(per_thread, SHAPE_ARGUMENTS, NULL);
}

static result reach_host_function(struct stream *handle, bool per_thread) {
    ENTER_STREAM(handle);
    REQUIRE(!stream->capture, NOT_SUPPORTED);
    TRY(queue_wait(stream->object.context->device, stream_ticket(stream)));
    calls_under_way++;
    return SUCCESS;
}

/* The caller waits for the stream and runs the function itself. */
TWINS(cuLaunchHostFunc, 10000, , _ptsz, (struct stream *handle, void (*call)(void *), void *data),
      (handle, call, data)) {
    REQUIRE(call, INVALID_VALUE);
    TRY(reach_host_function(handle, per_thread));
    call(data);
    calls_under_way--;
    return SUCCESS;
}

TWINS(cuLaunchHostFunc, 13010, _v2, _ptsz,
      (struct stream *handle, void (*call)(void *), void *data, UNUSED unsigned mode),
      (handle, call, data, mode)) {
    return do_cuLaunchHostFunc(per_thread, handle, call, data);
}
