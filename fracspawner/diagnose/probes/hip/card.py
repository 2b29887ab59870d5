"""The cards that HIP shows this process, and the runtime that its probes share."""

from __future__ import annotations

import ctypes
import functools
import os
from dataclasses import asdict
from typing import Any

from fracspawner.diagnose.probes.card import in_slice as in_slice
from fracspawner.diagnose.probes.card import set_variable as set_variable
from fracspawner.gpu import hip
from fracspawner.gpu.cuda import NoDriver

# Where totalGlobalMem is in the properties that each entry point gives, the newest first.
_TOTAL_OFFSETS = {"hipGetDevicePropertiesR0600": 288, "hipGetDeviceProperties": 256}


@functools.cache
def runtime() -> hip.Runtime:
    return hip.Runtime()


def open_card() -> None:
    runtime().call("hipSetDevice", 0)


def load_with_deepbind() -> None:
    """Call it before any other probe."""
    hip.load(os.RTLD_DEEPBIND)


def devices() -> list[dict[str, Any]]:
    """What HIP shows. With no card, it is empty."""
    try:
        return [asdict(device) for device in runtime().devices()]
    except NoDriver as error:
        if error.call == "dlopen":
            raise
        return []


def hip_version() -> str:
    """It needs no card."""
    version = ctypes.c_int()
    hip.load().hipRuntimeGetVersion(ctypes.byref(version))
    return f"{version.value // 10_000_000}.{version.value // 100_000 % 100}"


def memory() -> dict[str, int]:
    free, total = runtime().memory()
    entry = next(name for name in _TOTAL_OFFSETS if hasattr(runtime().library, name))
    properties = ctypes.create_string_buffer(8192)
    runtime().call(entry, properties, 0)
    return {
        "free": free,
        "total": total,
        "device_total": runtime().devices()[0].total_bytes,
        "properties_total": ctypes.c_size_t.from_buffer(properties, _TOTAL_OFFSETS[entry]).value,
    }


def clear_variables() -> None:
    """Clears the environment once the runtime has read what it needs from it."""
    runtime()
    ctypes.CDLL(None).clearenv()
