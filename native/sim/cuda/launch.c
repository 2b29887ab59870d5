/* Launches. `fracspawner_spin` takes a nanosecond for each iteration, whatever its grid, and any
 * other kernel a fixed time.
 */
#include "driver.h"

enum { OTHER_KERNEL_NS = 10000, SHORTEST_NS = 1000, PARAMETER_BUFFER = 1 };

struct launch {
    unsigned grid[3], block[3], shared_bytes;
    struct stream *stream;
};

result kernel_length(struct function *function, void **parameters, void **extra, uint64_t *out_ns) {
    REQUIRE(IS(function, FUNCTION), INVALID_HANDLE);
    *out_ns = OTHER_KERNEL_NS;
    if (!function->spins) return SUCCESS;
    const void *iterations = parameters ? parameters[0] : NULL;
    for (; extra && extra[0]; extra += 2)
        if ((uintptr_t)extra[0] == PARAMETER_BUFFER) iterations = extra[1];
    REQUIRE(iterations, INVALID_VALUE);
    memcpy(out_ns, iterations, sizeof *out_ns);
    *out_ns = MAX(*out_ns, SHORTEST_NS);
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
    if (initialized && devices[0].spec->instant && !capture_count) return SUCCESS;
    ENTER_STREAM(launch->stream);
    uint64_t length_ns;
    TRY(kernel_length(function, parameters, extra, &length_ns));
    return stream_run(stream, length_ns);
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
    return queue_wait(stream->object.context->device, stream_ticket(stream));
}

/* The caller waits for the stream and runs the function itself. */
TWINS(cuLaunchHostFunc, 10000, , _ptsz, (struct stream *handle, void (*call)(void *), void *data),
      (handle, call, data)) {
    REQUIRE(call, INVALID_VALUE);
    TRY(reach_host_function(handle, per_thread));
    call(data);
    return SUCCESS;
}

TWINS(cuLaunchHostFunc, 13010, _v2, _ptsz,
      (struct stream *handle, void (*call)(void *), void *data, UNUSED unsigned mode),
      (handle, call, data, mode)) {
    return do_cuLaunchHostFunc(per_thread, handle, call, data);
}
