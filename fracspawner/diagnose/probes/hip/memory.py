"""Taking memory through HIP until it is refused, and giving it back."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from fracspawner.diagnose.probes.hip.card import runtime
from fracspawner.diagnose.probes.hip.ways import WAYS, linear
from fracspawner.diagnose.probes.hip.work import repeat_in_background
from fracspawner.diagnose.probes.memory import fork_and_exit as fork_and_exit
from fracspawner.diagnose.probes.memory import hold_pieces, in_child
from fracspawner.diagnose.probes.memory import release as release
from fracspawner.gpu.cuda import OUT_OF_MEMORY, DriverError


def fill(way: str, piece: int, most: int) -> dict[str, Any]:
    """Takes pieces until it is out of memory or has `most` bytes. Any other error is raised."""
    runtime()
    return hold_pieces(WAYS[way], piece, most)


def race(threads: int, piece: int, most: int) -> list[dict[str, Any]]:
    """Several threads fill at once. `most` is for each."""
    runtime()
    gate = threading.Barrier(threads)

    def run(_: int) -> dict[str, Any]:
        gate.wait()
        return fill("linear", piece, most)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


def churn(piece: int) -> None:
    """Leaves a thread that takes and frees memory for as long as the process lives."""

    def step() -> None:
        # HSA keeps the last block that was freed, so one piece would never reach the driver.
        with suppress(DriverError), ExitStack() as undo:
            linear(piece, undo)
            linear(piece, undo)

    repeat_in_background(step)


def fork_and_fill(piece: int, most: int) -> int:
    """The error that ends a fill in a forked child, or 0. Call it before any other probe."""
    return in_child(lambda: OUT_OF_MEMORY if fill("linear", piece, most)["refused"] else 0)
