import os
from types import SimpleNamespace

from device_memory import Refused, block, gpu

__version__ = "0"
version, uint8, empty, ones = SimpleNamespace(cuda="13.0"), "uint8", block, block
_total = int(os.environ.get("STAND_IN_TOTAL", gpu.device.total_bytes))
cuda = SimpleNamespace(
    is_available=lambda: True,
    mem_get_info=gpu.memory,
    get_device_properties=lambda _: SimpleNamespace(total_memory=_total),
    get_allocator_backend=lambda: "native",
    empty_cache=lambda: None,
    OutOfMemoryError=Refused,
)
