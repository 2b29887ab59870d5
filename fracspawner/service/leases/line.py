"""The waiting line. A *ticket*, one user's place in it, is a lease that is waiting or held."""

from __future__ import annotations

import uuid

from sqlalchemy import bindparam, select

from fracspawner.errors import Refused
from fracspawner.messages.common import EndReason, LeaseState, LineView, moment
from fracspawner.messages.reasons import Reason
from fracspawner.rules.prices import Shape
from fracspawner.service.leases import capacity, lifecycle
from fracspawner.service.leases.choice import Choice, new_lease
from fracspawner.store.tables import QUEUED, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_duration

IN_LINE = Lease.state.in_(QUEUED) & Lease.seat_id.is_(None)
_PLACE = select(Lease).where(IN_LINE, Lease.user == bindparam("user"))


def ticket_of(tx: Tx, user: str) -> Lease | None:
    return tx.run_first(_PLACE, user=user)


def order_for(tx: Tx, shape: Shape) -> int:
    return tx.now - tx.settings.admission.priority_head_start_s * shape.priority


def is_for(lease: Lease, choice: Choice) -> bool:
    course_id = choice.course.id if choice.course else None
    same_kind = (lease.profile, lease.course_id) == (choice.key, course_id)
    whole = lease.dedicated and lease.priority == choice.shape.priority
    return same_kind and (whole or lease.shape == choice.shape)


def join(tx: Tx, user: str, choice: Choice) -> Lease:
    """One place for each person. Asking again for the same thing keeps it."""
    if lease := ticket_of(tx, user):
        if is_for(lease, choice):
            return lease
        lifecycle.end(tx, lease, EndReason.USER)
    lease = new_lease(tx, uuid.uuid4().hex, user, choice, LeaseState.WAITING)
    lease.queued_at = order_for(tx, choice.shape)
    lease.expires_at = tx.now + tx.settings.admission.max_wait_s
    return lease


def view(tx: Tx, lease: Lease) -> LineView:
    held = lease.state == LeaseState.HELD
    return LineView(
        lease_id=lease.id,
        profile=lease.profile,
        profile_name=lease.profile_name,
        course=lease.course_id,
        options=lease.options,
        price=lease.rate / MICRO,
        position=0 if held else capacity.waiting_in(tx, lease.pool or "").index(lease) + 1,
        held_until=moment(lease.expires_at) if held else None,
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
