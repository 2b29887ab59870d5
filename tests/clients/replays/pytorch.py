"""PyTorch's three allocators, its out-of-memory message and its count of devices."""

import ctypes
import os
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

from fracspawner.agent.driver import SPIN_KERNEL, SPIN_PTX
from fracspawner.diagnose.probes import structs
from tests.clients.replays.runtime import MIB, OutOfMemory, Runtime, check, play, until_refused

CARD = structs.CUmemLocation(structs.ON_DEVICE, 0)
POOL_RESERVED_NOW = 5


class OldProcessRow(ctypes.Structure):
    _fields_ = [("pid", c_uint), ("used", c_uint64)]


def caching():
    """Small tensors fill the cache. A large one fits only once the cache has been given back."""
    cuda = Runtime()
    free, total = cuda.memory()
    cached = until_refused(lambda: cuda.malloc(20 * MIB))
    message = out_of_memory_message(cuda)
    retries = 0
    try:
        cuda.malloc(free - 2 * MIB)
    except OutOfMemory:
        retries += 1
        for block in cached:
            cuda.free(block)
        cuda.malloc(free - 2 * MIB)
    return {"total": total, "cached": 20 * MIB * len(cached), "retries": retries} | message


def out_of_memory_message(cuda):
    """PyTorch asserts that each of these succeeds, and the error would then not be catchable."""
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p()
    bus = ctypes.create_string_buffer(32)
    cuda.call("cuDeviceGetPCIBusId", bus, len(bus), 0)
    assert nvml.nvmlInit_v2() == 0
    assert nvml.nvmlDeviceGetHandleByPciBusId_v2(b"0000" + bus.value, byref(device)) == 0
    room = 8
    while True:
        count, rows = c_uint(room), (OldProcessRow * room)()
        code = nvml.nvmlDeviceGetComputeRunningProcesses(device, byref(count), rows)
        if code != 7:
            break
        room = count.value
    assert code == 0, f"nvmlDeviceGetComputeRunningProcesses gave error {code}"
    own = [row.used for row in rows[: count.value] if row.pid == os.getpid()]
    return {"free_at_refusal": cuda.memory()[0], "own_rows": own}


def capture():
    """A tensor is made inside a capture. Running out of memory there leaves the capture whole."""
    cuda = Runtime()
    module = cuda.create("cuModuleLoadData", SPIN_PTX.encode())
    kernel = cuda.create("cuModuleGetFunction", module, SPIN_KERNEL.encode())
    stream, graph, count = cuda.create("cuStreamCreate", 1), c_void_p(), c_uint64(1000)
    launch = (kernel, 1, 1, 1, 32, 1, 1, 0, stream, (c_void_p * 1)(ctypes.addressof(count)), None)
    cuda.call("cuLaunchKernel", *launch)
    cuda.call("cuStreamBeginCapture", stream, 0)
    cuda.call("cuLaunchKernel", *launch)
    held = until_refused(lambda: cuda.relaxed(lambda: cuda.malloc(20 * MIB)))
    cuda.call("cuLaunchKernel", *launch)
    cuda.call("cuStreamEndCapture", stream, byref(graph))
    executable = cuda.create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
    cuda.call("cuGraphLaunch", executable, stream)
    cuda.call("cuStreamSynchronize", stream)
    return {"taken": 20 * MIB * len(held)}


def expandable(build):
    """Older builds take these calls from dlsym, and newer ones ask for them by version."""
    cuda = Runtime()

    def call(name, *arguments):
        if build == "old":
            return check(name, getattr(cuda.driver, name)(*arguments))
        return cuda.call(name, *arguments)

    piece, zero, base = 20 * MIB, c_uint64(0), c_uint64()
    span = -(-cuda.total() * 9 // 8 // piece) * piece
    call("cuMemAddressReserve", byref(base), c_size_t(span), zero, zero, zero)
    properties = structs.CUmemAllocationProp(structs.PINNED, 0, CARD)
    access = structs.CUmemAccessDesc(CARD, structs.READ_WRITE)
    addresses = (c_uint64(base.value + offset) for offset in range(0, span, piece))

    def grow():
        handle, address = c_uint64(), next(addresses)
        call("cuMemCreate", byref(handle), c_size_t(piece), byref(properties), zero)
        call("cuMemMap", address, c_size_t(piece), zero, handle, zero)
        call("cuMemSetAccess", address, c_size_t(piece), byref(access), c_size_t(1))
        return address, handle

    seen = {"free_when_reserved": cuda.memory()[0]}
    pieces = until_refused(grow)
    for address, _ in pieces:
        call("cuMemUnmap", address, c_size_t(piece))
    seen["free_when_unmapped"] = cuda.memory()[0]
    for _, handle in pieces:
        call("cuMemRelease", handle)
    return seen | {"taken": piece * len(pieces), "free_when_released": cuda.memory()[0]}


def malloc_async(stream):
    """The default pool keeps all that is freed until `empty_cache` trims it."""
    cuda = Runtime(per_thread_stream=stream == "per-thread")
    pool = cuda.create("cuDeviceGetDefaultMemPool", 0)
    most, reserved = c_uint64(2**64 - 1), c_uint64()
    cuda.call("cuMemPoolSetAttribute", pool, structs.POOL_RELEASE_THRESHOLD, byref(most))

    def fill_and_free():
        held = until_refused(lambda: cuda.create("cuMemAllocAsync", c_size_t(64 * MIB), None))
        for pointer in held:
            cuda.call("cuMemFreeAsync", pointer, None)
        cuda.call("cuStreamSynchronize", None)
        return 64 * MIB * len(held)

    seen = {"taken": fill_and_free(), "taken_again": fill_and_free()}
    cuda.call("cuMemPoolGetAttribute", pool, POOL_RESERVED_NOW, byref(reserved))
    seen |= {"reserved": reserved.value, "free_when_cached": cuda.memory()[0]}
    cuda.call("cuMemPoolTrimTo", pool, c_size_t(0))
    return seen | {"free_when_emptied": cuda.memory()[0]}


def device_count():
    """It counts before CUDA starts, by matching CUDA_VISIBLE_DEVICES against NVML's cards."""
    nvml, count, uuids = ctypes.CDLL("libnvidia-ml.so.1"), c_uint(), []
    assert nvml.nvmlInit() == 0
    assert nvml.nvmlDeviceGetCount_v2(byref(count)) == 0
    for index in range(count.value):
        device, uuid = c_void_p(), ctypes.create_string_buffer(96)
        assert nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(device)) == 0
        assert nvml.nvmlDeviceGetUUID(device, uuid, len(uuid)) == 0
        uuids.append(uuid.value.decode())
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return uuids
    known = {str(index): uuid for index, uuid in enumerate(uuids)} | {x: x for x in uuids}
    visible = []
    for word in setting.split(","):
        if word not in known:
            break
        visible.append(known[word])
    return visible


def reset():
    """cudaDeviceReset uses the entry points that have no _v2."""
    cuda = Runtime()
    taken = len(until_refused(lambda: cuda.malloc(64 * MIB)))
    cuda.call("cuDevicePrimaryCtxReset", 0)
    cuda.call("cuDevicePrimaryCtxRelease", 0)
    cuda = Runtime()
    return {"taken": taken, "taken_again": len(until_refused(lambda: cuda.malloc(64 * MIB)))}


if __name__ == "__main__":
    play(caching, capture, expandable, malloc_async, device_count, reset)
