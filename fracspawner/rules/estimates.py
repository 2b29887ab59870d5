"""Guesses how long a wait in the line will be, from what is known of the leases in its way."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fracspawner.rules.placement import CardCapacity
from fracspawner.rules.prices import Shape

_ENOUGH_LENGTHS = 3
_LEAST_GUESS_S = 60
_STEPS_S = ((60, 10), (600, 60), (3600, 300))
_LARGEST_STEP_S = 900


@dataclass(frozen=True)
class Occupant:
    """A lease that has a place."""

    shape: Shape
    held_s: int
    most_s: int | None = None
    """It ends within this long at the latest, by a deadline or at the end of its turn."""
    stays: bool = False
    """It keeps its place until then, as a lab's seat does."""


@dataclass(frozen=True)
class Forecast:
    """When places of one size are likely to come free."""

    openings_s: Sequence[int]
    """From now, soonest first: one for each such place that the cards have."""
    lease_s: int
    """How long each is then likely to be taken for."""

    def wait_s(self, places_ahead: int) -> int | None:
        """Rounded up to a figure that does not change every second."""
        if not self.openings_s:
            return None
        rounds, place = divmod(places_ahead, len(self.openings_s))
        seconds = max(1, self.openings_s[place] + rounds * self.lease_s)
        step_s = next((step for most, step in _STEPS_S if seconds <= most), _LARGEST_STEP_S)
        return -(-seconds // step_s) * step_s


def combined(forecasts: Sequence[Forecast]) -> Forecast:
    """For someone whom any of several pools may serve."""
    if len(forecasts) == 1:
        return forecasts[0]
    openings_s = sorted(at_s for each in forecasts for at_s in each.openings_s)
    taken_s = sum(each.lease_s * len(each.openings_s) for each in forecasts)
    return Forecast(openings_s, taken_s // max(1, len(openings_s)))


def in_sets(cards: int, nodes: Sequence[Forecast]) -> Forecast:
    """For several cards of one node, given when each node's whole cards come free."""
    return combined([Forecast(x.openings_s[cards - 1 :: cards], x.lease_s) for x in nodes])


def remaining_s(occupant: Occupant, lengths_s: Sequence[int]) -> int:
    """The median of what was left, at its age, of the recent leases that got so old. With too few
    of those, it is taken to be halfway through. `lengths_s` is sorted."""
    if occupant.stays and occupant.most_s is not None:
        return max(0, occupant.most_s)
    older = lengths_s[bisect_right(lengths_s, occupant.held_s) :]
    if len(older) >= _ENOUGH_LENGTHS:
        guess_s = older[len(older) // 2] - occupant.held_s
    else:
        guess_s = max(_LEAST_GUESS_S, occupant.held_s)
    return guess_s if occupant.most_s is None else max(0, min(guess_s, occupant.most_s))


def forecast(
    wanted: Shape,
    empty_card: CardCapacity,
    cards: Iterable[Sequence[Occupant]],
    lengths_s: Sequence[int],
    turn_s: int | None = None,
) -> Forecast:
    """`cards` has the occupants of each card. `turn_s` is a whole turn, with its notice."""
    openings_s: list[int] = []
    lengths_s, lifetimes_s = sorted(lengths_s), []
    for occupants in cards:
        room, left_s = replace(empty_card), [remaining_s(each, lengths_s) for each in occupants]
        for occupant in occupants:
            room.add(occupant.shape)
        if not occupants:
            openings_s += [0] * room.holds(wanted)
        opened = 0
        for at_s, occupant in sorted(zip(left_s, occupants, strict=True), key=lambda x: x[0]):
            room.remove(occupant.shape, empty_card.slots)
            openings_s += [at_s] * (room.holds(wanted) - opened)
            opened = max(opened, room.holds(wanted))
            lifetimes_s.append(occupant.held_s + at_s)
    known_s = lengths_s if len(lengths_s) >= _ENOUGH_LENGTHS else sorted(lifetimes_s)
    lease_s = known_s[len(known_s) // 2] if known_s else 0
    return Forecast(sorted(openings_s), min(lease_s, turn_s or lease_s))
