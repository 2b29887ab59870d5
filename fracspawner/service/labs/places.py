"""A seat's size, and the lease that keeps its place."""

from __future__ import annotations

import uuid
from dataclasses import replace

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.rules.placement import PoolCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.leases import capacity, lifecycle, seating
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases.choice import Choice
from fracspawner.store.tables import Course, Lab, Lease, Seat, Ticket
from fracspawner.store.transaction import Tx


def choice_of(tx: Tx, lab: Lab) -> Choice:
    """What each seat is, on the cards as they are now. A seat holds its slice throughout."""
    if lab.profile not in tx.settings.profiles:
        raise Refused(Reason.UNKNOWN_PROFILE, f"The profile {lab.profile} no longer exists.", 409)
    options = choices.read_options(lab.sizes)
    choice = choices.priced(tx, lab.profile, tx.need(Course, lab.course_id), options)
    return replace(choice, shape=choice.shape.always_on)


def slice_of(tx: Tx, lab: Lab) -> tuple[str, Shape] | None:
    """The pool and size of its seats. None if they have no slice, or cannot be had."""
    try:
        choice = choice_of(tx, lab)
    except Refused:
        return None
    return None if choice.pool is None else (choice.pool, choice.shape)


def new_lease(tx: Tx, lab: Lab, seat: Seat, choice: Choice) -> Lease:
    """A seat's lease. It has no rate, since the seat is charged."""
    lease = choices.new_lease(tx, uuid.uuid4().hex, seat.user, replace(choice, rate=0), seat.id)
    lease.burst = lease.burst and not lab.exam
    lease.ticket = Ticket(queued_at=seating.FRONT_OF_LINE)
    if lease.pool is None:
        lifecycle.hold(lease)
    return lease


class Placer:
    """Gives places to waiting seats, ahead of the line."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self._pools: dict[str, PoolCapacity] = {}
        self._full: set[tuple[str, Shape]] = set()

    def has_room(self, pool_id: str | None, shape: Shape) -> bool:
        if pool_id not in self._tx.settings.pools or (pool_id, shape) in self._full:
            return False
        if pool_id not in self._pools:
            self._pools[pool_id] = capacity.of_pool(self._tx, pool_id)
        if not self._pools[pool_id].free(shape):
            self._full.add((pool_id, shape))
        return (pool_id, shape) not in self._full

    def place(self, lease: Lease) -> None:
        if lease.state != LeaseState.WAITING or not self.has_room(lease.pool, lease.shape):
            return
        if room := self._pools[lease.pool or ""].take(lease.shape, lease.avoided):
            capacity.assign(self._tx, lease, room)
            lifecycle.hold(lease)
