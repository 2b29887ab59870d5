"""Picks the slices whose turn is over, so that those who wait get a place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.rules.prices import Shape


@dataclass(frozen=True)
class Overdue:
    """A slice that has been held for longer than a turn, or has been unused for too long."""

    lease_id: str
    person_id: int
    card_id: str | None
    shape: Shape
    has_notice: bool = False


@dataclass(frozen=True)
class Wish:
    """What one person in the line waits for."""

    person_id: int
    shape: Shape
    avoided: Collection[str] = ()
    only_card: str | None = None


def must_go(
    free: PoolCapacity, wishes: Iterable[Wish], overdue: Sequence[Overdue], slots_a_card: int
) -> set[str]:
    """The ids of the leases to end. None ends unless that gives someone a place. It uses up `free`.

    `wishes` is in the line's order, and `overdue` has the longest held first. Those that have
    notice already are picked again where they will do, so that a notice does not wander.
    """
    by_card: dict[str | None, list[Overdue]] = defaultdict(list)
    for each in sorted(overdue, key=lambda each: not each.has_notice):
        by_card[each.card_id].append(each)
    rank, going = {each.lease_id: index for index, each in enumerate(overdue)}, set[str]()
    for wish in wishes:
        if len(going) == len(overdue) or (free.all_kept and not free.may_attach_more):
            break
        if free.take(wish.shape, wish.avoided, wish.only_card):
            continue
        ways = [
            (room, leaving)
            for room in free.usable(wish.avoided, wish.only_card)
            if (leaving := _fewest(room, wish, by_card[room.card_id], slots_a_card))
        ]
        if not ways:
            free.keep(wish.shape, wish.avoided, wish.only_card)
            continue
        room, leaving = min(
            ways,
            key=lambda way: (sum(not x.has_notice for x in way[1]), rank[way[1][0].lease_id]),
        )
        for each in leaving:
            room.remove(each.shape, slots_a_card)
            by_card[room.card_id].remove(each)
            going.add(each.lease_id)
        room.add(wish.shape)
    return going


def _fewest(room: CardCapacity, wish: Wish, here: list[Overdue], slots: int) -> list[Overdue]:
    """Those of a card that must leave for the wish to fit, such that none of them could stay.
    Empty if it would not fit even so."""

    def fits_without(leaving: list[Overdue]) -> bool:
        after = replace(room)
        for each in leaving:
            after.remove(each.shape, slots)
        return after.holds_attachment(wish.shape) if wish.only_card else after.holds(wish.shape) > 0

    leaving = [each for each in here if each.person_id != wish.person_id]
    if not leaving or not fits_without(leaving):
        return []
    for spared in reversed(leaving):
        if fits_without(rest := [each for each in leaving if each is not spared]):
            leaving = rest
    return leaving
