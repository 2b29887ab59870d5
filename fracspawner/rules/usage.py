"""The arithmetic of usage reports."""

from __future__ import annotations

from collections.abc import Sequence


def time_saved(spans: Sequence[tuple[int, int]]) -> list[float]:
    """For each slice on one card, its seconds less its even share of the card's.

    A slice that is alone saves nothing, and the sum is the slices' time less the card's.
    """
    steps = sorted(step for start, end in spans for step in ((start, 1), (end, -1)))
    saved_by: dict[int, float] = {}
    total, sharers, last = 0.0, 0, 0
    for at, change in steps:
        if sharers > 1:
            total += (at - last) * (1 - 1 / sharers)
        saved_by[at], sharers, last = total, sharers + change, at
    return [saved_by[end] - saved_by[start] for start, end in spans]
