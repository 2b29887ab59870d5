"""Gives each seat of a lab that is under way a pool, and another if that one does not deliver.

A seat takes a free place in the first pool that has one, short of what other labs have booked
there. Only if no pool has one does it wait in a pool, where `lab_stops` then makes room for it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial

from sqlalchemy import func, select

from fracspawner.messages.common import CardState, LeaseState
from fracspawner.rules.causes import Cause
from fracspawner.rules.placement import PoolCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.labs import places, timetable
from fracspawner.service.labs.roll import Roll
from fracspawner.service.labs.timetable import PoolView, Timetable
from fracspawner.service.leases import capacity, lifecycle
from fracspawner.store.tables import LIVE, PLACED, QUEUED, Card, Lab, Lease, Seat, Server
from fracspawner.store.transaction import Tx

LATE_S = 300
"""A card is late once it has been awaited for this long, for a lab that starts within this long."""
FAILED_S = 600
"""Labs do not count on a pool to grow for this long after a card never came. That outlasts the
notice of those who make room in the next pool."""
_OTHER_MODEL = "The exam has moved to another model of card, so it starts again there."


def has_several_pools(tx: Tx, lab: Lab) -> bool:
    profile = tx.settings.profiles.get(lab.profile)
    return profile is not None and profile.spills


def starts_soon(tx: Tx, lab: Lab) -> bool:
    return lab.start_at <= tx.now + LATE_S


def _late_cards(tx: Tx, pool_id: str) -> set[str]:
    slow = (Card.state == CardState.REQUESTED, Card.requested_at <= tx.now - LATE_S)
    return set(tx.db.scalars(select(Card.id).where(*slow, Card.pool == pool_id)))


def _lacks_nodes(tx: Tx, pool_id: str) -> bool:
    """Whether a start in a pool with counted places has lately found no node."""
    lately = (Lease.stopped_at > tx.now - LATE_S, Lease.pool == pool_id)
    failed = select(Lease.id).join(Lease.server).where(*lately, Server.end_cause == Cause.NO_NODE)
    return tx.settings.pools[pool_id].direct and tx.db.scalar(failed.limit(1)) is not None


def _failed_groups(tx: Tx, pool_id: str) -> set[str | None]:
    """Of the cards that lately never came, unless one has come since. None is a single card."""
    ours = Card.pool == pool_id
    last_came = tx.db.scalar(select(func.max(Card.came_at)).where(ours)) or 0
    lately = (Card.gone_at > tx.now - FAILED_S, Card.gone_at >= last_came)
    return set(tx.db.scalars(select(Card.group_id).where(ours, Card.never_came, *lately)))


def _deliverable(tx: Tx, pool_id: str, *, soon: bool) -> PoolCapacity:
    pool = capacity.without_leases(tx, pool_id)
    if _lacks_nodes(tx, pool_id):
        running = (Lease.pool == pool_id, Lease.state == LeaseState.RUNNING)
        pool.cards[0].slots = tx.db.scalar(select(func.count()).where(*running)) or 0
    elif soon and (late := _late_cards(tx, pool_id)):
        pool.cards = [room for room in pool.cards if room.card_id not in late]
        pool.can_request, pool.can_request_group = 0, False
    elif failed := _failed_groups(tx, pool_id):
        pool.can_request, pool.can_request_group = pool.can_request * (None not in failed), False
    return pool


def deliverable(*, soon: bool) -> PoolView:
    """Pools less what they have failed to deliver. For a lab that starts `soon`, that includes the
    cards that are late."""
    return partial(_deliverable, soon=soon)


def place_seats(tx: Tx, roll: Roll, placer: places.Placer) -> None:
    """Bring the pools of the lab's leases, and its `split`, up to date."""
    table = Timetable.around(tx, [roll.lab], deliverable(soon=starts_soon(tx, roll.lab)))
    if isinstance(shapes := table.shapes_of(roll.lab), dict):
        spreads = table.spreads_of(roll, shapes)
        if current := next((each for each in spreads if each.covers(tx.now)), None):
            _Seating(tx, roll, placer, shapes, current.rooms).run()
            roll.lab.split = table.split_of(roll, spreads)


class _Seating:
    """`rooms` has the pools that the seats may use, each with the most that it may be given."""

    def __init__(
        self,
        tx: Tx,
        roll: Roll,
        placer: places.Placer,
        shapes: dict[str, Shape],
        rooms: Mapping[str, int],
    ) -> None:
        self._tx, self._roll, self._placer = tx, roll, placer
        self._shapes, self._rooms = shapes, rooms
        soon = starts_soon(tx, roll.lab)
        self._late = {pool_id: _late_cards(tx, pool_id) for pool_id in rooms if soon}
        self._lacking_nodes = {pool_id for pool_id in rooms if _lacks_nodes(tx, pool_id)}
        self._counts = Counter[str | None]()

    def run(self) -> None:
        tx, lab = self._tx, self._roll.lab
        ours = Lease.seat_id.in_(select(Seat.id).where(Seat.lab_id == lab.id))
        if lab.exam:
            elsewhere = (Lease.state.in_(LIVE), Lease.pool.not_in(list(self._rooms)))
            for lease in tx.all(Lease, ours, *elsewhere):
                self._leave_model(lease)
        queued = tx.all(Lease, ours, Lease.state.in_(QUEUED), order=Lease.number)
        stranded = [lease for lease in queued if self._is_stranded(lease)]
        self._counts.update(timetable.seats_by_pool(tx, lab, PLACED))
        self._counts.subtract(lease.pool for lease in stranded)
        for lease in stranded:
            self._take_free_place(lease)
            self._counts[lease.pool] += 1
        for lease in (each for each in queued if each.state == LeaseState.WAITING):
            if not self._take_free_place(lease):
                self._wait(lease)
            self._counts[lease.pool] += 1

    def _leave_model(self, lease: Lease) -> None:
        if lease.state in QUEUED:
            pool_id = next(iter(self._rooms))
            places.wait_in(self._tx, lease, pool_id, self._shapes[pool_id])
        else:
            lifecycle.stop(self._tx, lease, Cause.ONTO_SEAT, _OTHER_MODEL)

    def _is_stranded(self, lease: Lease) -> bool:
        """It holds a place that its pool is not delivering. It keeps that until it has another."""
        late = not self._late.get(lease.pool or "", set()).isdisjoint(lease.card_ids)
        return lease.state == LeaseState.HELD and (late or lease.pool in self._lacking_nodes)

    def _with_room(self, rooms: Mapping[str, int]) -> list[str]:
        return [key for key in self._rooms if self._counts[key] < rooms.get(key, 0)]

    def _take_free_place(self, lease: Lease) -> bool:
        for pool_id in self._with_room(self._rooms):
            shape, is_late = self._shapes[pool_id], bool(self._late.get(pool_id))
            if pool_id in self._lacking_nodes:
                continue
            if self._placer.place_in(lease, pool_id, shape, only_ready=is_late):
                return True
        return False

    def _wait(self, lease: Lease) -> None:
        """Where room can be made for it, or else where it could be booked, since that pool may yet
        deliver."""
        pools = self._with_room(self._rooms) or self._with_room(self._booked_rooms)
        pool_id = next(iter(pools or self._rooms))
        places.wait_in(self._tx, lease, pool_id, self._shapes[pool_id])
        self._placer.place(lease)

    @cached_property
    def _booked_rooms(self) -> dict[str, int]:
        table = Timetable.around(self._tx, [self._roll.lab])
        spreads = table.spreads_of(self._roll, self._shapes, keeps_model=True)
        return next(each.rooms for each in spreads if each.covers(self._tx.now))
