"""The cards that this process sees, and the one context that its probes share."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fracspawner.gpu.cuda import Driver, DriverError, Gpu, NoDriver
from fracspawner.gpu.nvml import Nvml
from fracspawner.slice import current

_INTEGRATED = 18
_MEMORY_POOLS = 115
_MPS_ENABLED = 133

_opened: list[Gpu] = []


@functools.cache
def driver() -> Driver:
    return Driver()


def gpu() -> Gpu:
    if not _opened:
        open_card()
    return _opened[-1]


def repeat_in_background(step: Callable[[], object]) -> None:
    """Leaves a thread that repeats `step`, in the shared context, until the process ends."""
    context = gpu().context

    def run() -> None:
        driver().call("cuCtxSetCurrent", context)
        while True:
            step()

    threading.Thread(target=run, daemon=True).start()


def in_slice() -> bool:
    return current() is not None


def open_card(card: int | str = 0) -> None:
    _opened.append(driver().open(card))


def reset() -> None:
    """Destroys the primary context as cudaDeviceReset does, and opens it again."""
    device = gpu().device
    driver().call("cuDevicePrimaryCtxReset_v2", device.index)
    _opened.pop().close()
    open_card(device.index)


def devices() -> list[dict[str, Any]]:
    """What CUDA shows, without making a context. With no card, it is empty."""
    try:
        found = driver().devices()
    except NoDriver as error:
        if error.call == "dlopen":
            raise
        return []
    return [
        asdict(device)
        | {"integrated": _flag(_INTEGRATED, device.index), "mps": _flag(_MPS_ENABLED, device.index)}
        | {"pools": _flag(_MEMORY_POOLS, device.index)}
        for device in found
    ]


def cuda_version() -> str:
    version = driver().version()
    return f"{version // 1000}.{version % 1000 // 10}"


def memory() -> dict[str, int]:
    free, total = gpu().memory()
    return {"free": free, "total": total, "device_total": gpu().device.total_bytes}


def nvml_uuids() -> list[str | None]:
    return [card.uuid() for card in Nvml().cards()]


def nvml_memory(uuid: str) -> dict[str, list[int]]:
    """Free and total bytes, by each version of the struct that answers."""
    card = Nvml().card(uuid)
    readings = {"old": card.memory_v1(), "new": card.memory_v2()} if card else {}
    return {name: [each.free, each.total] for name, each in readings.items() if each}


def set_stack(size_bytes: int) -> None:
    gpu().set_stack_bytes(size_bytes)


def set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def clear_variables() -> None:
    """Clears the environment once the driver has read what it needs from it."""
    driver()
    ctypes.CDLL(None).clearenv()


def _flag(attribute: int, index: int) -> bool:
    try:
        return bool(driver().integer("cuDeviceGetAttribute", attribute, index))
    except DriverError:
        return False
