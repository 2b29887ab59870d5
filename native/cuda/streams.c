/* Everything else that goes on a stream or waits for one: copies, fills, waits and captures. */
#include "cuda/streams.h"

#include "core/flight.h"
#include "cuda/memory.h"

static void close_stream(CUstream stream)
{
    if (lanes_have_open_batch())
        lanes_close(queue_of(stream));
}

/* Pools give memory back when the host waits for the card. */
static CUresult after_waiting(CUresult result)
{
    flight_collect();
    memory_refresh();
    return result;
}

CUresult cuCtxSynchronize(void)
{
    ENTER_OR_ANSWER(cuCtxSynchronize, CUDA_SUCCESS);
    lanes_close_all();
    return after_waiting(real.cuCtxSynchronize());
}

#define WAIT_HOOK(name, type, close, when_parked)                                                  \
    CUresult name(type handle)                                                                     \
    {                                                                                              \
        ENTER_OR_ANSWER(name, when_parked);                                                        \
        close;                                                                                     \
        return after_waiting(real.name(handle));                                                   \
    }

/* A parked process has no work to wait for. */
WAIT_HOOK(cuCtxSynchronize_v2, CUcontext, lanes_close_all(), CUDA_SUCCESS)
WAIT_HOOK(cuEventSynchronize, CUevent, lanes_close_all(), CUDA_SUCCESS)
WAIT_HOOK(cuStreamSynchronize, CUstream, close_stream(handle ? handle : CU_STREAM_LEGACY),
          CUDA_SUCCESS)
WAIT_HOOK(cuStreamSynchronize_ptsz, CUstream, close_stream(handle ? handle : CU_STREAM_PER_THREAD),
          CUDA_SUCCESS)
WAIT_HOOK(cuStreamDestroy, CUstream, close_stream(handle),
          parked_postpone(cuStreamDestroy, (uintptr_t)handle, 0))
WAIT_HOOK(cuStreamDestroy_v2, CUstream, close_stream(handle),
          parked_postpone(cuStreamDestroy_v2, (uintptr_t)handle, 0))

#define WAIT_EVENT_HOOK(name, default_stream)                                                      \
    CUresult name(CUstream stream, CUevent event, unsigned flags)                                  \
    {                                                                                              \
        ENTER_OR_ANSWER(name, CUDA_SUCCESS);                                                       \
        close_stream(stream ? stream : default_stream);                                            \
        return real.name(stream, event, flags);                                                    \
    }

WAIT_EVENT_HOOK(cuStreamWaitEvent, CU_STREAM_LEGACY)
WAIT_EVENT_HOOK(cuStreamWaitEvent_ptsz, CU_STREAM_PER_THREAD)

#define PASS_1 a1
#define PASS_2 PASS_1, a2
#define PASS_3 PASS_2, a3
#define PASS_4 PASS_3, a4
#define PASS_5 PASS_4, a5
#define PASS_6 PASS_5, a6
#define PASS_8 PASS_6, a7, a8
#define PASS_9 PASS_8, a9

#define WORK(call, stream, key)                                                                    \
    struct lane *lane = work_begin(stream, key);                                                   \
    return work_end(lane, call)

#define PAUSE(call, stream, key)                                                                   \
    close_stream(stream);                                                                          \
    return call

#define CAPTURE(call, stream, key)                                                                 \
    if (!is_metered())                                                                             \
        return call;                                                                               \
    lanes_before_capture();                                                                        \
    bool before = is_captured(stream);                                                             \
    CUresult result = call;                                                                        \
    lanes_after_capture(is_captured(stream) - before);                                             \
    return result

static bool is_captured(CUstream stream)
{
    return stream != CU_STREAM_LEGACY && stream_is_capturing(stream);
}

static inline CUstream named(uintptr_t stream, const char *name, size_t name_size)
{
    bool per_thread = name_size > sizeof "_ptsz" && name[name_size - sizeof "_ptsz"] == '_' &&
                      name[name_size - sizeof "ptsz"] == 'p';
    return stream ? (CUstream)stream : per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

#define HOOK(name, ...)
#define CALL(name, ...)
#define WORD(name, count, kind, stream, size)                                                      \
    CUresult name(WORDS_##count)                                                                   \
    {                                                                                              \
        ENTER(name);                                                                               \
        const uintptr_t words[] = {0, PASS_##count};                                               \
        kind(real.name(PASS_##count), named(words[stream], #name, sizeof #name),                   \
             hash_mix((uintptr_t)&real.name, rough_size(words[size]) << 48));                      \
    }
#include "cuda/entries.def"
