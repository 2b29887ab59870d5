"""The waiting line. A place in it is a `Ticket`, whose lease is `waiting` and then `held`."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import joinedload

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState, LineView, moment
from fracspawner.messages.reasons import Reason
from fracspawner.rules.causes import Cause
from fracspawner.rules.prices import Shape
from fracspawner.service.leases import lifecycle
from fracspawner.service.leases.choice import Choice, new_lease
from fracspawner.store.tables import QUEUED, Lease, Ticket
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_duration

IN_LINE = Lease.state.in_(QUEUED) & Lease.seat_id.is_(None) & Lease.home_id.is_(None)
"""Users' own tickets. Seats and attachments wait in the same order, and are not theirs to keep."""
_THEIRS = (
    select(Lease).where(IN_LINE, Lease.user == bindparam("user")).options(joinedload(Lease.ticket))
)
_ORDER = (
    select(Ticket.queued_at, Ticket.lease_id)
    .join(Lease)
    .where(Lease.state == LeaseState.WAITING, Lease.pool == bindparam("pool"))
    .order_by(Ticket.queued_at, Lease.number)
)
_FOR_ANY_CARD = select(func.count()).where(
    Lease.state == LeaseState.WAITING,
    Lease.pool == bindparam("pool"),
    Lease.home_id.is_(None) & ~Lease.on_demand & ~Lease.dedicated,
)
_ORDER_FOR_CARD = _ORDER.where(
    ~Lease.on_demand, Lease.home_id.is_(None) | (Lease.card_id == bindparam("card"))
)
_ON_DEMAND_ORDER = _ORDER.where(Lease.on_demand | Lease.home_id.is_not(None))
_WITH_IDS = select(Lease).where(Lease.id.in_(bindparam("ids")))
_PAGE = 20


def tickets_of(tx: Tx, user: str) -> dict[str | None, Lease]:
    """By a server's name, what is kept for its restart; and under None, their place in the line."""
    return {lease.ticket.for_restart_of: lease for lease in tx.run(_THEIRS, user=user)}


def ticket_of(tx: Tx, user: str) -> Lease | None:
    return tickets_of(tx, user).get(None)


def order_in(tx: Tx, pool_id: str) -> list[tuple[int, str]]:
    """The pool's line, first to last, as (`queued_at`, the lease's id)."""
    return [(at, lease_id) for at, lease_id in tx.db.execute(_ORDER, {"pool": pool_id}).all()]


def on_demand_order_in(tx: Tx, pool_id: str) -> list[tuple[int, str]]:
    """The part of the pool's line that waits for a home, or to attach."""
    return [(at, lease_id) for at, lease_id in tx.db.execute(_ON_DEMAND_ORDER, {"pool": pool_id})]


def count_for_any_card(tx: Tx, pool_id: str) -> int:
    """How many wait for a slice that any of the pool's shared cards could give."""
    return tx.run_first(_FOR_ANY_CARD, pool=pool_id) or 0


def standing(tx: Tx, attachment: Lease) -> tuple[int, int | None]:
    """A waiting attachment's position among those who wait for its card, and its likely wait."""
    rows = tx.db.execute(_ORDER_FOR_CARD, {"pool": attachment.pool, "card": attachment.card_id})
    return [lease_id for _, lease_id in rows].index(attachment.id) + 1, None


def leases_in(tx: Tx, order: Sequence[tuple[int, str]]) -> Iterator[Lease]:
    """Read a few at a time, since most callers stop near the front."""
    for start in range(0, len(order), _PAGE):
        ids = [lease_id for _, lease_id in order[start : start + _PAGE]]
        yield from sorted(tx.run(_WITH_IDS, ids=ids), key=lambda lease: ids.index(lease.id))


def order_for(tx: Tx, shape: Shape) -> int:
    return tx.now - tx.settings.admission.priority_head_start_s * shape.priority


def is_for(lease: Lease, choice: Choice) -> bool:
    course_id = choice.course.id if choice.course else None
    same_kind = (lease.profile, lease.course_id) == (choice.key, course_id)
    whole = lease.dedicated and lease.priority == choice.shape.priority
    return same_kind and (whole or lease.shape == choice.shape)


def join(
    tx: Tx, user: str, choice: Choice, queued_at: int | None = None, restart_of: str | None = None
) -> Lease:
    """One place for each person. Asking again for the same thing keeps it."""
    if lease := tickets_of(tx, user).get(restart_of):
        if is_for(lease, choice):
            return lease
        lifecycle.end(tx, lease, Cause.ASKED)
    lease = new_lease(tx, uuid.uuid4().hex, user, choice)
    queued_at = queued_at or order_for(tx, choice.shape)
    lease.ticket = Ticket(queued_at=queued_at, for_restart_of=restart_of)
    lease.set_deadline(tx.now + tx.settings.admission.max_wait_s, Cause.WAIT_LAPSED)
    return lease


def view(tx: Tx, lease: Lease) -> LineView:
    turn = lease.deadline(Cause.TURN_LAPSED)
    ids = [] if turn else [lease_id for _, lease_id in order_in(tx, lease.pool or "")]
    return LineView(
        lease_id=lease.id,
        profile=lease.profile,
        profile_name=lease.profile_name,
        course=lease.course_id,
        options=lease.options,
        price=lease.price / MICRO,
        position=0 if turn else ids.index(lease.id) + 1,
        held_until=moment(turn.at) if turn else None,
    )


def view_for(tx: Tx, user: str) -> LineView | None:
    lease = ticket_of(tx, user)
    return view(tx, lease) if lease else None


def waiting_refusal(tx: Tx, lease: Lease) -> Refused:
    position, hold = view(tx, lease).position, format_duration(tx.settings.admission.hold_s)
    message = (
        f"Nothing is free now, so you are number {position} in the line. Waiting is free, and the "
        f"slice is kept for {hold} when your turn comes."
    )
    return Refused(Reason.WAITING, message, 409)


def pools_with_a_line(tx: Tx) -> list[str]:
    waiting = select(Lease.pool).where(Lease.state == LeaseState.WAITING).distinct()
    return [pool for pool in tx.db.scalars(waiting) if pool is not None]
