"""The cards that the driver shows to this process. The one module here that initialises CUDA."""

from __future__ import annotations

import ctypes
import uuid
from dataclasses import dataclass

from fracspawner.slice.limits import ANY_CARD
from fracspawner.units import MIB


@dataclass(frozen=True)
class Card:
    uuid: str
    vram_mib: int | None
    simulated: bool


def visible_cards() -> list[Card]:
    """Empty where there is no driver. No context is made, so this takes no VRAM."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []

    def answers(name: str, *arguments: object) -> bool:
        return hasattr(driver, name) and getattr(driver, name)(*arguments) == 0

    count = ctypes.c_int()
    if not (answers("cuInit", 0) and answers("cuDeviceGetCount", ctypes.byref(count))):
        return []
    cards = []
    for device in range(count.value):
        raw, name = ctypes.create_string_buffer(16), ctypes.create_string_buffer(256)
        total = ctypes.c_size_t()
        known = answers("cuDeviceGetUuid", raw, device)
        # The second form differs only for a MIG partition, which it names instead of the card.
        part = ctypes.create_string_buffer(16)
        if answers("cuDeviceGetUuid_v2", part, device) and known and part.raw != raw.raw:
            card_uuid = f"MIG-{uuid.UUID(bytes=part.raw)}"
        else:
            card_uuid = f"GPU-{uuid.UUID(bytes=raw.raw)}" if known else ANY_CARD
        answers("cuDeviceGetName", name, len(name), device)
        answers("cuDeviceTotalMem_v2", ctypes.byref(total), device)
        simulated = name.value.endswith(b"(simulated)")
        cards.append(Card(card_uuid, total.value // MIB or None, simulated))
    return cards
