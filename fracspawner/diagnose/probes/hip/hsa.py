"""HSA, the runtime beneath HIP, which OpenMP and OpenCL programs use without it."""

from __future__ import annotations

import ctypes
import functools
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from fracspawner.diagnose.probes.hip.card import runtime
from fracspawner.diagnose.probes.serve import Missing
from fracspawner.gpu.cuda import OUT_OF_MEMORY, DriverError
from fracspawner.gpu.hip import HSA_LIBRARY, loaded_path

_AGENT_INFO_DEVICE = 17
_DEVICE_TYPE_GPU = 1
_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5
_QUEUE_TYPE_MULTI = 0
_OUT_OF_RESOURCES = 0x1008
_QUEUE_PACKETS = 64
_VISIT = ctypes.CFUNCTYPE(c_int, c_uint64, c_void_p)


def queue_units(card_units: int) -> list[int]:
    """The compute units that a new queue may use, by the runtime's own account."""
    queue, unknown_size = c_void_p(), c_uint32(2**32 - 1)
    kind = (_QUEUE_PACKETS, _QUEUE_TYPE_MULTI, None, None, unknown_size, unknown_size)
    _call("hsa_queue_create", _gpu(), *kind, byref(queue))
    words = (c_uint32 * -(-card_units // 32))()
    _call("hsa_amd_queue_cu_get_mask", queue, 32 * len(words), words)
    return [unit for unit in range(card_units) if words[unit // 32] >> unit % 32 & 1]


def allocate(size: int, undo: ExitStack) -> None:
    pointer = c_void_p()
    _call("hsa_amd_memory_pool_allocate", _vram_pool(), c_size_t(size), 0, byref(pointer))
    undo.callback(_call, "hsa_amd_memory_pool_free", pointer)


@functools.cache
def _library() -> ctypes.CDLL:
    runtime()  # This finds HSA and starts it.
    if (path := loaded_path(HSA_LIBRARY)) is None:
        raise Missing(f"this HIP does not load {HSA_LIBRARY}")
    return ctypes.CDLL(path)


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        code = OUT_OF_MEMORY if status == _OUT_OF_RESOURCES else status
        raise DriverError(name, code, f"status {status:#x}")


@functools.cache
def _gpu() -> c_uint64:
    agents = _handles("hsa_iterate_agents")
    return _first(agents, "hsa_agent_get_info", _AGENT_INFO_DEVICE, _DEVICE_TYPE_GPU)


@functools.cache
def _vram_pool() -> c_uint64:
    pools = _handles("hsa_amd_agent_iterate_memory_pools", _gpu())
    return _first(pools, "hsa_amd_memory_pool_get_info", _POOL_INFO_RUNTIME_ALLOC_ALLOWED, 1)


def _handles(iterate: str, *arguments: object) -> list[c_uint64]:
    found = []

    def visit(handle: int, _data: object) -> int:
        found.append(c_uint64(handle))
        return 0

    _call(iterate, *arguments, _VISIT(visit), None)
    return found


def _first(handles: list[c_uint64], get_info: str, attribute: int, wanted: int) -> c_uint64:
    for handle in handles:
        value = c_uint32()
        _call(get_info, handle, attribute, byref(value))
        if value.value == wanted:
            return handle
    raise Missing("HSA shows no card with memory of its own")
