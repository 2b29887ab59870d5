"""What a slice runs on, as screens name it, and what is measured there."""

from __future__ import annotations

from fracspawner.messages.common import Message
from fracspawner.vendor import Vendor


class Device(Message):
    name: str
    """The card's model or, for another kind of device, the pool's `model` or its resource."""
    count: int = 1
    """How many of them one server has. VRAM is given for each."""
    vendor: Vendor | None = None
    """None for a device that the slice library does not know, such as an NPU."""
    measured: bool = True
    """Whether its memory and its use are read. If not, it has no VRAM, and a server on it is idle
    only while none of its programs runs or has the device open."""
    has_meter: bool = True
    """Whether interference is measured. If not, the meter is always `unknown`."""
