"""Sets the times at which labs will stop servers, and clears those that no longer apply.

A seat's server stops at the seat's end. A student's other server stops to restart on the seat.
Anyone's slice stops if the seats need its place, and none of their pools has another.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.rules import labs as rules
from fracspawner.rules.causes import LAB_CAUSES, Cause
from fracspawner.rules.labs import Booking, Occupant, Window
from fracspawner.rules.placement import PoolCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.labs import spilling
from fracspawner.service.labs.live_leases import AT_WORK, LeaseSummary, LiveLeases
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.labs.timetable import Timetable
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
    shapes: dict[str, Shape]
    """A seat's size in each pool that it may use. Empty with no slice."""
    rooms: dict[str, int] | None
    """For a profile with several pools: the most seats that each may be given."""


class _Tenants(NamedTuple):
    """The leases that a pool would have at some moment."""

    staying: list[LeaseSummary]
    movable: list[LeaseSummary]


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
        moments = defaultdict[int, set[str]](set)
        for group in self._groups:
            moments[max(tx.now, group.window.warm)].update(group.shapes)
        for moment, pool_ids in sorted(moments.items()):
            self._make_room(moment, pool_ids)
        for lease in live.leases:
            if lease.seat_id in self._seats and lease.state in AT_WORK:
                end = (self._seats[lease.seat_id][1].end, Cause.LAB_END)
                self.stops.setdefault(lease.id, end)

    def _groups_of(self, rolls: list[Roll]) -> list[_Group]:
        tx, found = self._tx, []
        tables = {x: Timetable(tx, rolls, spilling.deliverable(soon=x)) for x in (False, True)}
        for roll in rolls:
            table = tables[spilling.starts_soon(tx, roll.lab)]
            if isinstance(shapes := table.shapes_of(roll.lab), Refused):
                continue
            several = spilling.has_several_pools(tx, roll.lab)
            spreads = table.spreads_of(roll, shapes, keeps_model=True) if several else []
            for window, users in roll.groups().items():
                moment = max(tx.now, window.warm)
                if users and moment < window.end and moment <= tx.now + AHEAD_S:
                    rooms = next((each.rooms for each in spreads if each.covers(moment)), None)
                    usable = {key: shapes[key] for key in rooms or shapes}
                    found.append(_Group(roll, window, users, usable, rooms))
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

    def _make_room(self, moment: int, pool_ids: set[str]) -> None:
        active = [g for g in self._groups if g.window.holds_place(moment)]
        linked = {key for pool_id in pool_ids for key in self._tx.settings.linked_pools(pool_id)}
        pool_ids = linked & {pool_id for group in active for pool_id in group.shapes}
        tenants = {key: self._tenants(moment, key, active) for key in sorted(pool_ids)}
        if not any(each.movable for each in tenants.values()):
            return
        wanted = self._wanted([g for g in active if g.shapes.keys() & pool_ids], tenants)
        for pool_id, each in tenants.items():
            if not each.movable:
                continue
            movable = [
                Occupant(
                    e.id, e.card_id, e.shape, e.number, e.id in self._told, (*e.other_card_ids,)
                )
                for e in each.movable
            ]
            free = self._pool_with(pool_id, each.staying)
            leaving = set(rules.in_the_way(free, movable, wanted[pool_id]))
            window = max(group.window for group in active if pool_id in group.shapes)
            for lease in each.movable:
                if lease.id in leaving:
                    self._stop(lease, window, Cause.LAB_NEEDS_PLACE)

    def _tenants(self, moment: int, pool_id: str, active: list[_Group]) -> _Tenants:
        found, here = _Tenants([], []), [group for group in active if pool_id in group.shapes]
        for lease in self._live.leases:
            if lease.pool != pool_id or lease.state not in PLACED:
                continue
            if lease.seat_id is not None:
                if lease.seat_id in self._seats and moment < self._seats[lease.seat_id][1].end:
                    found.staying.append(lease)
            elif self._will_be_gone(lease, moment):
                continue
            elif any(lease.user in g.users and lease.is_own_slice(g.roll.lab) for g in here):
                found.staying.append(lease)
            else:
                found.movable.append(lease)
        return found

    def _pool_with(self, pool_id: str, leases: list[LeaseSummary]) -> PoolCapacity:
        free = capacity.without_leases(self._tx, pool_id)
        for lease in leases:
            for room in free.rooms_of(lease.card_ids):
                room.add(lease.shape)
        return free

    def _wanted(
        self, groups: list[_Group], tenants: dict[str, _Tenants]
    ) -> dict[str, list[Booking]]:
        """The seats that each pool has yet to place. As in `spilling`, those with a choice take
        what is free in any of their pools before they need anybody's place."""
        placed = [lease for each in tenants.values() for lease in each.staying if lease.seat_id]
        seated, wanted = {lease.seat_id for lease in placed}, defaultdict[str, list[Booking]](list)
        given = Counter((self._seats[lease.seat_id or 0][0].lab, lease.pool) for lease in placed)
        free = {
            key: self._pool_with(key, [*each.staying, *each.movable])
            for key, each in tenants.items()
            if any(group.rooms is not None for group in groups)
        }
        for group in sorted(groups, key=lambda each: each.rooms is not None):
            lab, left = group.roll.lab, self._unplaced(group, seated)
            for only_free in (False,) if group.rooms is None else (True, False):
                for pool_id, shape in group.shapes.items():
                    count = left
                    if group.rooms is not None:
                        count = max(0, min(left, group.rooms[pool_id] - given[lab, pool_id]))
                    if pool_id in free:
                        count -= rules.fill(free[pool_id], shape, count) * only_free
                    wanted[pool_id].append(Booking(group.window, shape, count))
                    given[lab, pool_id] += count
                    left -= count
        return wanted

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
