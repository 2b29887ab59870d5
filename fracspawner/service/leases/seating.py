"""How lab seats and leases affect each other: a seat's window, and its leases' starts and ends."""

from __future__ import annotations

import uuid

from sqlalchemy import func, select

from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.rules.labs import LEAST_LEAD_S, Window
from fracspawner.store.tables import Card, Lab, Lease, Seat
from fracspawner.store.transaction import Tx

_PAUSES_S = (5, 20, 60)
MOST_ATTEMPTS = len(_PAUSES_S) + 1
"""Failures after which the lab no longer starts a seat's server by itself."""
FRONT_OF_LINE = 0
"""The `queued_at` of a seat's lease, so that nobody else takes a place that comes free."""
_INHERITED = (
    *("user", "course_id", "seat_id", "options", "profile", "profile_name", "pool", "image"),
    *("vram_mib", "compute_bp", "cpu_milli", "ram_mib", "dedicated", "burst", "avoided"),
    *("notice_s", "grace_s"),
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
    """Whether the seat may have a server now. A student dropped in mid-lab keeps tsuccessors."""
    window = window_of(lab, seat)
    begun = seat.ready_at is not None and now >= window.start
    return window.holds_place(now) and (seat.listed or begun)


def first_state(pool: str | None) -> LeaseState:
    """Of a seat's new lease. With no slice, it has no place to wait for."""
    return LeaseState.HELD if pool is None else LeaseState.WAITING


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


def note_end(tx: Tx, lease: Lease) -> None:
    """A seat's server has ended. While the seat is open, a new lease keeps a place for it."""
    seat = tx.need(Seat, lease.seat_id)
    lab = tx.need(Lab, seat.lab_id)
    if not is_open(lab, seat, tx.now):
        return
    if _was_meant(tx, lease):
        seat.left_at = lease.stopped_at
    elif lease.end_reason == EndReason.CARD_LOST:
        fail(tx, seat, "Its card was lost.")
    elif lease.end_reason in (EndReason.USER, EndReason.START_FAILED):
        fail(tx, seat, lease.end_detail or "The server did not start.")
    successor = Lease(
        id=uuid.uuid4().hex,
        number=(tx.db.scalar(select(func.max(Lease.number))) or 0) + 1,
        state=first_state(lease.pool),
        created_at=tx.now,
        queued_at=FRONT_OF_LINE,
        expires_at=window_of(lab, seat).end,
        **{name: getattr(lease, name) for name in _INHERITED},
    )
    tx.add(successor)


def _was_meant(tx: Tx, lease: Lease) -> bool:
    """Whether the server was stopped on purpose, so that the lab should not start it again."""
    if lease.end_reason == EndReason.USER:
        asked = lease.end_detail is None or lease.job_end_asked_at is not None
        return asked and lease.ready_at is not None
    if lease.end_reason == EndReason.STAFF:
        return not (lease.card_id and tx.need(Card, lease.card_id).cordoned)
    return lease.end_reason == EndReason.OVERRUN
