"""Writes the ledger's entries, and keeps the totals and the times at which money runs out.

Call `settle` before changing what can be spent, or how fast, and `forecast` afterwards. Each takes
the same few queries for one student as for a class.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import bindparam, func, select

from fracspawner.messages.common import LeaseState
from fracspawner.rules.causes import QUOTA_CAUSES, Cause
from fracspawner.rules.prices import seconds_to_spend
from fracspawner.rules.wallet import Wallet
from fracspawner.service.billing import balances, team_wallets, wallets
from fracspawner.store.tables import Course, Entry, EntryKind, Fund, Lease, Payer
from fracspawner.store.transaction import Tx

_FIRST_EXPIRY = select(func.min(Entry.expires_at)).where(
    Entry.course_id == bindparam("course"), Entry.expires_at > bindparam("now")
)


def write(tx: Tx, course: Course, **fields: Any) -> Entry:
    """The entry has no id until the next flush."""
    entry = Entry(course_id=course.id, written_at=tx.now, **{"counts_at": tx.now, **fields})
    if entry.kind != EntryKind.GRANT:
        course.spent += entry.amount
        if course.fund is not None:
            course.fund.spent += entry.amount
        if entry.lease_id is not None:
            tx.need(Lease, entry.lease_id).charged += entry.amount
    tx.db.add(entry)
    return entry


def spend(tx: Tx, course: Course, wallet: Wallet | None, amount: int, **fields: Any) -> int:
    """Charge the team or else the user that `fields` names, but no more than the wallet has. Gives
    what was charged."""
    parts = [(None, amount)] if wallet is None else wallet.draw(amount)
    for grant_id, part in parts:
        if part > 0:
            payer = Payer.USER if grant_id is None else Payer.GRANT
            payer = Payer.TEAM if fields.get("team_id") else payer
            write(tx, course, amount=part, payer=payer, grant_id=grant_id, **fields)
    return sum(part for _, part in parts)


def bill(tx: Tx, course: Course | None, leases: Sequence[Lease], until: int) -> None:
    """Charge running leases of one course up to a time. What nobody can pay for is written off."""
    due = [x for x in leases if x.state == LeaseState.RUNNING and (x.billed_until or 0) < until]
    owing = [(lease, owed) for lease in due if (owed := balances.unbilled(lease, course, until))]
    if course is not None and owing:
        paying = _wallets_for(tx, course, [lease for lease, _ in owing], until - 1)
        limits = (max(0, balances.unspent(tx, limit)) for limit in balances.limits_of(course))
        left = min(limits, default=sum(owed for _, owed in owing))
        for lease, owed in owing:
            fields = {"user": lease.user, "person_id": lease.person_id, "lease_id": lease.id}
            fields |= {"start_at": lease.billed_until, "end_at": until, "counts_at": until - 1}
            fields |= {"team_id": lease.team_id}
            wallet = paying.get(_payer_of(lease))
            left -= spend(tx, course, wallet, min(owed, left), kind=EntryKind.CHARGE, **fields)
    for lease in due:
        lease.billed_until = until


def _payer_of(lease: Lease) -> str | int:
    """A team's id, or else a login."""
    return lease.team_id or lease.user


def _wallets_for(
    tx: Tx, course: Course, leases: Sequence[Lease], at: int
) -> dict[str | int, Wallet]:
    """By `_payer_of`. Those whom only the budget limits are left out."""
    own = wallets.by_ledger(tx, course, {x.user for x in leases if x.team_id is None}, at)
    shared = team_wallets.by_ledger(tx, course, {x.team_id for x in leases if x.team_id}, at)
    return dict([*own.items(), *shared.items()])


def settle(tx: Tx, course: Course, users: Collection[str] | None = None) -> None:
    """Charge the running leases of these users, or else of the whole course, up to now."""
    bill(tx, course, balances.paying_leases(tx, course, users), tx.now)


def forecast(tx: Tx, course: Course, users: Collection[str] | None = None) -> None:
    """Work out again when money runs out: for these users or else all, for the teams that they
    draw on, and for the course."""
    leases = [x for x in balances.paying_leases(tx, course, users) if x.team_id is None]
    leases += balances.paid_by_teams(tx, balances.teams_drawn_on(tx, course, users))
    _set_quota_deadlines(tx, course, leases)
    own, course.budget_until, course.due_at = balances.shared_balance(tx, course), None, None
    if own.rate:
        if course.terms.budget_micro is not None:
            course.budget_until = tx.now + seconds_to_spend(own.left, own.rate)
        period = course.schedule.at(tx.now)
        expiry = tx.run_first(_FIRST_EXPIRY, course=course.id, now=tx.now)
        times = (course.budget_until, period.end if period else None, expiry)
        course.due_at = min((time for time in times if time is not None), default=None)
    if course.fund is not None:
        forecast_fund(tx, course.fund)


def forecast_shared(tx: Tx) -> None:
    """Work out again when the budgets and funds that are being drawn on run out."""
    for course in balances.courses_drawn_on(tx):
        forecast(tx, course, ())


def forecast_fund(tx: Tx, fund: Fund) -> None:
    shared = balances.shared_balance(tx, fund)
    fund.runs_out_at = tx.now + seconds_to_spend(shared.left, shared.rate) if shared.rate else None


def _set_quota_deadlines(tx: Tx, course: Course, leases: list[Lease]) -> None:
    """All the leases that draw on one wallet stop together, when it is empty."""
    by_payer = defaultdict(list)
    for lease in leases:
        by_payer[_payer_of(lease)].append(lease)
    paying = _wallets_for(tx, course, leases, tx.now)
    for payer, theirs in by_payer.items():
        limit = None
        if wallet := paying.get(payer):
            wallet.draw(sum(balances.unbilled(lease, course, tx.now) for lease in theirs))
            rate = sum(lease.rate for lease in theirs)
            limit = wallet.runs_out(rate, course.terms.run_through_reset)
            if theirs[0].team_id is not None:
                limit = limit[0], Cause.TEAM_CREDITS
        for lease in theirs:
            # Keep a deadline that has just been reached, even if the next period has begun.
            if (old := lease.deadline(*QUOTA_CAUSES)) and old.at <= tx.now:
                continue
            if limit is None:
                lease.drop_deadlines(*QUOTA_CAUSES)
            else:
                lease.set_deadline(*limit, replacing=QUOTA_CAUSES)


def close_periods(tx: Tx, course: Course) -> None:
    """If a quota period or a grant ends at `tx.now`, charge the running leases up to then."""
    period = course.schedule.at(tx.now - 1)
    expiring = select(Entry.user).where(Entry.course_id == course.id, Entry.expires_at == tx.now)
    users = tx.run(expiring)  # None stands for a team.
    settle(tx, course, None if (period and period.end == tx.now) or None in users else users)
