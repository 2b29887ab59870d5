"""Moves one seat from a window to another, and keeps its charges in step."""

from __future__ import annotations

from fracspawner.messages.common import LeaseState
from fracspawner.rules.labs import Window
from fracspawner.service.labs import money
from fracspawner.service.labs.roll import Roll
from fracspawner.service.leases import seating
from fracspawner.service.leases.seating import window_of
from fracspawner.store.tables import Lease, Seat
from fracspawner.store.transaction import Tx


def move(tx: Tx, roll: Roll, seat: Seat, start_at: int | None, length_s: int | None) -> None:
    """With no start it has the class's, and with no length either, the class's window."""
    old = window_of(roll.lab, seat)
    new = window_of(roll.lab, Seat(own_start_at=start_at, own_length_s=length_s))
    if new.start != old.start and (old.start <= tx.now or seat.ready_at is not None):
        _close(tx, roll, seat, old)
    seat.own_start_at, seat.own_length_s = start_at, length_s
    seat.listed = True
    if not old.holds_place(tx.now):
        start_afresh(seat)
    if lease := tx.first(Lease, Lease.seat_id == seat.id, Lease.state == LeaseState.RUNNING):
        seating.note_ready(tx, lease)


def _close(tx: Tx, roll: Roll, seat: Seat, old: Window) -> None:
    """Charge the window, or its warm-up, up to now. The next is charged once a server is ready."""
    seat.own_start_at, seat.own_length_s = old.start, min(old.end, tx.now) - old.start
    if money.is_unsettled(roll, seat, tx.now):
        money.settle(tx, roll, [seat])
    seat.ready_at = seat.charged_until = None
    start_afresh(seat)


def start_afresh(seat: Seat) -> None:
    seat.left_at = seat.failure = None
    seat.attempts = seat.retry_at = 0
