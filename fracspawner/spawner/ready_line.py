"""What the progress page says once a lease's place is ready."""

from __future__ import annotations

import re

from fracspawner.gpu import SIMULATED_SUFFIX
from fracspawner.messages.spawner import LeaseGrant
from fracspawner.units import format_size

_TAKES_AN = re.compile(r"[AEIO]|[FHLMNRSX][A-Z0-9]")
"""A name that begins with a vowel, or with a letter that is spelt out and sounds as one."""


def ready_line(grant: LeaseGrant) -> str:
    place = grant.place
    assert place is not None
    label = SIMULATED_SUFFIX if place.simulated else ""
    if place.card_id is None:
        # The place is only counted. The scheduler has yet to find a node with the device.
        return f"You have a place. Looking for a node with a free {place.model or 'device'}."
    card = (place.model or "card").removesuffix(label) + label
    if place.other_cards:
        return f"Your {len(place.other_cards) + 1} whole cards are ready: {card}."
    lead = "When your code uses the GPU, it gets" if grant.on_demand else "Your slice is ready:"
    article = "an" if _TAKES_AN.match(card) else "a"
    return f"{lead} {format_size(grant.vram_mib)} of {article} {card}."
