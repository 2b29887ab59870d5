"""Every way to take device memory. Each takes about `size` bytes, and says how to give it back.

A way that is refused leaves nothing taken.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import byref, c_size_t, c_uint64, c_void_p

from fracspawner.diagnose.probes import structs
from fracspawner.diagnose.probes.card import driver, gpu

Way = Callable[[int, ExitStack], None]
"""Called with the size, and a stack on which it puts the calls that undo it."""

_ATTACH_GLOBAL = 1
_ROW_BYTES = 16384
_THIS_CARD = structs.CUmemLocation(structs.ON_DEVICE, 0)


def linear(size: int, undo: ExitStack) -> None:
    undo.callback(gpu().free, gpu().allocate(size))


def pitched(size: int, undo: ExitStack) -> None:
    pitch, width, height = c_size_t(), c_size_t(_ROW_BYTES - 100), c_size_t(size // _ROW_BYTES)
    _take(undo, "cuMemFree_v2", "cuMemAllocPitch_v2", byref(pitch), width, height, 4)


def managed(size: int, undo: ExitStack) -> None:
    _take(undo, "cuMemFree_v2", "cuMemAllocManaged", c_size_t(size), _ATTACH_GLOBAL)


def host(size: int, undo: ExitStack) -> None:
    _take(undo, "cuMemFreeHost", "cuMemHostAlloc", c_size_t(size), 0)


def stream_ordered(size: int, undo: ExitStack, suffix: str = "") -> None:
    pointer = driver().create(f"cuMemAllocAsync{suffix}", c_size_t(size), None)
    undo.callback(gpu().synchronize)
    undo.callback(driver().call, f"cuMemFreeAsync{suffix}", pointer, None)


def pool(size: int, undo: ExitStack) -> None:
    pointer = driver().create("cuMemAllocFromPoolAsync", c_size_t(size), keeping_pool(), None)
    undo.callback(gpu().synchronize)
    undo.callback(driver().call, "cuMemFreeAsync", pointer, None)


@functools.cache
def keeping_pool() -> c_void_p:
    """A pool that never gives freed memory back unasked, as frameworks set theirs."""
    properties = structs.CUmemPoolProps(structs.PINNED, 0, _THIS_CARD)
    handle = driver().create("cuMemPoolCreate", byref(properties))
    most = c_uint64(2**64 - 1)
    driver().call("cuMemPoolSetAttribute", handle, structs.POOL_RELEASE_THRESHOLD, byref(most))
    return handle


def virtual(size: int, undo: ExitStack) -> None:
    _physical(size, undo)


def mapped(size: int, undo: ExitStack) -> None:
    """Virtual memory whose handle is released at once, so that only the mapping holds it."""
    length, zero = c_size_t(size), c_uint64(0)
    address = driver().create("cuMemAddressReserve", length, zero, zero, zero)
    undo.callback(driver().call, "cuMemAddressFree", address, length)
    with ExitStack() as release:
        driver().call("cuMemMap", address, length, zero, _physical(size, release), zero)
        undo.callback(driver().call, "cuMemUnmap", address, length)
    access = structs.CUmemAccessDesc(_THIS_CARD, structs.READ_WRITE)
    driver().call("cuMemSetAccess", address, length, byref(access), c_size_t(1))


def array(size: int, undo: ExitStack) -> None:
    shape = structs.CUDA_ARRAY_DESCRIPTOR(4096, size // (4096 * 4), structs.FORMAT_FLOAT, 1)
    _take(undo, "cuArrayDestroy", "cuArrayCreate_v2", byref(shape))


def array_3d(size: int, undo: ExitStack) -> None:
    _take(undo, "cuArrayDestroy", "cuArray3DCreate_v2", byref(volume(size)))


def mipmapped(size: int, undo: ExitStack) -> None:
    _take(undo, "cuMipmappedArrayDestroy", "cuMipmappedArrayCreate", byref(volume(size)), 2)


def graph_node(size: int, undo: ExitStack) -> None:
    properties = structs.CUmemPoolProps(structs.PINNED, 0, _THIS_CARD)
    node = structs.CUDA_MEM_ALLOC_NODE_PARAMS(properties, bytesize=size)
    undo.callback(driver().call, "cuDeviceGraphMemTrim", 0)
    graph = _take(undo, "cuGraphDestroy", "cuGraphCreate", 0)
    driver().create("cuGraphAddMemAllocNode", graph, None, c_size_t(0), byref(node))
    _run_graph(graph, node.dptr, undo)


def captured(size: int, undo: ExitStack) -> None:
    undo.callback(driver().call, "cuDeviceGraphMemTrim", 0)
    stream, graph = gpu().stream(), c_void_p()
    undo.callback(driver().call, "cuStreamDestroy_v2", stream)
    driver().call("cuStreamBeginCapture_v2", stream, 0)
    try:
        pointer = driver().create("cuMemAllocAsync", c_size_t(size), stream)
    finally:
        driver().call("cuStreamEndCapture", stream, byref(graph))
        undo.callback(driver().call, "cuGraphDestroy", graph)
    _run_graph(graph, pointer.value or 0, undo)


def _run_graph(graph: c_void_p, pointer: int, undo: ExitStack) -> None:
    executable = _take(
        undo, "cuGraphExecDestroy", "cuGraphInstantiateWithFlags", graph, c_uint64(0)
    )
    gpu().launch_graph(executable)
    gpu().synchronize()
    undo.callback(gpu().free, pointer)


def _physical(size: int, undo: ExitStack) -> c_void_p:
    properties = structs.CUmemAllocationProp(structs.PINNED, 0, _THIS_CARD)
    arguments = (c_size_t(size), byref(properties), c_uint64(0))
    return _take(undo, "cuMemRelease", "cuMemCreate", *arguments)


def volume(size: int) -> structs.CUDA_ARRAY3D_DESCRIPTOR:
    depth = size // (256 * 256 * 4)
    return structs.CUDA_ARRAY3D_DESCRIPTOR(256, 256, depth, structs.FORMAT_FLOAT, 1, 0)


def _take(undo: ExitStack, gives_back: str, takes: str, *arguments: object) -> c_void_p:
    handle = driver().create(takes, *arguments)
    undo.callback(driver().call, gives_back, handle)
    return handle


WAYS: dict[str, Way] = {
    "linear": linear,
    "pitched": pitched,
    "managed": managed,
    "host": host,
    "stream-ordered": stream_ordered,
    "per-thread": functools.partial(stream_ordered, suffix="_ptsz"),
    "pool": pool,
    "virtual": virtual,
    "mapped": mapped,
    "array": array,
    "array-3d": array_3d,
    "mipmapped": mipmapped,
    "graph": graph_node,
    "captured": captured,
}
