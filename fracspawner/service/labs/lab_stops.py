"""Sets the times at which labs will stop servers, and clears those that no longer apply.

A seat's server stops at the seat's end. A student's other server stops to restart on the seat.
Anyone's slice stops if the seats need its place.
"""

from __future__ import annotations

from dataclasses import dataclass

from fracspawner.messages.common import LeaseState
from fracspawner.rules import labs as rules
from fracspawner.rules.causes import LAB_CAUSES, Cause
from fracspawner.rules.labs import Booking, Occupant, Window
from fracspawner.rules.prices import Shape
from fracspawner.service.labs import places
from fracspawner.service.labs.live_leases import AT_WORK, LeaseSummary, LiveLeases
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.leases import capacity
from fracspawner.service.leases.seating import window_of
from fracspawner.store.tables import PLACED, Deadline, Lab, Lease
from fracspawner.store.transaction import Tx

AHEAD_S = 24 * 3600
"""How long before a lab's warm-up the servers that it will stop are told."""


@dataclass(frozen=True)
class _Group:
    """The people of one lab who have the same window."""

    roll: Roll
    window: Window
    users: frozenset[str]
    pool: str | None
    shape: Shape


def schedule_stops(tx: Tx) -> None:
    rolls = [Roll.of(tx, lab) for lab in tx.all(Lab, UNCLOSED, Lab.opens_at <= tx.now + AHEAD_S)]
    told = {each.lease_id: each for each in tx.all(Deadline, Deadline.cause.in_(LAB_CAUSES))}
    stops = _Plan(tx, rolls, LiveLeases(tx), told).stops if rolls else {}
    for lease_id in told.keys() - stops.keys():
        tx.need(Lease, lease_id).drop_deadlines(*LAB_CAUSES)
    for lease_id, (at, cause) in stops.items():
        if (old := told.get(lease_id)) is None or (old.at, old.cause) != (at, cause):
            tx.need(Lease, lease_id).set_deadline(max(at, tx.now), cause, replacing=LAB_CAUSES)


class _Plan:
    def __init__(
        self, tx: Tx, rolls: list[Roll], live: LiveLeases, told: dict[str | None, Deadline]
    ) -> None:
        self._tx, self._live, self._told = tx, live, told
        self.stops: dict[str, tuple[int, Cause]] = {}
        self._gone_by: dict[str, int] = {}
        self._seats = {
            seat.id: (roll, window_of(roll.lab, seat))
            for roll in rolls
            for seat in roll.seats.values()
        }
        self._groups = sorted(self._groups_of(rolls), key=lambda group: group.window)
        for group in self._groups:
            self._restart_onto_seats(group)
        moments = {(max(tx.now, g.window.warm), g.pool) for g in self._groups if g.pool}
        for moment, pool_id in sorted(moments):
            self._make_room(moment, pool_id)
        for lease in live.leases:
            if lease.seat_id in self._seats and lease.state in AT_WORK:
                end = (self._seats[lease.seat_id][1].end, Cause.LAB_END)
                self.stops.setdefault(lease.id, end)

    def _groups_of(self, rolls: list[Roll]) -> list[_Group]:
        found, now = [], self._tx.now
        for roll in rolls:
            profile = self._tx.settings.profiles.get(roll.lab.profile)
            size = places.slice_of(self._tx, roll.lab)
            if profile is not None and (size or not profile.has_slice):
                found += [
                    _Group(roll, window, users, *(size or (None, Shape())))
                    for window, users in roll.groups().items()
                    if users and max(now, window.warm) < window.end and window.warm <= now + AHEAD_S
                ]
        return found

    def _stop(self, lease: LeaseSummary, window: Window, cause: Cause) -> None:
        if lease.id not in self.stops:
            old = self._told.get(lease.id)
            told = old.at if old and old.cause != Cause.LAB_END else None
            at = rules.stop_time(self._tx.now, window, lease.notice_s or 0, told)
            self.stops[lease.id] = (at, cause)
            self._gone_by[lease.id] = window.warm

    def _restart_onto_seats(self, group: _Group) -> None:
        lab, window = group.roll.lab, group.window
        for user in group.users & self._live.by_user.keys():
            if self._live.own_slice(lab, user):
                continue
            theirs = self._live.by_user[user]
            placeless = any(e.seat_id and e.state == LeaseState.WAITING for e in theirs)
            for lease in (each for each in theirs if each.state in AT_WORK):
                if lease.seat_id is not None:
                    # A seat gives way only while it is being warmed, and to an earlier one.
                    _, other = self._seats.get(lease.seat_id, (None, window))
                    if other.start > max(window.start, self._tx.now):
                        self._stop(lease, window, Cause.ONTO_SEAT)
                elif lease.home_id is not None:
                    continue
                elif lease.server_name:
                    if lab.exam and lease.is_paid_through(lab) and user not in lab.staff:
                        self._stop(lease, window, Cause.EXAM)
                elif lease.pool is not None or not placeless or lease.created_at < window.warm:
                    self._stop(lease, window, Cause.ONTO_SEAT)

    def _make_room(self, moment: int, pool_id: str) -> None:
        active = [g for g in self._groups if g.pool == pool_id and g.window.holds_place(moment)]
        staying, occupants = [], []
        for lease in self._live.leases:
            if lease.pool != pool_id or lease.state not in PLACED:
                continue
            if lease.seat_id is not None:
                if lease.seat_id in self._seats and moment < self._seats[lease.seat_id][1].end:
                    staying.append(lease)
            elif self._will_be_gone(lease, moment):
                continue
            elif any(lease.user in g.users and lease.is_own_slice(g.roll.lab) for g in active):
                staying.append(lease)
            else:
                occupants.append(lease)
        if not occupants:
            return
        free = capacity.without_leases(self._tx, pool_id)
        cards = {room.card_id: room for room in free.cards}
        for lease in staying:
            if lease.card_id in cards:
                cards[lease.card_id].add(lease.shape)
        seated = {lease.seat_id for lease in staying}
        wanted = [Booking(g.window, g.shape, self._unplaced(g, seated)) for g in active]
        movable = [
            Occupant(e.id, e.card_id, e.shape, e.number, e.id in self._told) for e in occupants
        ]
        leaving = set(rules.in_the_way(free, movable, wanted))
        window = max(group.window for group in active)
        for lease in occupants:
            if lease.id in leaving:
                self._stop(lease, window, Cause.LAB_NEEDS_PLACE)

    def _will_be_gone(self, lease: LeaseSummary, moment: int) -> bool:
        if lease.state == LeaseState.STOPPING or self._gone_by.get(lease.id, moment + 1) <= moment:
            return True
        limit_s, ready_at = lease.max_runtime_s, lease.ready_at
        return limit_s is not None and ready_at is not None and ready_at + limit_s <= moment

    def _unplaced(self, group: _Group, seated: set[int | None]) -> int:
        seats, lab = group.roll.seats, group.roll.lab
        return sum(
            not (user in seats and seats[user].id in seated) and not self._live.own_slice(lab, user)
            for user in group.users
        )
