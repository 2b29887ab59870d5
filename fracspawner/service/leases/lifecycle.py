"""The only module that changes a lease's state.

Each step is safe to repeat, and does nothing to a lease that is past it.
"""

from __future__ import annotations

from sqlalchemy import bindparam, select

from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.messages.spawner import StartRequest
from fracspawner.rules.autostop import WHY_IT_ENDED
from fracspawner.service.billing import balances, grants, ledger
from fracspawner.service.billing.balances import PAYING
from fracspawner.service.leases import seating
from fracspawner.store.tables import QUEUED, SERVING, Entry, EntryKind, Lease
from fracspawner.store.transaction import Tx

RESTART_WITHIN_S = 600
_SERVING = select(Lease).where(Lease.user == bindparam("user"), Lease.state.in_(SERVING))


def serving(tx: Tx, user: str, server_name: str | None = None) -> list[Lease]:
    """The user's leases that have a server: all, or those under one name."""
    return [each for each in tx.run(_SERVING, user=user) if server_name in (None, each.server_name)]


def hold(lease: Lease, until: int | None) -> None:
    """A waiting lease has been given a place, which is kept for it until then."""
    if lease.state == LeaseState.WAITING:
        lease.state, lease.expires_at = LeaseState.HELD, until


def claim(lease: Lease, request: StartRequest) -> None:
    """A start takes a held lease. A retry of that start finds it again by `claimed_by`."""
    if lease.state == LeaseState.HELD:
        lease.state, lease.expires_at = LeaseState.STARTING, None
        lease.server_name, lease.claimed_by = request.server_name, request.lease_id


def mark_ready(tx: Tx, lease: Lease) -> None:
    """The hub has called the server ready, and the charge begins."""
    if lease.state != LeaseState.STARTING:
        return
    lease.state = LeaseState.RUNNING
    lease.ready_at = lease.billed_until = lease.seen_at = tx.now
    if lease.seat_id is not None:
        seating.note_ready(tx, lease)
    if lease.rate and (course := tx.course(lease.course_id)):
        ledger.forecast(tx, course, [lease.user])


def stop(tx: Tx, lease: Lease, reason: EndReason, detail: str | None = None) -> None:
    """Decide that a lease is over. If it has a server, the hub will be asked to stop it."""
    if lease.state in QUEUED:
        end(tx, lease, reason, detail)
    elif lease.state in (LeaseState.STARTING, LeaseState.RUNNING):
        mark_stopping(tx, lease, reason, detail)
        lease.hub_must_stop = True
        if reason == EndReason.USER and lease.next_options is not None:
            lease.restart_by = tx.now + lease.grace_s + RESTART_WITHIN_S


def mark_stopping(
    tx: Tx, lease: Lease, reason: EndReason, detail: str | None = None, at: int | None = None
) -> None:
    """End the charge: now, or `at` the earlier time when the server was last seen."""
    if lease.state in (LeaseState.STOPPING, LeaseState.ENDED):
        return
    was_paying = lease.state == LeaseState.RUNNING and lease.rate > 0
    at = max(tx.now if at is None else min(at, tx.now), lease.ready_at or 0)
    ledger.bill(tx, lease, at)
    lease.state, lease.stopped_at = LeaseState.STOPPING, at
    lease.end_reason, lease.end_detail = reason, detail
    if was_paying and (course := tx.course(lease.course_id)):
        ledger.forecast(tx, course, [lease.user])


def end(tx: Tx, lease: Lease, reason: EndReason, detail: str | None = None) -> None:
    """End a lease whose processes are gone, which frees its place."""
    if lease.state != LeaseState.ENDED:
        had_server = lease.state in SERVING
        mark_stopping(tx, lease, reason, detail)
        lease.state, lease.ended_at, lease.hub_must_stop = LeaseState.ENDED, tx.now, False
        if had_server and lease.seat_id is not None:
            seating.note_end(tx, lease)


def charge_until_seen(tx: Tx, lease: Lease) -> None:
    """For a server that vanished at an unknown time: charge it only until it was last seen."""
    unwitnessed = lease.state == LeaseState.RUNNING or lease.hub_must_stop
    if lease.ready_at is None or not unwitnessed:
        return
    seen_at = lease.seen_at or lease.ready_at
    mark_stopping(tx, lease, EndReason.USER, "It was found to be no longer running.", seen_at)
    billed_until, course = lease.billed_until or 0, tx.course(lease.course_id)
    if course and billed_until > seen_at:
        which, why = Entry.lease_id == lease.id, "The server was last seen before this."
        grants.give_back(
            tx, course, which, (seen_at, billed_until), None, why, EntryKind.CORRECTION
        )
        lease.stopped_at = seen_at


def end_unseen(tx: Tx, lease: Lease) -> None:
    charge_until_seen(tx, lease)
    end(tx, lease, EndReason.START_FAILED if lease.ready_at is None else EndReason.USER)


def catch_up(tx: Tx) -> None:
    """Close quota periods and stop leases whose money ran out, each as of the time it was due."""
    while due := ledger.next_due(tx):
        then, course = due
        ledger.close_periods(then, course)
        spent_out = [Lease.quota_until <= then.now]
        if course.budget_until is not None and course.budget_until <= then.now:
            spent_out = []
        leases = then.all(Lease, PAYING, Lease.course_id == course.id, *spent_out)
        # All are billed before any stops, since each stop changes the forecast for the rest.
        limits = [(lease, balances.paid_until(lease, course)) for lease in leases]
        for lease in leases:
            ledger.bill(then, lease, then.now)
        for lease, limit in limits:
            stop(then, lease, limit[1] if limit else EndReason.CREDITS)
        ledger.forecast(then, course, [lease.user for lease in leases])


def end_message(lease: Lease) -> str | None:
    if lease.end_reason is None:
        return None
    reason = EndReason(lease.end_reason)
    if lease.end_detail and reason == EndReason.USER:
        return f"Your server stopped. {lease.end_detail}"
    return " ".join(filter(None, (WHY_IT_ENDED[reason], lease.end_detail)))
