"""What the driver and the card take over the smallest pieces of work."""

from __future__ import annotations

import time
from collections.abc import Callable
from ctypes import byref, c_int
from functools import partial
from statistics import median

from fracspawner.diagnose.probes.card import driver, gpu

_CALLS = 200
_ROUNDS = 15
_MULTIPROCESSORS, _THREADS_PER_MULTIPROCESSOR, _MAJOR, _MINOR = 16, 39, 75, 76


def kernel_s(iterations: int) -> float:
    """The card's time for one kernel of many in a graph, which leaves the host out of it."""
    launch = partial(gpu().launch_graph, gpu().graph(iterations, _CALLS))
    return min(gpu().time_queued(launch) for _ in range(_ROUNDS)) / _CALLS


def launch_every(iterations: int, period_s: float, for_s: float) -> list[float]:
    """Launches kernels at a steady rate, as a small model does. Gives their count and the time."""
    card, count = gpu(), 0
    start = time.perf_counter()
    while (launched := time.perf_counter()) < start + for_s:
        card.launch(iterations)
        count += 1
        while time.perf_counter() < launched + period_s:
            pass
    card.synchronize()
    return [count, time.perf_counter() - start]


def call_costs() -> dict[str, float]:
    """Microseconds. The host's are given less what Python takes over a call that does nothing."""
    card, library = gpu(), driver().library
    event, nothing = driver().create("cuEventCreate", 0), c_int()
    python_us = _host_us(lambda: library.cuDriverGetVersion(byref(nothing)))
    return {
        "event_record_us": _host_us(lambda: library.cuEventRecord(event, None)) - python_us,
        "event_query_us": _host_us(lambda: library.cuEventQuery(event)) - python_us,
        "launch_from_python_us": _host_us(lambda: card.launch(0)),
        "between_two_events_us": 1e6
        * median(card.time_queued(lambda: None) for _ in range(_CALLS)),
        "events_around_empty_kernel_us": 1e6 * median(card.time_on_card(0) for _ in range(_CALLS)),
        "empty_kernel_in_graph_us": 1e6 * kernel_s(0),
    }


def architecture() -> dict[str, object]:
    """Under the names that the simulator's `Card` has for them."""

    def attribute(number: int) -> int:
        return driver().integer("cuDeviceGetAttribute", number, gpu().device.index)

    return {
        "multiprocessors": attribute(_MULTIPROCESSORS),
        "threads_per_multiprocessor": attribute(_THREADS_PER_MULTIPROCESSOR),
        "capability": [attribute(_MAJOR), attribute(_MINOR)],
        "cuda_version": driver().version(),
    }


def _host_us(call: Callable[[], object]) -> float:
    rounds = []
    for _round in range(_ROUNDS):
        start = time.perf_counter()
        for _ in range(_CALLS):
            call()
        rounds.append(time.perf_counter() - start)
        gpu().synchronize()
    return 1e6 * min(rounds) / _CALLS
