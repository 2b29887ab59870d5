"""Holds slices to `admission.turn`. The notices are worked out afresh at each tick, so one is
withdrawn as soon as nobody who is present needs the place."""

from __future__ import annotations

from sqlalchemy import bindparam, exists, func, or_, select

from fracspawner.messages.common import LeaseState
from fracspawner.rules import turns
from fracspawner.rules.causes import Cause
from fracspawner.rules.turns import Overdue, Wish
from fracspawner.service.leases import capacity, line
from fracspawner.store.tables import Deadline, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import format_duration

_WITH_NOTICE = select(Lease).join(Lease.deadlines).where(Deadline.cause == Cause.TURN_OVER)
_SLICES = (Lease.pool == bindparam("pool")) & ~Lease.on_demand
_BEGAN_AT = func.coalesce(Lease.turn_began_at, Lease.ready_at)
_OVERDUE = (
    select(Lease)
    .where(_SLICES, Lease.state == LeaseState.RUNNING, Lease.seat_id.is_(None))
    .where(bindparam("since") >= _BEGAN_AT)
    .order_by(_BEGAN_AT, Lease.number)
)
_ENDS_SOON = exists().where(
    or_(Deadline.lease_id == Lease.id, Deadline.server_id == Lease.server_id),
    Deadline.cause != Cause.TURN_OVER,
    Deadline.at <= bindparam("soon"),
)
_LEAVING = select(Lease.id).where(
    _SLICES,
    Lease.state.in_((LeaseState.RUNNING, LeaseState.STOPPING)),
    Lease.seat_id.is_(None),
    (Lease.state == LeaseState.STOPPING) | _ENDS_SOON,
)


def give_notices(tx: Tx) -> None:
    noticed, going = set(tx.run(_WITH_NOTICE)), set[str]()
    if turn_s := tx.settings.admission.turn_s:
        for pool_id in tx.settings.pools.keys() & line.pools_with_a_line(tx):
            going |= _must_go(tx, pool_id, turn_s, noticed)
    for lease in noticed:
        if lease.id not in going:
            lease.drop_deadlines(Cause.TURN_OVER)
    for lease_id in sorted(going - {lease.id for lease in noticed}):
        lease = tx.need(Lease, lease_id)
        server = tx.need(Lease, lease.home_id or lease.id).server
        assert server is not None
        detail = f"While others wait, a turn on the GPU lasts {format_duration(turn_s or 0)}."
        lease.set_deadline(tx.now + server.notice_s, Cause.TURN_OVER, detail)


def _must_go(tx: Tx, pool_id: str, turn_s: int, noticed: set[Lease]) -> set[str]:
    order = line.present_order_in(tx, pool_id)
    if not (order and (old := tx.run(_OVERDUE, pool=pool_id, since=tx.now - turn_s))):
        return set()
    leaving = tx.run(_LEAVING, pool=pool_id, soon=tx.now + tx.settings.autostop.notice_s)
    overdue = [
        Overdue(lease.id, lease.person_id, lease.card_id, lease.shape, lease in noticed)
        for lease in old
        if lease.id not in leaving
    ]
    yielding = (lease.id for lease in line.held_for_absent(tx, pool_id))
    free = capacity.of_pool(tx, pool_id, *leaving, *yielding)
    wishes = (
        Wish(lease.person_id, lease.shape, lease.avoided, lease.only_card)
        for lease in line.leases_in(tx, order)
    )
    return turns.must_go(free, wishes, overdue, free.new_card.slots)
