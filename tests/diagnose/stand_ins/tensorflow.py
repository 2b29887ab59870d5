from contextlib import nullcontext
from types import SimpleNamespace

from device_memory import Block, Refused

__version__ = "0"
config = SimpleNamespace(list_physical_devices=lambda _: ["GPU:0"])
errors = SimpleNamespace(ResourceExhaustedError=Refused)
device, ones, reduce_sum = nullcontext, Block, Block.sum


def fill(shape, _value):
    return Block(4 * shape[0])
