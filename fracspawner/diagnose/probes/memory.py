"""Taking device memory until it is refused, and giving it back.

Every fill has a bound, so that with no ceiling in place it still leaves the card to others.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from ctypes import byref, c_uint64
from typing import Any

from fracspawner.diagnose.probes import structs
from fracspawner.diagnose.probes.card import driver, gpu, repeat_in_background
from fracspawner.diagnose.probes.ways import WAYS, Way
from fracspawner.gpu.cuda import OUT_OF_MEMORY, DriverError

_held: list[ExitStack] = []


def fill(way: str, piece: int, most: int) -> dict[str, Any]:
    """Takes pieces until it is out of memory or has `most` bytes. Any other error is raised."""
    return fill_by(WAYS[way], piece, most)


def fill_by(way: Way, piece: int, most: int) -> dict[str, Any]:
    gpu()
    return hold_pieces(way, piece, most)


def hold_pieces(way: Way, piece: int, most: int) -> dict[str, Any]:
    """What it takes is held until `release`."""

    def take() -> None:
        with ExitStack() as undo:
            way(piece, undo)
            _held.append(undo.pop_all())

    return take_until_refused(
        take, lambda error: getattr(error, "code", None) == OUT_OF_MEMORY, piece, most
    )


def take_until_refused(
    take: Callable[[], object], is_refusal: Callable[[Exception], bool], piece: int, most: int
) -> dict[str, Any]:
    """Calls `take` for each piece, and keeps what it returns alive until the last call."""
    held: list[object] = []
    try:
        while len(held) * piece < most:
            held.append(take())
    except Exception as error:
        if not is_refusal(error):
            raise
        return {"taken": len(held) * piece, "refused": True}
    return {"taken": len(held) * piece, "refused": False}


def release() -> None:
    while _held:
        _held.pop().close()


def release_alternate() -> None:
    """Frees every other piece, which leaves holes that the driver cannot give to anyone else."""
    for undo in _held[::2]:
        undo.close()


def race(threads: int, piece: int, most: int) -> list[dict[str, Any]]:
    """Several threads fill at once. `most` is for each."""
    context, gate = gpu().context, threading.Barrier(threads)

    def run(_: int) -> dict[str, Any]:
        driver().call("cuCtxSetCurrent", context)
        gate.wait()
        return fill("linear", piece, most)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


def churn(piece: int) -> None:
    """Leaves a thread that takes and frees memory for as long as the process lives."""

    def step() -> None:
        with suppress(DriverError):
            gpu().free(gpu().allocate(piece))

    repeat_in_background(step)


def export(size: int) -> list[int]:
    handle = structs.CUipcMemHandle()
    driver().call("cuIpcGetMemHandle", byref(handle), c_uint64(gpu().allocate(size)))
    return list(handle.reserved)


def open_export(exported: list[int]) -> None:
    gpu()
    handle = structs.CUipcMemHandle.from_buffer_copy(bytes(exported))
    driver().create("cuIpcOpenMemHandle_v2", handle, 1)


def fork_and_exit() -> int:
    """Forks a child that does nothing with the card, as a data loader's workers do."""
    return in_child(lambda: 0)


def fork_and_fill(piece: int, most: int) -> int:
    """The CUDA error that ends a fill in a forked child, or 0. Call it before any other probe."""
    return in_child(lambda: OUT_OF_MEMORY if fill("linear", piece, most)["refused"] else 0)


def in_child(run: Callable[[], int]) -> int:
    if (pid := os.fork()) == 0:
        status = 255
        try:
            status = min(run(), 255)
        except DriverError as error:
            status = min(error.code, 255)
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
