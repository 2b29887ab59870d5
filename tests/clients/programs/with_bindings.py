import ctypes
import json

from cuda.bindings import driver

from fracspawner.agent.driver import SPIN_KERNEL, SPIN_PTX

PIECE = 64 * 2**20


def checked(answer):
    code, *values = answer
    assert code == driver.CUresult.CUDA_SUCCESS, code
    return values[0] if len(values) == 1 else values


def fill(allocate, free):
    held = []
    while (answer := allocate())[0] == driver.CUresult.CUDA_SUCCESS and len(held) < 64:
        held.append(answer[1])
    for pointer in held:
        checked(free(pointer))
    checked(driver.cuCtxSynchronize())
    return [PIECE * len(held), answer[0].name]


checked(driver.cuInit(0))
device = checked(driver.cuDeviceGet(0))
checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))
seen = {
    "memory": checked(driver.cuMemGetInfo()),
    "total": checked(driver.cuDeviceTotalMem(device)),
    "linear": fill(lambda: driver.cuMemAlloc(PIECE), driver.cuMemFree),
    "async": fill(lambda: driver.cuMemAllocAsync(PIECE, 0), lambda p: driver.cuMemFreeAsync(p, 0)),
}
module = checked(driver.cuModuleLoadData(SPIN_PTX.encode() + b"\0"))
kernel = checked(driver.cuModuleGetFunction(module, SPIN_KERNEL.encode()))
parameters = ((1_000_000,), (ctypes.c_uint64,))
checked(driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, 0, parameters, 0))
checked(driver.cuCtxSynchronize())
print(json.dumps(seen))
