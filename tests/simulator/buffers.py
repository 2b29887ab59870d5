"""Runs on a simulated card: a small buffer by each allocating route, and the checkpoint calls."""

from ctypes import byref, c_size_t, c_uint64, c_void_p, create_string_buffer

from fracspawner.diagnose.probes import structs
from fracspawner.gpu.cuda import Driver, DriverError
from fracspawner.units import MIB

driver = Driver()
gpu = driver.open()
SIZE, GRANULE, ZERO = 4096, c_size_t(2 * MIB), c_uint64(0)
CARD = structs.CUmemLocation(structs.ON_DEVICE, 0)


def code(call, *arguments):
    try:
        call(*arguments)
    except DriverError as error:
        return error.code
    return 0


def park():
    driver.lock()
    driver.checkpoint()


def wake():
    driver.restore()
    driver.unlock()


def physical(handle_types=0):
    properties = structs.CUmemAllocationProp(structs.PINNED, handle_types, CARD)
    return driver.create("cuMemCreate", GRANULE, byref(properties), ZERO)


def mapped(handle):
    address = driver.create("cuMemAddressReserve", GRANULE, ZERO, ZERO, ZERO)
    driver.call("cuMemMap", address, GRANULE, ZERO, handle, ZERO)
    return address.value


def in_a_graph():
    stream, graph = gpu.stream(), c_void_p()
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    pointer = driver.create("cuMemAllocAsync", c_size_t(SIZE), stream)
    driver.call("cuStreamEndCapture", stream, byref(graph))
    gpu.launch_graph(driver.create("cuGraphInstantiateWithFlags", graph, ZERO))
    return pointer.value


def by_each_route():
    size = c_size_t(SIZE)
    return {
        "small": gpu.allocate(SIZE),
        "large": gpu.allocate(64 * MIB) + 60 * MIB,
        "pitched": driver.create("cuMemAllocPitch_v2", byref(c_size_t()), size, size, 4).value,
        "pooled": driver.create("cuMemAllocAsync", size, None).value,
        "virtual": mapped(physical()),
        "graph": in_a_graph(),
        "pinned": driver.create("cuMemAllocHost_v2", size).value,
    }


def new_array(contents):
    shape = structs.CUDA_ARRAY_DESCRIPTOR(len(contents) // 4, 0, structs.FORMAT_FLOAT, 1)
    array = driver.create("cuArrayCreate_v2", byref(shape))
    driver.call("cuMemcpyHtoA_v2", array, ZERO, contents, c_size_t(len(contents)))
    return array


def read_array(array):
    contents = create_string_buffer(SIZE)
    driver.call("cuMemcpyAtoH_v2", contents, array, ZERO, c_size_t(SIZE))
    return contents.raw


def fill(pointer, byte, count):
    driver.call("cuMemsetD8_v2", c_uint64(pointer), byte, c_size_t(count))
