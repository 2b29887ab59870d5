"""Every way for a program to find the driver's entry points."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from fracspawner.diagnose.probes import memory
from fracspawner.diagnose.probes.card import driver, gpu
from fracspawner.diagnose.probes.serve import Missing
from fracspawner.gpu.cuda import DriverError

_NAME = "libcuda.so.1"
_PER_THREAD_STREAM = 2
_ALLOCATE = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_void_p)
_LOOK_UP = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, c_void_p, c_int, c_uint64, c_void_p)


def fill(route: str, piece: int, most: int) -> dict[str, Any]:
    """Fills through the allocator that this route finds. Call it before any other probe."""
    return _fill(ROUTES[route](), piece, most)


def fill_by_plugin(path: str, deepbind: bool, piece: int, most: int) -> dict[str, Any]:
    """Fills through the function `allocate` of a library that is linked with the driver."""
    plugin = ctypes.CDLL(path, os.RTLD_NOW | (os.RTLD_DEEPBIND if deepbind else 0))
    return _fill(_address(plugin.allocate), piece, most)


def _fill(address: int, piece: int, most: int) -> dict[str, Any]:
    allocate = _ALLOCATE(address)

    def way(size: int, undo: ExitStack) -> None:
        pointer = c_uint64()
        # The third argument is the stream of cuMemAllocAsync, and cuMemAlloc never looks at it.
        if code := allocate(byref(pointer), size, None):
            raise DriverError("the allocator", code, "an error")
        undo.callback(gpu().free, pointer.value)

    return memory.fill_by(way, piece, most)


def driver_path() -> str:
    driver()
    for _addresses, path in _mappings():
        if Path(path).name.startswith("libcuda.so"):
            return path
    raise Missing("the driver's file is not among this process's mappings")


def interposer() -> str | None:
    """The library that takes the driver's allocations in its place, as sharing layers do."""
    for address in (_opened(_NAME), _global_scope()):
        for addresses, path in _mappings():
            if address in addresses and not Path(path).name.startswith("libcuda.so"):
                return Path(path).name
    return None


def _mappings() -> Iterator[tuple[range, str]]:
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        span, *_, path = line.split(maxsplit=5)
        yield range(*(int(end, 16) for end in span.split("-"))), path


def unexported(names: list[str]) -> dict[str, Any]:
    """Looks each name up at every version and flag, and lists answers that no export matches."""
    library, newest = ctypes.CDLL(_NAME), c_int()
    library.cuDriverGetVersion(byref(newest))
    versions = [v for v in range(2000, newest.value + 1, 10) if v % 1000 < 100]
    strangers, answers = [], 0
    for name in names:
        variants = [
            name + version + stream
            for version in ("", "_v2", "_v3", "_v4", "_v5")
            for stream in ("", "_ptsz", "_ptds")
        ]
        exports = {_address(getattr(library, each)) for each in variants if hasattr(library, each)}
        for version in versions:
            for flags in (0, _PER_THREAD_STREAM):
                found = c_void_p()
                library.cuGetProcAddress(name.encode(), byref(found), version, c_uint64(flags))
                answers += bool(found.value)
                if found.value and found.value not in exports:
                    strangers.append(f"{name} at version {version} with flags {flags}")
    return {"answers": answers, "strangers": strangers}


def _address(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0


def _opened(path: str) -> int:
    return _address(ctypes.CDLL(path).cuMemAlloc_v2)


def _global_scope() -> int:
    ctypes.CDLL(_NAME, os.RTLD_GLOBAL)
    return _address(ctypes.CDLL(None).cuMemAlloc_v2)


def _look_up(through: int, name: str, version: int, flags: int = 0) -> int:
    found, status = c_void_p(), c_int()
    code = _LOOK_UP(through)(name.encode(), byref(found), version, flags, byref(status))
    if code or not found.value:
        raise Missing(f"this driver does not give {name} at version {version}")
    return found.value


def _old(name: str, version: int, flags: int = 0) -> int:
    return _look_up(_address(driver().library.cuGetProcAddress), name, version, flags)


def _new(name: str, version: int, flags: int = 0) -> int:
    return _look_up(_address(driver().library.cuGetProcAddress_v2), name, version, flags)


ROUTES: dict[str, Callable[[], int]] = {
    "name": lambda: _opened(_NAME),
    "path": lambda: _opened(driver_path()),
    "global": _global_scope,
    "lookup": lambda: _old("cuMemAlloc", 3020),
    "lookup-v2": lambda: _new("cuMemAlloc", driver().version()),
    "runtime": lambda: _look_up(_new("cuGetProcAddress", 12000), "cuMemAlloc", 3020),
    "per-thread": lambda: _new("cuMemAllocAsync", 11020, _PER_THREAD_STREAM),
}
