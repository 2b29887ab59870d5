"""A program on the driver API, for the checks of on-demand slices and of parking.

`torch_parking` has the same first five probes for PyTorch.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_int, c_void_p
from typing import Any

from fracspawner.diagnose.probes.card import driver, gpu, repeat_in_background
from fracspawner.gpu.cuda import DriverError

_BLOCKED_AFTER_S = 1

_contents_by_pointer: dict[int, bytes] = {}
_slowest_s = [0.0]


def find_card() -> None:
    driver().devices()


def first_use() -> str | None:
    """The error, if there was one."""
    try:
        gpu().time(1)
    except DriverError as error:
        return error.name
    return None


def load(size_bytes: int) -> None:
    pointer, contents = gpu().allocate(size_bytes), os.urandom(size_bytes)
    gpu().write(pointer, contents)
    gpu().time(1)
    _contents_by_pointer[pointer] = contents


def wake() -> float:
    """The seconds that the first use takes."""
    return gpu().time(1)


def changed(_computes: bool) -> str | None:
    """What is no longer as it was loaded."""
    buffers = _contents_by_pointer.items()
    return None if all(gpu().read(at, len(data)) == data for at, data in buffers) else "a buffer"


def time_small_kernels() -> None:
    """Leaves a thread that runs one every millisecond, for `slowest_kernel_s`."""
    gpu().time(1)

    def step() -> None:
        taken_s = gpu().time(1)
        _slowest_s[0] = max(_slowest_s[0], taken_s)
        time.sleep(0.001)

    repeat_in_background(step)


def slowest_kernel_s() -> float:
    """Since this was last called."""
    slowest_s, _slowest_s[0] = _slowest_s[0], 0.0
    return slowest_s


def blocking_calls() -> dict[str, Any]:
    """Parks this process, which is in no slice, and sees which calls wait until it has woken."""
    card, library = gpu(), driver().library
    event, buffer = driver().create("cuEventCreate", 0), card.allocate(4096)
    card.time(1)
    calls: dict[str, Callable[[], object]] = {
        "cuDriverGetVersion": driver().version,
        "cuDeviceGetCount": lambda: driver().integer("cuDeviceGetCount"),
        "cuDeviceGetAttribute": lambda: driver().integer("cuDeviceGetAttribute", 1, 0),
        "cuDevicePrimaryCtxGetState": lambda: library.cuDevicePrimaryCtxGetState(
            0, byref(c_int()), byref(c_int())
        ),
        "cuCtxGetCurrent": lambda: driver().create("cuCtxGetCurrent"),
        "cuCtxGetDevice": lambda: driver().integer("cuCtxGetDevice"),
        "cuCtxSetCurrent": lambda: driver().call("cuCtxSetCurrent", card.context),
        "cuMemGetInfo": card.memory,
        "cuEventQuery": lambda: library.cuEventQuery(event),
        "cuStreamQuery": lambda: library.cuStreamQuery(None),
        "cuMemcpyDtoH": lambda: card.read(buffer, 4096),
        "cuMemAlloc": lambda: card.allocate(4096),
        "cuLaunchKernel": lambda: card.launch(1),
    }
    parked = threading.Event()
    threads = {name: _call_when(parked, card.context, call) for name, call in calls.items()}
    driver().lock()
    driver().checkpoint()
    parked.set()
    time.sleep(_BLOCKED_AFTER_S)
    blocked = [name for name, thread in threads.items() if thread.is_alive()]
    driver().restore()
    driver().unlock()
    for thread in threads.values():
        thread.join()
    return {"blocked": blocked, "returned": [name for name in calls if name not in blocked]}


def _call_when(
    signal: threading.Event, context: c_void_p | None, call: Callable[[], object]
) -> threading.Thread:
    """Returns once the new thread has the context."""
    ready = threading.Event()

    def run() -> None:
        driver().library.cuCtxSetCurrent(context)
        ready.set()
        signal.wait()
        with suppress(DriverError):
            call()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    ready.wait()
    return thread
