"""Picks the slices whose turn is over, so that those who wait get a place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fracspawner.rules.placement import CardCapacity, by_node
from fracspawner.rules.pools import Pools, Wish
from fracspawner.rules.prices import Shape


@dataclass(frozen=True)
class Overdue:
    """A slice that has been held for longer than a turn, or has been unused for too long."""

    lease_id: str
    person_id: int
    pool: str
    card_ids: Sequence[str]
    """Empty for a counted place."""
    shape: Shape
    has_notice: bool = False


class _Way(NamedTuple):
    """A place that a wish would have, and those who must leave it."""

    shape: Shape
    rooms: list[CardCapacity]
    leaving: list[Overdue]


_ByCard = dict[tuple[str, str | None], list[Overdue]]
"""By the ids of the pool and the card."""


def must_go(free: Pools, wishes: Iterable[Wish], overdue: Sequence[Overdue]) -> set[str]:
    """The ids of the leases to end. None ends unless that gives someone a place. It uses up `free`.

    `wishes` is in the line's order, and `overdue` has the longest held first. Those that have
    notice already are picked again where they will do, so that a notice does not wander.
    """
    by_card: _ByCard = defaultdict(list)
    for each in sorted(overdue, key=lambda each: not each.has_notice):
        for room in free[each.pool].rooms_of(each.card_ids):
            by_card[each.pool, room.card_id].append(each)
    rank, going = {each.lease_id: index for index, each in enumerate(overdue)}, set[str]()
    for wish in wishes:
        hopeless = all(pool.all_kept and not pool.may_attach_more for pool in free.values())
        if len(going) == len(overdue) or hopeless:
            break
        if free.take(wish, ready_first=True):
            continue
        if not (ways := list(_ways(free, wish, by_card))):
            free.keep(wish)
            continue
        way = min(
            ways,
            key=lambda x: (sum(not y.has_notice for y in x.leaving), rank[x.leaving[0].lease_id]),
        )
        for each in way.leaving:
            going.add(each.lease_id)
            for room in free[each.pool].rooms_of(each.card_ids):
                room.remove(each.shape, free[each.pool].new_card.slots)
                by_card[each.pool, room.card_id].remove(each)
        for room in way.rooms:
            room.add(way.shape)
    return going


def _ways(free: Pools, wish: Wish, by_card: _ByCard) -> Iterator[_Way]:
    for pool_id, shape in free.shapes_of(wish).items():
        rooms, slots = (
            free[pool_id].usable(wish.avoided, wish.only_card),
            free[pool_id].new_card.slots,
        )
        leaving = {
            room.card_id: _fewest(room, wish, shape, by_card[pool_id, room.card_id], slots)
            for room in rooms
        }
        if shape.cards == 1:
            yield from (_Way(shape, [x], leaving[x.card_id]) for x in rooms if leaving[x.card_id])
            continue
        for node in by_node(x for x in rooms if leaving[x.card_id] or x.holds(shape)):
            node.sort(key=lambda room: sum(not x.has_notice for x in leaving[room.card_id]))
            chosen = node[: shape.cards]
            theirs = {x.lease_id: x for room in chosen for x in leaving[room.card_id]}
            if len(chosen) == shape.cards and theirs:
                yield _Way(shape, chosen, list(theirs.values()))


def _fewest(
    room: CardCapacity, wish: Wish, shape: Shape, here: list[Overdue], slots: int
) -> list[Overdue]:
    """Those of a card that must leave for the wish to fit, such that none of them could stay.
    Empty if it would not fit even so."""

    def fits_without(leaving: list[Overdue]) -> bool:
        after = replace(room)
        for each in leaving:
            after.remove(each.shape, slots)
        return after.holds_attachment(shape) if wish.only_card else after.holds(shape) > 0

    leaving = [each for each in here if each.person_id != wish.person_id]
    if not leaving or not fits_without(leaving):
        return []
    for spared in reversed(leaving):
        if fits_without(rest := [each for each in leaving if each is not spared]):
            leaving = rest
    return leaving
