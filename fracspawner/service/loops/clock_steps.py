"""Moves what is under way along with the clock, so that setting the clock adds no time to it."""

from __future__ import annotations

from dataclasses import replace

from sqlalchemy import select, update

from fracspawner.rules.causes import LAB_CAUSES, QUOTA_CAUSES
from fracspawner.service.billing import balances, ledger
from fracspawner.service.labs.roll import UNCLOSED
from fracspawner.service.leases.line import MOVED_UP
from fracspawner.store.tables import (
    HELD_CARDS,
    LIVE,
    NOT_ENDED,
    Card,
    Deadline,
    Lab,
    Lease,
    Seat,
    Server,
    Ticket,
)
from fracspawner.store.transaction import Tx

_LIVE = Lease.state.in_(LIVE)
_UNDER_WAY = (
    (Lease, _LIVE, ("created_at", "ready_at", "billed_until", "stopped_at", "turn_began_at")),
    (Lease, _LIVE, ("placed_at",)),
    (Server, Server.state.in_(NOT_ENDED), ("ready_at", "seen_at", "job_end_asked_at")),
    (Server, Server.restart_by > 0, ("restart_by",)),
    (
        Ticket,
        Ticket.lease_id.in_(select(Lease.id).where(_LIVE)) & (Ticket.queued_at > MOVED_UP),
        ("queued_at",),
    ),
    (Deadline, Deadline.cause.not_in(LAB_CAUSES), ("at",)),
    (Card, Card.state.in_(HELD_CARDS), ("empty_since",)),
    (Card, Card.never_came.is_(True), ("gone_at",)),
    (Seat, Seat.lab_id.in_(select(Lab.id).where(UNCLOSED)), ("asked_at", "retry_at")),
)


def move_along(tx: Tx, step_s: int) -> None:
    """The clock is about to be set `step_s` later. Labs, periods and grants keep their dates."""
    courses = balances.courses_drawn_on(tx)
    for course in courses:
        ledger.settle(tx, course)
        for lease in balances.paying_leases(tx, course):
            lease.drop_deadlines(*QUOTA_CAUSES)
    for table, where, names in _UNDER_WAY:
        moved = {name: getattr(table, name) + step_s for name in names}
        tx.db.execute(update(table).where(where).values(moved))
    tx.db.expire_all()
    after = replace(tx, now=tx.now + step_s)
    for course in courses:
        ledger.forecast(after, course)
    # A lab that was closed while the clock was ahead is still to come.
    for lab in tx.all(Lab, Lab.closed_at > after.now, Lab.closes_at > after.now):
        lab.closed_at = None
