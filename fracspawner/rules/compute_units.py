"""Gives each slice of an AMD card a set of compute units that no other slice has.

Units go out in groups: aligned runs of `step` units, the least that the card's masks can part. A
share is rounded down to whole groups, and counts as at least one. So shares that are admitted by
`least_share_bp` and sum to no more than the card always fit side by side.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from fracspawner.units import WHOLE_CARD_BP


def least_share_bp(card_units: int, step: int) -> int:
    """What one group is of the card. A smaller share takes this much of it all the same."""
    return WHOLE_CARD_BP // max(1, card_units // step)


def choose(card_units: int, step: int, share_bp: int, taken: Iterable[str] = ()) -> str:
    """The units for this share, such as `0-15,32-39`, beside the sets that are `taken`.

    If too few are free, as when a card has fewer units than was planned, the rest are those that
    the fewest slices have.
    """
    groups = max(1, card_units // step)
    # A share is itself rounded down, to basis points: a third is 3333, and must get a third.
    count = max(1, min(groups, ((share_bp + 1) * groups - 1) // WHOLE_CARD_BP))
    users = Counter(group for text in taken for group in {unit // step for unit in parse(text)})
    chosen = sorted(range(groups), key=lambda group: users[group])[:count]
    return write(unit for group in chosen for unit in range(group * step, (group + 1) * step))


def parse(text: str) -> set[int]:
    ranges = (part.split("-") for part in text.split(",") if part)
    return {unit for ends in ranges for unit in range(int(ends[0]), int(ends[-1]) + 1)}


def write(units: Iterable[int]) -> str:
    numbered = enumerate(sorted(units))
    runs = ([unit for _, unit in run] for _, run in groupby(numbered, lambda x: x[1] - x[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
