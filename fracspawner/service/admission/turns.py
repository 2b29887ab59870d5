"""Gives notice to slices whose place someone needs: those past `admission.turn`, and attachments
that are idle and cannot be parked. The notices are worked out afresh at each tick, so one is
withdrawn as soon as nobody who is present needs the place."""

from __future__ import annotations

from sqlalchemy import bindparam, exists, func, or_, select
from sqlalchemy.orm import aliased

from fracspawner.messages.common import LeaseState
from fracspawner.rules import turns
from fracspawner.rules.causes import Cause
from fracspawner.rules.on_demand import HURRIED_PARK_S
from fracspawner.rules.turns import Overdue, Wish
from fracspawner.service.leases import capacity, line
from fracspawner.service.leases.activity import Activity
from fracspawner.store.tables import Deadline, Lease, Server
from fracspawner.store.transaction import Tx
from fracspawner.units import format_duration

_WITH_NOTICE = select(Lease).join(Lease.deadlines).where(Deadline.cause == bindparam("cause"))
_SLICES = (Lease.pool == bindparam("pool")) & ~Lease.on_demand
_BEGAN_AT = func.coalesce(Lease.turn_began_at, Lease.ready_at)
_OVERDUE = (
    select(Lease)
    .where(_SLICES, Lease.state == LeaseState.RUNNING, Lease.seat_id.is_(None))
    .where(bindparam("since") >= _BEGAN_AT)
    .order_by(_BEGAN_AT, Lease.number)
)
_HOME = aliased(Server)
_ATTACHED = (
    select(Lease, _HOME.gpu_idle_s)
    .join(_HOME, _HOME.id == Lease.home_id)
    .where(Lease.pool == bindparam("pool"), Lease.state == LeaseState.RUNNING)
)
_ENDS_SOON = exists().where(
    or_(Deadline.lease_id == Lease.id, Deadline.server_id == Lease.server_id),
    Deadline.cause != bindparam("cause"),
    Deadline.at <= bindparam("soon"),
)
_LEAVING = select(Lease.id).where(
    _SLICES,
    Lease.state.in_((LeaseState.RUNNING, LeaseState.STOPPING)),
    Lease.seat_id.is_(None),
    (Lease.state == LeaseState.STOPPING) | _ENDS_SOON,
)


def give_notices(tx: Tx, activity: Activity) -> None:
    pools = sorted(tx.settings.pools.keys() & line.pools_with_a_line(tx))
    cause, going = Cause.GPU_UNUSED, set[str]()
    noticed, parking = set(tx.run(_WITH_NOTICE, cause=cause)), dict[str, list[str]]()
    for pool_id in pools:
        unused, parking[pool_id] = _idle_attachments(tx, activity, pool_id)
        going |= _must_go(tx, pool_id, unused, parking[pool_id], noticed, cause)
    _set_notices(tx, noticed, going, cause)

    cause, going, turn_s = Cause.TURN_OVER, set[str](), tx.settings.admission.turn_s or 0
    noticed = set(tx.run(_WITH_NOTICE, cause=cause))
    for pool_id in pools if turn_s else ():
        old = tx.run(_OVERDUE, pool=pool_id, since=tx.now - turn_s)
        going |= _must_go(tx, pool_id, old, parking[pool_id], noticed, cause)
    detail = f"While others wait, a turn on the GPU lasts {format_duration(turn_s)}."
    _set_notices(tx, noticed, going, cause, detail)


def _idle_attachments(tx: Tx, activity: Activity, pool_id: str) -> tuple[list[Lease], list[str]]:
    """Those that cannot be parked and have been idle for their limit, the longest idle first; and
    the ids of those that are idle enough to be parked now."""
    unused, parking = [], []
    for lease, limit_s in tx.db.execute(_ATTACHED, {"pool": pool_id}):
        demand = activity.of(lease.home_id or "", tx.now).demand(tx.now)
        idle_s = demand.idle_s or 0
        if activity.parks(tx, lease.card_id) and not demand.declines:
            if idle_s >= HURRIED_PARK_S:
                parking.append(lease.id)
        elif limit_s is not None and idle_s >= limit_s:
            unused.append((idle_s, lease))
    return [lease for _, lease in sorted(unused, key=lambda pair: -pair[0])], parking


def _set_notices(
    tx: Tx, noticed: set[Lease], going: set[str], cause: Cause, detail: str | None = None
) -> None:
    for lease in noticed:
        if lease.id not in going:
            lease.drop_deadlines(cause)
    for lease_id in sorted(going - {lease.id for lease in noticed}):
        lease = tx.need(Lease, lease_id)
        server = tx.need(Lease, lease.home_id or lease.id).server
        assert server is not None
        lease.set_deadline(tx.now + server.notice_s, cause, detail)


def _must_go(
    tx: Tx,
    pool_id: str,
    candidates: list[Lease],
    parking: list[str],
    noticed: set[Lease],
    cause: Cause,
) -> set[str]:
    if not (candidates and (order := line.present_order_in(tx, pool_id))):
        return set()
    soon = tx.now + tx.settings.autostop.notice_s
    leaving = [*tx.run(_LEAVING, pool=pool_id, soon=soon, cause=cause), *parking]
    overdue = [
        Overdue(lease.id, lease.person_id, lease.card_id, lease.shape, lease in noticed)
        for lease in candidates
        if lease.id not in leaving
    ]
    yielding = (lease.id for lease in line.held_for_absent(tx, pool_id))
    free = capacity.of_pool(tx, pool_id, *leaving, *yielding)
    wishes = (
        Wish(lease.person_id, lease.shape, lease.avoided, lease.only_card)
        for lease in line.leases_in(tx, order)
    )
    return turns.must_go(free, wishes, overdue, free.new_card.slots)
