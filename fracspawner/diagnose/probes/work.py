"""Running the kernel of known size, and timing it."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_uint64, c_void_p

from fracspawner.diagnose.probes.card import driver, gpu, repeat_in_background

_CAPTURE_GLOBAL = 0
_CAPTURE_RELAXED = 2


def calibrate() -> float:
    """Iterations a second, once the card's clock has come up from idle."""
    warm_until = time.monotonic() + 0.3
    while time.monotonic() < warm_until:
        gpu().time(1_000_000)
    return gpu().calibrate()


def job(iterations: int, kernels: int) -> float:
    """Seconds to launch so many kernels and wait for the last."""
    run = _round(iterations, kernels)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def rounds(shape: dict[str, int], warm_s: float, for_s: float, gap_s: float = 0) -> list[float]:
    """Repeats a job, and gives the seconds that each took after a warm-up, without the gaps."""
    return repeat(_round(**shape), warm_s, for_s, gap_s)


def repeat(run: Callable[[], None], warm_s: float, for_s: float, gap_s: float = 0) -> list[float]:
    taken: list[float] = []
    for seconds in (warm_s, for_s):
        taken.clear()
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or len(taken) < 2:
            run()
            taken.append(time.perf_counter() - start)
            if gap_s:
                time.sleep(gap_s)
    return taken


def keep_busy(iterations: int) -> None:
    """Leaves a thread that keeps work on the card for as long as the process lives."""
    repeat_in_background(_round(iterations, 4))


def on_card(iterations: int, times: int) -> list[float]:
    """The kernel's seconds by the card's own events."""
    return [gpu().time_on_card(iterations) for _ in range(times)]


def capture_under_load(iterations: int, times: int) -> None:
    """Captures graphs while earlier work is still on the card, and runs them. Raises if broken."""
    busy = gpu().stream()
    for _ in range(times):
        for _kernel in range(4):
            gpu().launch(iterations, stream=busy)
        gpu().launch_graph(gpu().graph(iterations, kernels=4))
        gpu().synchronize()


def query_beside_capture() -> None:
    """Queries an older event from a relaxed thread during a capture. Raises if that breaks it."""
    stream, other, graph = gpu().stream(), gpu().stream(), c_void_p()
    event = driver().create("cuEventCreate", 0)
    gpu().launch(1, stream=other)
    driver().call("cuEventRecord", event, other)
    gpu().synchronize()

    def query() -> None:
        driver().call("cuCtxSetCurrent", gpu().context)
        driver().call("cuThreadExchangeStreamCaptureMode", byref(c_int(_CAPTURE_RELAXED)))
        driver().call("cuEventQuery", event)

    driver().call("cuStreamBeginCapture_v2", stream, _CAPTURE_GLOBAL)
    gpu().launch(1, stream=stream)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(query).result()
    driver().call("cuStreamEndCapture", stream, byref(graph))
    driver().create("cuGraphInstantiateWithFlags", graph, c_uint64(0))


def _round(
    iterations: int, kernels: int, blocks: int = 1, streams: int = 0, graph: int = 0
) -> Callable[[], None]:
    card = gpu()
    _ = card.kernel
    queues: list[c_void_p | None] = [card.stream() for _index in range(streams)] or [None]
    executable = card.graph(iterations, kernels) if graph else None

    def run() -> None:
        if executable:
            card.launch_graph(executable)
        else:
            for index in range(kernels):
                card.launch(iterations, blocks, stream=queues[index % len(queues)])
        card.synchronize()

    return run
