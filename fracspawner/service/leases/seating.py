"""How lab seats and leases affect each other: a seat's window, and its leases' starts and ends."""

from __future__ import annotations

import uuid

from fracspawner.messages.common import EndReason
from fracspawner.rules.causes import ON_REQUEST, Cause
from fracspawner.rules.labs import LEAST_LEAD_S, Window
from fracspawner.store.tables import Lab, Lease, Seat, Server, Ticket
from fracspawner.store.transaction import Tx

_PAUSES_S = (5, 20, 60)
MOST_ATTEMPTS = len(_PAUSES_S) + 1
"""Failures after which the lab no longer starts a seat's server by itself."""
FRONT_OF_LINE = 0
"""The `queued_at` of a seat's lease, so that nobody else takes a place that comes free."""
_INHERITED = (
    *("user", "course_id", "seat_id", "options", "profile", "profile_name", "pool", "image"),
    *("vram_mib", "compute_bp", "cpu_milli", "ram_mib", "dedicated", "burst", "avoided"),
    *("preferred_pool", "cards"),
)


def window_of(lab: Lab, seat: Seat | None = None) -> Window:
    """The seat's own window, or else the class's. A cancelled lab's ends before it starts."""
    warm, start, end = lab.warm_at, lab.start_at, lab.end_at
    if seat is not None and seat.own_length_s is not None:
        if seat.own_start_at is not None:
            warm, start = seat.own_start_at - LEAST_LEAD_S, seat.own_start_at
        end = start + seat.own_length_s
    return Window(warm, start, end if lab.cancelled_at is None else min(end, lab.cancelled_at))


def is_open(lab: Lab, seat: Seat, now: int) -> bool:
    """Whether the seat may have a server now. A student dropped in mid-lab keeps theirs."""
    window = window_of(lab, seat)
    begun = seat.ready_at is not None and now >= window.start
    return window.holds_place(now) and (seat.listed or begun)


def fail(tx: Tx, seat: Seat, why: str) -> None:
    seat.retry_at = tx.now + _PAUSES_S[min(seat.attempts, len(_PAUSES_S) - 1)]
    seat.failure, seat.attempts = why, seat.attempts + 1


def note_ready(tx: Tx, lease: Lease) -> None:
    seat = tx.need(Seat, lease.seat_id)
    lab = tx.need(Lab, seat.lab_id)
    seat.failure = None
    if seat.ready_at is None and is_open(lab, seat, tx.now):
        seat.ready_at = tx.now
        seat.warm_since = tx.now if tx.now < window_of(lab, seat).start else None


def note_end(tx: Tx, server: Server) -> Lease | None:
    """A seat's server has ended. While the seat is open, gives a new lease to keep its place."""
    lease, cause = server.lease, server.end_cause
    seat = tx.need(Seat, lease.seat_id)
    if not is_open(tx.need(Lab, seat.lab_id), seat, tx.now):
        return None
    if cause in (Cause.STAFF, Cause.OVERRUN) or (cause in ON_REQUEST and server.ready_at):
        seat.left_at = lease.stopped_at
    elif cause == Cause.CARD_LOST:
        fail(tx, seat, "Its card was lost.")
    elif lease.end_reason in (EndReason.USER, EndReason.START_FAILED):
        fail(tx, seat, lease.end_detail or "The server did not start.")
    successor = Lease(
        id=uuid.uuid4().hex,
        number=tx.next_lease_number(),
        created_at=tx.now,
        ticket=Ticket(queued_at=FRONT_OF_LINE),
        **{name: getattr(lease, name) for name in _INHERITED},
    )
    return tx.add(successor)
