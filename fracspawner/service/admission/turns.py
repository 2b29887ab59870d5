"""Gives notice to slices whose place someone needs: those whose GPU is unused and that cannot be
parked, and those past `admission.turn`. The notices are worked out afresh at each tick, so one is
withdrawn as soon as nobody needs the place."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import bindparam, exists, func, or_, select
from sqlalchemy.orm import aliased

from fracspawner.messages.common import LeaseState
from fracspawner.rules import turns
from fracspawner.rules.causes import Cause
from fracspawner.rules.on_demand import HURRIED_PARK_S
from fracspawner.rules.turns import Overdue
from fracspawner.service.leases import capacity, deadlines, line
from fracspawner.service.leases.activity import Activity
from fracspawner.store.tables import Deadline, Lease, Server
from fracspawner.store.transaction import Tx
from fracspawner.units import format_duration

_WITH_NOTICE = select(Lease).join(Lease.deadlines).where(Deadline.cause == bindparam("cause"))
_SLICES = (Lease.pool.in_(bindparam("pools", expanding=True))) & ~Lease.on_demand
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
    .where(Lease.pool.in_(bindparam("pools", expanding=True)), Lease.state == LeaseState.RUNNING)
)
_ALWAYS_ON = (
    select(Server.id, Server.gpu_idle_s, Server.ready_at)
    .join(Server.leases)
    .where(_SLICES, Lease.state == LeaseState.RUNNING, Lease.rate > 0)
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


def reclaim_unused(tx: Tx, activity: Activity) -> None:
    """An attachment's notice is a deadline. A server's is kept with its activity, like the other
    stops that a heartbeat can put off."""
    cause, going = Cause.GPU_UNUSED, dict[str, Lease]()
    noticed = set(tx.run(_WITH_NOTICE, cause=cause))
    told = {lease.id for lease in noticed} | _being_reclaimed(activity)
    for pool_ids in _lines(tx):
        idle, parking = _idle_attachments(tx, activity, pool_ids)
        if idle := sorted([*idle, *_idle_servers(tx, activity, pool_ids)], key=lambda x: -x[0]):
            order = [*line.present_order_in(tx, pool_ids), *line.absent_order_in(tx, pool_ids)]
            unused = [lease for _, lease in idle]
            chosen = _must_go(tx, pool_ids, order, unused, parking, told, cause)
            going |= {lease.id: lease for lease in unused if lease.id in chosen}
    _set_notices(tx, noticed, {key for key, lease in going.items() if lease.home_id}, cause)
    for lease_id in _being_reclaimed(activity) - going.keys():
        activity.of(lease_id, tx.now).reclaim_at = None
    for lease in going.values():
        if lease.server is not None:
            recent = activity.of(lease.id, tx.now)
            recent.reclaim_at = recent.reclaim_at or tx.now + lease.server.notice_s


def end_turns(tx: Tx, activity: Activity) -> None:
    """Only those who are present can end someone's turn."""
    cause, going, turn_s = Cause.TURN_OVER, set[str](), tx.settings.admission.turn_s or 0
    noticed = set(tx.run(_WITH_NOTICE, cause=cause))
    told = {lease.id for lease in noticed}
    for pool_ids in _lines(tx) if turn_s else ():
        order = line.present_order_in(tx, pool_ids)
        if order and (old := tx.run(_OVERDUE, pools=pool_ids, since=tx.now - turn_s)):
            _, parking = _idle_attachments(tx, activity, pool_ids)
            leaving = [*parking, *_being_reclaimed(activity)]
            going |= _must_go(tx, pool_ids, order, old, leaving, told, cause)
    detail = f"While others wait, a turn on the GPU lasts {format_duration(turn_s)}."
    _set_notices(tx, noticed, going, cause, detail)


def _lines(tx: Tx) -> list[tuple[str, ...]]:
    return line.lines_of(tx, line.pools_with_a_line(tx))


def _being_reclaimed(activity: Activity) -> set[str]:
    return {key for key, recent in list(activity.leases.items()) if recent.reclaim_at}


def _idle_servers(tx: Tx, activity: Activity, pool_ids: Sequence[str]) -> list[tuple[float, Lease]]:
    """Paid slices that are always on and have been unused for their limit, with the seconds."""
    rows = tx.db.execute(_ALWAYS_ON, {"pools": pool_ids})
    idle_s = {
        row.id: tx.now - recent.gpu_active
        for row in rows
        if deadlines.gpu_unused(row, recent := activity.of(row.id, tx.now), tx.now)
    }
    leases = tx.all(Lease, Lease.id.in_(idle_s), order=Lease.number) if idle_s else []
    return [(idle_s[lease.id], lease) for lease in leases]


def _idle_attachments(
    tx: Tx, activity: Activity, pool_ids: Sequence[str]
) -> tuple[list[tuple[float, Lease]], list[str]]:
    """Those that cannot be parked and have been idle for their limit, with the seconds; and the
    ids of those that are idle enough to be parked now."""
    unused, parking = [], []
    for lease, limit_s in tx.db.execute(_ATTACHED, {"pools": pool_ids}):
        demand = activity.of(lease.home_id or "", tx.now).demand(tx.now)
        idle_s = demand.idle_s or 0
        if activity.parks(tx, lease.card_id) and not demand.declines:
            if idle_s >= HURRIED_PARK_S:
                parking.append(lease.id)
        elif limit_s is not None and idle_s >= limit_s:
            unused.append((idle_s, lease))
    return unused, parking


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
    pool_ids: Sequence[str],
    order: line.Order,
    candidates: list[Lease],
    leaving_anyway: list[str],
    told: set[str],
    cause: Cause,
) -> set[str]:
    soon = tx.now + tx.settings.autostop.notice_s
    leaving = [*tx.run(_LEAVING, pools=pool_ids, soon=soon, cause=cause), *leaving_anyway]
    overdue = [
        Overdue(x.id, x.person_id, x.pool or "", x.card_ids, x.shape, x.id in told)
        for x in candidates
        if x.id not in leaving
    ]
    yielding = (lease.id for lease in line.held_for_absent(tx, pool_ids))
    free = capacity.of_pools(tx, pool_ids, *leaving, *yielding)
    wishes = (line.wish_of(tx, lease, free) for lease in line.leases_in(tx, order))
    return turns.must_go(free, wishes, overdue)
