"""Running the kernel of known size through HIP, and timing it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from ctypes import c_size_t

from fracspawner.diagnose.probes.hip.card import runtime

_THREADS = 256
_FILLED_BYTES = 4096


def job(iterations: int, kernels: int, blocks: int = 1) -> float:
    """Seconds to launch so many kernels and wait for the last."""
    _ = runtime().kernel
    start = time.perf_counter()
    for _kernel in range(kernels):
        runtime().launch(iterations, blocks, _THREADS)
    runtime().synchronize()
    return time.perf_counter() - start


def keep_busy(iterations: int, blocks: int) -> None:
    """Leaves a thread that keeps work on the card for as long as the process lives."""
    job(iterations, 1, blocks)
    repeat_in_background(lambda: job(iterations, 8, blocks))


def fill_a_buffer() -> None:
    """Runs one of HIP's own kernels, which needs no compiler."""
    size = c_size_t(_FILLED_BYTES)
    runtime().call("hipMemset", runtime().create("hipMalloc", size), 1, size)
    runtime().synchronize()


def repeat_in_background(step: Callable[[], object]) -> None:
    def run() -> None:
        while True:
            step()

    threading.Thread(target=run, daemon=True).start()
