"""The defaults that were chosen without a real card, and what a card's figures would make them.

The values are repeated here because the modules that own them need pydantic. A test compares them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

OVERRUN_MARGIN_MIB = 128
SLICES_PER_CARD = 8
ALERT_SLOWDOWN_PERCENT = 50
SWITCHING = 0.05
EVENT_US = 2.5

_SIMULATED_CARD = (
    *("vram_mib", "reserved_mib", "context_mib", "multiprocessors", "threads_per_multiprocessor"),
    *("capability", "cuda_version", "slice_us", "switch_us", "event_call_ns"),
)


def reserve_mib(context_mib: int) -> int:
    return max(512, math.ceil((context_mib + 64) / 128) * 128)


def suggestions(figures: Mapping[str, Any]) -> Iterator[str]:
    """A line for each default that these figures, from any checks, have something to say about."""
    for name, figure, now_mib in (
        ("sharing.overrun_margin", "over_ceiling_mib", OVERRUN_MARGIN_MIB),
        ("admission.reserve", "reserve_needed_mib", reserve_mib(figures.get("context_mib", 0))),
    ):
        if (seen_mib := figures.get(figure)) is not None:
            yield f"{name}: at least {max(0, seen_mib)} MiB. The default is {now_mib} MiB."
    if (switching := figures.get("switching")) is not None:
        yield f"The meter's switching cost: {switching:.3f}. It assumes {SWITCHING}."
    if fields := [f"{name}={figures[name]}" for name in _SIMULATED_CARD if name in figures]:
        yield f"A simulated card like this one: {', '.join(fields)}"
