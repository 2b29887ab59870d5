"""Every way to take memory through HIP, in the manner of `probes.ways`.

HIP's structs for arrays, pools, virtual memory and graphs are laid out as CUDA's are.
"""

from __future__ import annotations

import ctypes
import functools
from contextlib import ExitStack
from ctypes import Structure, byref, c_int, c_size_t, c_uint64, c_void_p

from fracspawner.diagnose.probes import structs
from fracspawner.diagnose.probes.hip import hsa
from fracspawner.diagnose.probes.hip.card import runtime
from fracspawner.diagnose.probes.ways import Way, volume
from fracspawner.gpu.cuda import DriverError

_ATTACH_GLOBAL = 1
_FINE_GRAINED = 1
_CHANNEL_FLOAT = 2
_ROW_BYTES = 16384
_THIS_CARD = structs.CUmemLocation(structs.ON_DEVICE, 0)


class Extent(Structure):
    _fields_ = [("width", c_size_t), ("height", c_size_t), ("depth", c_size_t)]


class PitchedPtr(Structure):
    _fields_ = [("ptr", c_void_p), ("pitch", c_size_t), ("xsize", c_size_t), ("ysize", c_size_t)]


class ChannelFormatDesc(Structure):
    _fields_ = [("x", c_int), ("y", c_int), ("z", c_int), ("w", c_int), ("f", c_int)]


_ONE_FLOAT = ChannelFormatDesc(32, 0, 0, 0, _CHANNEL_FLOAT)


def linear(size: int, undo: ExitStack) -> None:
    _take(undo, "hipFree", "hipMalloc", c_size_t(size))


def looked_up(size: int, undo: ExitStack) -> None:
    """As Triton does."""
    found, pointer = c_void_p(), c_void_p()
    version = runtime().integer("hipRuntimeGetVersion") // 100_000
    runtime().call("hipGetProcAddress", b"hipMalloc", byref(found), version, c_uint64(0), None)
    allocate = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t)(found.value or 0)
    if code := allocate(byref(pointer), size):
        raise DriverError("the allocator", code, "an error")
    undo.callback(runtime().call, "hipFree", pointer)


def fine_grained(size: int, undo: ExitStack) -> None:
    _take(undo, "hipFree", "hipExtMallocWithFlags", c_size_t(size), _FINE_GRAINED)


def pitched(size: int, undo: ExitStack) -> None:
    pitch, width, height = c_size_t(), c_size_t(_ROW_BYTES - 100), c_size_t(size // _ROW_BYTES)
    _take(undo, "hipFree", "hipMallocPitch", byref(pitch), width, height)


def pitched_3d(size: int, undo: ExitStack) -> None:
    taken = PitchedPtr()
    runtime().call("hipMalloc3D", byref(taken), Extent(_ROW_BYTES, 64, size // _ROW_BYTES // 64))
    undo.callback(runtime().call, "hipFree", c_void_p(taken.ptr))


def managed(size: int, undo: ExitStack) -> None:
    """It is moved to the card where the driver can do that, and otherwise stays in RAM."""
    pointer = _take(undo, "hipFree", "hipMallocManaged", c_size_t(size), _ATTACH_GLOBAL)
    runtime().library.hipMemPrefetchAsync(pointer, c_size_t(size), 0, None)
    runtime().synchronize()


def host(size: int, undo: ExitStack) -> None:
    _take(undo, "hipHostFree", "hipHostMalloc", c_size_t(size), 0)


def array(size: int, undo: ExitStack) -> None:
    width, height = c_size_t(4096), c_size_t(size // (4096 * 4))
    _take(undo, "hipFreeArray", "hipMallocArray", byref(_ONE_FLOAT), width, height, 0)


def array_3d(size: int, undo: ExitStack) -> None:
    _take(undo, "hipArrayDestroy", "hipArray3DCreate", byref(volume(size)))


def mipmapped(size: int, undo: ExitStack) -> None:
    _take(undo, "hipMipmappedArrayDestroy", "hipMipmappedArrayCreate", byref(volume(size)), 2)


def virtual(size: int, undo: ExitStack) -> None:
    properties = structs.CUmemAllocationProp(structs.PINNED, 0, _THIS_CARD)
    _take(undo, "hipMemRelease", "hipMemCreate", c_size_t(size), byref(properties), c_uint64(0))


def stream_ordered(size: int, undo: ExitStack) -> None:
    _free_in_order(runtime().create("hipMallocAsync", c_size_t(size), stream()), undo)


def pool(size: int, undo: ExitStack) -> None:
    taken = runtime().create("hipMallocFromPoolAsync", c_size_t(size), _keeping_pool(), stream())
    _free_in_order(taken, undo)


def graph_node(size: int, undo: ExitStack) -> None:
    properties = structs.CUmemPoolProps(structs.PINNED, 0, _THIS_CARD)
    node = structs.CUDA_MEM_ALLOC_NODE_PARAMS(properties, bytesize=size)
    undo.callback(runtime().call, "hipDeviceGraphMemTrim", 0)
    graph = _take(undo, "hipGraphDestroy", "hipGraphCreate", 0)
    runtime().create("hipGraphAddMemAllocNode", graph, None, c_size_t(0), byref(node))
    executable = _take(
        undo, "hipGraphExecDestroy", "hipGraphInstantiateWithFlags", graph, c_uint64(0)
    )
    runtime().call("hipGraphLaunch", executable, stream())
    runtime().synchronize()
    _free_in_order(c_void_p(node.dptr), undo)


@functools.cache
def stream() -> c_void_p:
    return runtime().create("hipStreamCreate")


@functools.cache
def _keeping_pool() -> c_void_p:
    """A pool that never gives freed memory back unasked, as frameworks set theirs."""
    properties = structs.CUmemPoolProps(structs.PINNED, 0, _THIS_CARD)
    handle, most = runtime().create("hipMemPoolCreate", byref(properties)), c_uint64(2**64 - 1)
    runtime().call("hipMemPoolSetAttribute", handle, structs.POOL_RELEASE_THRESHOLD, byref(most))
    return handle


def _free_in_order(pointer: c_void_p, undo: ExitStack) -> None:
    undo.callback(runtime().synchronize)
    undo.callback(runtime().call, "hipFreeAsync", pointer, stream())


def _take(undo: ExitStack, gives_back: str, takes: str, *arguments: object) -> c_void_p:
    handle = runtime().create(takes, *arguments)
    undo.callback(runtime().call, gives_back, handle)
    return handle


WAYS: dict[str, Way] = {
    "linear": linear,
    "lookup": looked_up,
    "hsa": hsa.allocate,
    "fine-grained": fine_grained,
    "pitched": pitched,
    "pitched-3d": pitched_3d,
    "managed": managed,
    "host": host,
    "array": array,
    "array-3d": array_3d,
    "mipmapped": mipmapped,
    "virtual": virtual,
    "stream-ordered": stream_ordered,
    "pool": pool,
    "graph": graph_node,
}
