"""How a lab fits its pools, beside the other labs that are booked in them.

A lab with one pool has all its seats there. One with several keeps its `split`, which a later
booking must leave alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

from sqlalchemy import func, or_, select

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.rules import lab_pools
from fracspawner.rules import labs as rules
from fracspawner.rules.lab_pools import Seats, Spread
from fracspawner.rules.labs import Booking, Fit
from fracspawner.rules.placement import UNLIMITED, PoolCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.labs import exam_models, places
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.leases import capacity
from fracspawner.store.tables import LIVE, Lab, Lease, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import DAY_S

PoolView = Callable[[Tx, str], PoolCapacity]
"""Gives a pool with no slices in it, since ordinary slices are stopped to make room for labs."""


def whole_pool(tx: Tx, pool_id: str) -> PoolCapacity:
    """As it can be booked."""
    pool, now = tx.settings.pools[pool_id], capacity.without_leases(tx, pool_id)
    if counts_held_cards(tx, pool_id):
        return now
    most = UNLIMITED if pool.max_cards is None else pool.max_cards
    return PoolCapacity([], now.new_card, most, can_request_group=True)


def counts_held_cards(tx: Tx, pool_id: str) -> bool:
    """Otherwise a pool is counted by the cards that it may request."""
    return tx.settings.pools[pool_id].direct or not capacity.is_elastic(tx)


def seats_by_pool(tx: Tx, lab: Lab, states: Sequence[LeaseState] = LIVE) -> dict[str, int]:
    """Where the lab's seats have their places now or, by default, wait for them."""
    ours = (Lease.seat_id == Seat.id, Seat.lab_id == lab.id, Lease.state.in_(states))
    rows = tx.db.execute(select(Lease.pool, func.count()).where(*ours).group_by(Lease.pool))
    return {pool_id: count for pool_id, count in rows if pool_id is not None}


def _seats(roll: Roll, now: int) -> Seats:
    groups = roll.groups().items()
    return {window: len(users) for window, users in groups if max(now, window.warm) < window.end}


def _bookings(seats: Seats, shape: Shape) -> list[Booking]:
    return [Booking(window, shape, count) for window, count in seats.items()]


def _days(lab: Lab) -> range:
    return range(lab.opens_at // DAY_S, lab.closes_at // DAY_S + 1)


class Timetable:
    """Booked labs, beside which a lab must fit. What labs have in common, such as their seats' size
    and the room in their pools, is worked out once, so a timetable is for one transaction."""

    def __init__(self, tx: Tx, booked: Sequence[Roll], view: PoolView = whole_pool) -> None:
        self._tx = tx
        self._by_day = defaultdict[int, list[Roll]](list)
        for roll in booked:
            for day in _days(roll.lab):
                self._by_day[day].append(roll)
        self._shapes: dict[tuple[object, ...], dict[str, Shape] | Refused] = {}
        self.pool = cache(partial(view, tx))
        self.cards_of = cache(partial(capacity.cards_of, tx))
        self._models = cache(partial(exam_models.by_model, tx))
        self._places = cache(lambda pool, *asked: rules.places_beside(self.pool(pool), *asked))

    @classmethod
    def around(cls, tx: Tx, labs: Sequence[Lab], view: PoolView = whole_pool) -> Timetable:
        """Of the other labs that overlap these."""
        near = or_(*((Lab.opens_at < x.closes_at) & (Lab.closes_at > x.opens_at) for x in labs))
        others = tx.all(Lab, UNCLOSED, near, Lab.id.not_in([lab.id for lab in labs if lab.id]))
        return cls(tx, Roll.of_all(tx, others), view)

    def shapes_of(self, lab: Lab) -> dict[str, Shape] | Refused:
        """A seat's size in each of the lab's pools, or why its seats cannot be had."""
        if (key := (lab.profile, *lab.sizes.items())) not in self._shapes:
            try:
                self._shapes[key] = places.shapes_of(self._tx, lab)
            except Refused as refusal:
                self._shapes[key] = refusal
        return self._shapes[key]

    def others_near(self, roll: Roll) -> list[Roll]:
        same_days = {other.lab: other for day in _days(roll.lab) for other in self._by_day[day]}
        return [r for r in same_days.values() if r is not roll and r.lab.closes_at > self._tx.now]

    def _booked_in(self, pool_id: str, others: Sequence[Roll]) -> list[Booking]:
        found = []
        for other in others:
            shapes, split = self.shapes_of(other.lab), other.lab.split
            if isinstance(shapes, Refused) or pool_id not in shapes:
                continue
            seats = _seats(other, self._tx.now)
            if len(shapes) > 1 and split is not None:
                seats = lab_pools.in_one_pool(seats, split.get(pool_id, 0))
            elif pool_id != next(iter(shapes)):
                continue
            found += _bookings(seats, shapes[pool_id])
        return found

    def fit_in(self, roll: Roll, pool_id: str, shape: Shape) -> Fit | None:
        """For a lab with one pool. None if it is over."""
        mine = _bookings(_seats(roll, self._tx.now), shape)
        beside = self._booked_in(pool_id, self.others_near(roll))
        return rules.fit(partial(self._places, pool_id), mine, beside, self._tx.now)

    def spreads_of(
        self, roll: Roll, shapes: dict[str, Shape], *, keeps_model: bool = False
    ) -> list[Spread]:
        """For a lab with several pools. An exam's have only the pools of one model: with
        `keeps_model`, the one that it is booked on."""
        now, others, spreads = self._tx.now, self.others_near(roll), []
        beside = {pool_id: self._booked_in(pool_id, others) for pool_id in shapes}
        for seats in lab_pools.overlapping(_seats(roll, now)):
            fits = {
                pool: rules.fits(
                    partial(self._places, pool), _bookings(seats, shape), beside[pool], now
                )
                for pool, shape in shapes.items()
            }
            spreads.append(lab_pools.spread(seats, fits))
        if not roll.lab.exam:
            return spreads
        models, sat_in = self._models(tuple(shapes)), exam_models.pool_sat_in(self._tx, roll)
        booked = {sat_in} if sat_in else set(roll.lab.split or ())
        pools: Sequence[str] | None = next((x for x in models if not booked.isdisjoint(x)), None)
        if pools is None or not (sat_in or keeps_model):
            pools = lab_pools.model_for_exam(models, spreads, pools)
        return [each.only(pools) for each in spreads]

    def split_of(self, roll: Roll, spreads: Sequence[Spread]) -> dict[str, int]:
        """The most seats that it would have in each pool at any one time."""
        most: dict[str, int] = {}
        for each in spreads:
            under_way = roll.seats and each.covers(self._tx.now)
            placed = seats_by_pool(self._tx, roll.lab) if under_way else None
            for pool_id, count in lab_pools.split(each.seats, each.rooms, placed).items():
                most[pool_id] = max(count, most.get(pool_id, 0))
        return most
