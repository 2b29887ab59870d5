"""How a lab's seats are split between the pools of its profile.

A seat stays in one pool throughout, so a pool's *room* for a lab is the least that it has at any
moment of that lab. A *split* is a number of seats for each pool. Both are in order of preference.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from fracspawner.rules.labs import Fit, Span, Window

Seats = Mapping[Window, int]
"""How many of a lab's seats have each window."""


@dataclass(frozen=True)
class Spread:
    """How the pools can hold a set of seats whose windows overlap, such as the class's."""

    span: Span
    seats: int
    """The most at any one moment."""
    tightest: Mapping[str, Fit]
    """Each pool, at the moment that decides its room."""

    @property
    def rooms(self) -> dict[str, int]:
        return {pool: fit.places for pool, fit in self.tightest.items()}

    @property
    def fit(self) -> Fit:
        """Of all the pools together."""
        fits = self.tightest.values()
        ends = (fit.others_end for fit in fits if fit.others_end is not None)
        places, others = sum(fit.places for fit in fits), sum(fit.others for fit in fits)
        return Fit(self.seats, places, others, max(ends, default=None))

    def covers(self, moment: int) -> bool:
        return self.span[0] <= moment < self.span[1]

    def with_placed(self, placed: Mapping[str, int]) -> Spread:
        """Seats whose servers run cannot move. If a pool lacks room for those that it has, room to
        spare in another does not make up for that."""
        if all(placed.get(pool, 0) <= room for pool, room in self.rooms.items()):
            return self
        counts = split(self.seats, self.rooms, placed)
        tightest = {
            pool: replace(fit, places=min(fit.places, counts.get(pool, 0)))
            for pool, fit in self.tightest.items()
        }
        return replace(self, tightest=tightest)

    def only(self, pools: Collection[str]) -> Spread:
        return replace(self, tightest={p: fit for p, fit in self.tightest.items() if p in pools})


def overlapping(seats: Seats) -> list[Seats]:
    """In sets that share no time with each other, as the class and a make-up on another day."""
    sets: list[dict[Window, int]] = []
    for window in sorted(seats):
        if not sets or window.warm >= max(each.end for each in sets[-1]):
            sets.append({})
        sets[-1][window] = seats[window]
    return list(sets)


def spread(seats: Seats, fits: Mapping[str, Sequence[Fit]]) -> Spread:
    """For one set of `overlapping`. `fits` has how all of it would fit each pool, at each moment.
    A moment at which a pool could hold the few who are left does not limit its room."""
    most = max(fit.seats for each in fits.values() for fit in each)
    tightest = {
        pool: min(
            (fit for fit in each if fit.short or fit.seats == most),
            key=lambda fit: (fit.places, -fit.others),
        )
        for pool, each in fits.items()
    }
    return Spread((min(w.warm for w in seats), max(w.end for w in seats)), most, tightest)


def split(
    seats: int, rooms: Mapping[str, int], placed: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Seats that are `placed` stay, and each other goes to the first pool with room. Those that fit
    nowhere are left out, and so are pools that get none."""
    counts = {pool: (placed or {}).get(pool, 0) for pool in rooms}
    for pool, room in rooms.items():
        counts[pool] += max(0, min(seats - sum(counts.values()), room - counts[pool]))
    return {pool: count for pool, count in counts.items() if count}


def in_one_pool(seats: Seats, most: int) -> dict[Window, int]:
    """What a lab with `most` seats in a pool may take of it. Nobody knows which students will sit
    there, so it is taken to be those who stay longest."""
    taken = {}
    for together in overlapping(seats):
        left = most
        for window in sorted(together, key=lambda each: -each.end):
            taken[window] = min(left, together[window])
            left -= taken[window]
    return {window: count for window, count in taken.items() if count}


def model_for_exam(
    models: Sequence[Sequence[str]], spreads: Sequence[Spread], current: Sequence[str] | None
) -> Sequence[str]:
    """`models` has the pools of each model. An exam keeps its `current` one unless only another
    can seat everybody. With none yet, it takes the first that can, or else the roomiest."""

    def short(pools: Sequence[str]) -> int:
        return max((each.only(pools).fit.short for each in spreads), default=0)

    best = min(models, key=short)
    return best if current is None or (short(current) and not short(best)) else current
