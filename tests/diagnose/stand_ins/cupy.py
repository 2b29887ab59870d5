from types import SimpleNamespace

from device_memory import Refused, block, gpu

__version__ = "0"
empty = ones = block
cuda = SimpleNamespace(
    is_available=lambda: True,
    runtime=SimpleNamespace(
        memGetInfo=gpu.memory,
        getDeviceProperties=lambda _: {"totalGlobalMem": gpu.device.total_bytes},
    ),
    memory=SimpleNamespace(OutOfMemoryError=Refused),
)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)
