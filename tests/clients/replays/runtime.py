"""The CUDA runtime's way to the driver: one dlsym, then look-ups at the versions that it uses."""

import ctypes
import json
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

MIB = 2**20
OUT_OF_MEMORY = 2

# The version at which the runtime asks for each name. It asks for the rest at 12000.
VERSIONS = {"cuMemAlloc": 3020, "cuMemFree": 3020, "cuMemGetInfo": 3020}


class OutOfMemory(Exception):
    """The one error that frameworks recover from. Any other fails the replay."""


class Runtime:
    def __init__(self):
        self._look_up = ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2
        self._look_up = self._entry("cuGetProcAddress")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", 0))

    def call(self, name, *arguments):
        check(name, self._entry(name)(*arguments))

    def create(self, name, *arguments):
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def memory(self):
        free, total = c_size_t(), c_size_t()
        self.call("cuMemGetInfo", byref(free), byref(total))
        return free.value, total.value

    def malloc(self, size):
        return self.create("cuMemAlloc", c_size_t(size))

    def free(self, pointer):
        self.call("cuMemFree", pointer)

    def _entry(self, name):
        found, version = c_void_p(), VERSIONS.get(name, 12000)
        code = self._look_up(name.encode(), byref(found), version, c_uint64(0), None)
        assert code == 0 and found.value, f"the driver does not give {name} at {version}"
        return ctypes.CFUNCTYPE(c_int)(found.value)


def check(name, code):
    if code == OUT_OF_MEMORY:
        raise OutOfMemory(name)
    assert code == 0, f"{name} gave error {code}"


def until_refused(take, most=200):
    """What `take` gave until it ran out of memory."""
    held = []
    try:
        while len(held) < most:
            held.append(take())
    except OutOfMemory:
        return held
    raise AssertionError("it was never refused")


def play(*scenes):
    """Runs the scene that the command line names."""
    name, *arguments = sys.argv[1:]
    print(json.dumps({scene.__name__: scene for scene in scenes}[name](*arguments)))
