"""The names of CuPy that the doctor's probe uses, and nothing else.

CuPy has NVIDIA's runtime linked into it, so it cannot start on the simulator. This shows that the
check passes and fails when it should, and says nothing about CuPy.
"""

from types import SimpleNamespace

from fracspawner.agent.driver import OUT_OF_MEMORY, Driver, DriverError

__version__ = "0"
_gpu = Driver().open()


class _Refused(Exception):
    pass


class _Array:
    def __init__(self, size, **_):
        self.size, self.pointer = size, None
        try:
            self.pointer = _gpu.allocate(size)
        except DriverError as error:
            if error.code == OUT_OF_MEMORY:
                raise _Refused from None
            raise

    def __del__(self):
        if self.pointer:
            _gpu.free(self.pointer)

    def sum(self):
        return self.size

    def get(self):
        return self


empty = ones = _Array
cuda = SimpleNamespace(
    is_available=lambda: True,
    runtime=SimpleNamespace(
        memGetInfo=_gpu.memory,
        getDeviceProperties=lambda _: {"totalGlobalMem": _gpu.device.total_bytes},
    ),
    memory=SimpleNamespace(OutOfMemoryError=_Refused),
)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)
