"""Writes the ledger's entries, and keeps the totals and the times at which money runs out.

Call `settle` before changing what can be spent, or how fast, and `forecast` afterwards.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, func, select

from fracspawner.messages.common import LeaseState
from fracspawner.rules.prices import seconds_to_spend
from fracspawner.service.billing import balances
from fracspawner.service.billing.balances import PAYING
from fracspawner.store.tables import Course, Entry, EntryKind, Fund, Lease, Payer
from fracspawner.store.transaction import Tx

_DUE = select(Course).where(Course.due_at <= bindparam("now")).order_by(Course.due_at)
_FIRST_SPENT_OUT = select(func.count(), func.min(Lease.quota_until)).where(
    PAYING, Lease.course_id == bindparam("course")
)
_FIRST_EXPIRY = select(func.min(Entry.expires_at)).where(
    Entry.course_id == bindparam("course"), Entry.expires_at > bindparam("now")
)


def write(tx: Tx, course: Course, **fields: Any) -> Entry:
    entry = Entry(course_id=course.id, written_at=tx.now, **{"counts_at": tx.now, **fields})
    if entry.kind != EntryKind.GRANT:
        course.spent += entry.amount
        if course.fund_id is not None:
            tx.need(Fund, course.fund_id).spent += entry.amount
        if entry.lease_id is not None:
            tx.need(Lease, entry.lease_id).charged += entry.amount
    return tx.add(entry)


def spend(tx: Tx, course: Course, user: str, amount: int, counts_at: int, **fields: Any) -> int:
    """Charge a user, but no more than they have. Gives what was charged."""
    wallet = balances.wallet(tx, course, user, counts_at)
    parts = [(None, amount)] if wallet is None else wallet.draw(amount)
    for grant_id, part in parts:
        if part > 0:
            payer = Payer.USER if grant_id is None else Payer.GRANT
            fields |= {"user": user, "payer": payer, "grant_id": grant_id, "counts_at": counts_at}
            write(tx, course, amount=part, **fields)
    return sum(part for _, part in parts)


def bill(tx: Tx, lease: Lease, until: int) -> None:
    """Charge a running lease up to a time. What nobody can pay for is written off."""
    course, start = tx.course(lease.course_id), lease.billed_until
    if lease.state != LeaseState.RUNNING or start is None or until <= start:
        return
    if course is not None and (owed := balances.unbilled(lease, course, until)):
        owed = min([owed, *(max(0, unspent) for unspent, _ in balances.caps(tx, course))])
        fields = {
            "kind": EntryKind.CHARGE,
            "lease_id": lease.id,
            "start_at": start,
            "end_at": until,
        }
        spend(tx, course, lease.user, owed, until - 1, **fields)
    lease.billed_until = until


def settle(tx: Tx, course: Course, user: str | None = None) -> None:
    """Charge the running leases of a course, or of one user in it, up to now."""
    theirs = [] if user is None else [Lease.user == user]
    for lease in tx.all(Lease, PAYING, Lease.course_id == course.id, *theirs, order=Lease.number):
        bill(tx, lease, tx.now)


def forecast(tx: Tx, course: Course, users: Iterable[str] | None = None) -> None:
    """Work out again when money runs out: for these users or else all, and for the course."""
    if users is None:
        users = tx.db.scalars(select(Lease.user).where(PAYING, Lease.course_id == course.id)).all()
    for user in set(users):
        _forecast_quota(tx, course, user)
    sharers = [course]
    if course.fund_id is not None:
        sharers = tx.all(Course, Course.fund_id == course.fund_id)
    run_outs: dict[tuple[int, tuple[str, ...]], int | None] = {}
    for sharer in sharers:
        caps = [(unspent, tuple(ids)) for unspent, ids in balances.caps(tx, sharer)]
        run_outs |= {cap: _run_out(tx, *cap) for cap in caps if cap not in run_outs}
        sharer.budget_until = _earliest(*(run_outs[cap] for cap in caps))
        sharer.due_at = _due_at(tx, sharer)


def _forecast_quota(tx: Tx, course: Course, user: str) -> None:
    leases = balances.paying_leases(tx, course, user)
    wallet = balances.wallet_now(tx, course, user) if leases else None
    rate = sum(lease.rate for lease in leases)
    limit = wallet.runs_out(rate, course.terms.run_through_reset) if wallet else (None, None)
    for lease in leases:
        # Keep a limit that has just been reached, even if the next period has begun.
        if lease.quota_until is None or lease.quota_until > tx.now:
            lease.quota_until, lease.quota_reason = limit


def _run_out(tx: Tx, unspent: int, course_ids: tuple[str, ...]) -> int | None:
    shared = balances.shared_balance(tx, unspent, list(course_ids), tx.now)
    return tx.now + seconds_to_spend(shared.left, shared.rate) if shared.rate else None


def _due_at(tx: Tx, course: Course) -> int | None:
    count, quota_until = tx.db.execute(_FIRST_SPENT_OUT, {"course": course.id}).one()
    if not count:
        return None
    period = course.schedule.at(tx.now)
    expiry = tx.run_first(_FIRST_EXPIRY, course=course.id, now=tx.now)
    return _earliest(quota_until, course.budget_until, period.end if period else None, expiry)


def _earliest(*times: int | None) -> int | None:
    return min((time for time in times if time is not None), default=None)


def next_due(tx: Tx) -> tuple[Tx, Course] | None:
    """The course whose `due_at` passed first, and a `Tx` whose `now` is that moment."""
    due = tx.run(_DUE, now=tx.now)
    return (replace(tx, now=due[0].due_at), due[0]) if due else None


def close_periods(tx: Tx, course: Course) -> None:
    """If a quota period or a grant ends at `tx.now`, charge the running leases up to then."""
    period = course.schedule.at(tx.now - 1)
    if period and period.end == tx.now:
        settle(tx, course)
        return
    for grant in tx.all(Entry, Entry.course_id == course.id, Entry.expires_at == tx.now):
        settle(tx, course, grant.user)
