"""A seat's size, and the lease that keeps its place."""

from __future__ import annotations

import uuid
from dataclasses import replace

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.rules.causes import Cause
from fracspawner.rules.pools import Pools, Wish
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


def shapes_of(tx: Tx, lab: Lab) -> dict[str, Shape]:
    """A seat's size in each of the lab's pools, in order of preference. Empty with no slice."""
    return dict(choice_of(tx, lab).wish.shapes)


def new_lease(tx: Tx, lab: Lab, seat: Seat, choice: Choice) -> Lease:
    """A seat's lease. It has no rate, since the seat is charged."""
    lease = choices.new_lease(tx, uuid.uuid4().hex, seat.user, replace(choice, rate=0), seat.id)
    lease.burst = lease.burst and not lab.exam
    lease.ticket = Ticket(queued_at=seating.FRONT_OF_LINE)
    if lease.pool is None:
        lifecycle.hold(lease)
    return lease


def wait_in(tx: Tx, lease: Lease, pool_id: str, shape: Shape) -> None:
    """Put a seat's lease that has no server at the front of this pool's line."""
    lifecycle.return_to_line(tx, lease)
    lease.drop_deadlines(Cause.WAIT_LAPSED)
    lease.pool, lease.vram_mib, lease.compute_bp = pool_id, shape.vram_mib, shape.compute_bp


class Placer:
    """Gives places to waiting seats, ahead of the line."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self._pools = Pools()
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
        """In the pool that it waits in."""
        if lease.state == LeaseState.WAITING and lease.pool is not None:
            self.place_in(lease, lease.pool, lease.shape)

    def place_in(
        self, lease: Lease, pool_id: str, shape: Shape, *, only_ready: bool = False
    ) -> bool:
        """True if it found a place."""
        if not self.has_room(pool_id, shape):
            return False
        avoided = [*lease.avoided]
        if only_ready:
            avoided += [x.card_id or "" for x in self._pools[pool_id].cards if not x.ready]
            if not self._pools[pool_id].has_ready_place(shape, avoided):
                return False
        if (placement := self._pools.take(Wish({pool_id: shape}, avoided))) is None:
            return False
        capacity.assign(self._tx, lease, placement)
        lifecycle.hold(lease)
        return True
