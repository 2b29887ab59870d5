"""A whole class's balances in a few queries, and who will run out at their present pace."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Float, case, cast, func, select

from fracspawner.messages.common import EndReason, moment
from fracspawner.messages.console import Forecast, Outlook
from fracspawner.messages.public import GrantView, MemberView, Page
from fracspawner.rules.wallet import CreditGrant, Wallet
from fracspawner.service.billing import balances
from fracspawner.service.courses import members
from fracspawner.store.tables import Course, Entry, EntryKind, Lease, Member, Payer, Role
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

_DAY_S = 86400
_PACE_S = 7 * _DAY_S
_OWN = Entry.payer.in_((Payer.USER, Payer.GRANT))


def member_views(tx: Tx, course: Course, people: Collection[Member]) -> list[MemberView]:
    owed = _owed(tx, course)
    spent = _sums(tx, course, Entry.user, _OWN)
    limited = [each.user for each in people if each.dropped or each.role == Role.STUDENT]
    wallets = _wallets(tx, course, limited, owed)
    return [
        MemberView(
            name=each.user,
            role=each.role,
            sections=each.sections,
            dropped=each.dropped,
            remaining=wallets[each.user].left / MICRO if each.user in wallets else None,
            spent=(spent[each.user] + owed[each.user]) / MICRO,
        )
        for each in people
    ]


def outlook(tx: Tx, course: Course) -> Outlook:
    owed, period = _owed(tx, course), course.schedule.at(tx.now)
    own, all_told = _daily(tx, course, owed)
    found = []
    for user, wallet in _wallets(tx, course, members.students(tx, course), owed).items():
        if period and (at := _runs_out(wallet, own[user])) is not None and at < period.lapses:
            pace, left = round(own[user]) / MICRO, wallet.left / MICRO
            found.append(Forecast(name=user, remaining=left, daily=pace, runs_out=moment(at)))
    left_micro, ends = balances.course_left(tx, course), None
    if left_micro is not None and left_micro <= all_told * 366:
        ends = tx.now + (left_micro / all_told * _DAY_S if left_micro else 0)
    return Outlook(
        until=moment(period.lapses) if period and course.terms.credits else None,
        students=sorted(found, key=lambda each: (each.runs_out, each.name)),
        daily=round(all_told) / MICRO,
        budget_runs_out=moment(ends),
    )


def _runs_out(wallet: Wallet, daily: float) -> int | None:
    if not wallet.left:
        return wallet.now
    if (hourly := round(daily / 24)) <= 0:
        return None
    at, why = wallet.runs_out(hourly, through_reset=False)
    return at if why == EndReason.CREDITS else None


def grant_views(tx: Tx, course: Course, page: Page) -> list[GrantView]:
    """The grants in force, newest first."""
    if not (course.schedule and course.terms.credits):
        return []
    found = list(_grants_in_force(tx, course))[::-1][page.offset : page.offset + page.limit]
    owed = _owed(tx, course)
    drawing = [user for user in owed if balances.has_quota(tx, course, user)]
    wallets = _wallets(tx, course, drawing, owed).values()
    left = {unspent.id: unspent.left for wallet in wallets for unspent in wallet.grants}
    return [
        GrantView(
            id=grant.id,
            at=moment(grant.written_at),
            user=grant.user or "",
            amount=grant.amount / MICRO,
            left=left.get(unspent.id, unspent.left) / MICRO,
            expires=moment(unspent.expires),
            by=grant.by,
            why=grant.why,
        )
        for grant, unspent in found
    ]


def _sums(tx: Tx, course: Course, key: Any, *where: Any) -> Counter[Any]:
    rows = select(key, func.sum(Entry.amount)).where(Entry.course_id == course.id, *where)
    return Counter({name: int(total) for name, total in tx.db.execute(rows.group_by(key))})


def _owed(tx: Tx, course: Course) -> Counter[str]:
    owed = Counter[str]()
    for lease in tx.all(Lease, balances.PAYING, Lease.course_id == course.id):
        owed[lease.user] += balances.unbilled(lease, course, tx.now)
    return owed


def _grants_in_force(tx: Tx, course: Course) -> Iterator[tuple[Entry, CreditGrant]]:
    """The grants that have not expired, and were not withdrawn or have been refunded since."""
    used = _sums(tx, course, Entry.grant_id, Entry.grant_id > 0)
    entries = tx.all(
        Entry, Entry.course_id == course.id, Entry.kind == EntryKind.GRANT, order=Entry.id
    )
    withdrawn = {entry.corrects_id for entry in entries}
    for grant, amount in balances.granted(entries):
        unspent = CreditGrant(grant.id, amount - used[grant.id], balances.expiry_of(course, grant))
        if unspent.expires > tx.now and (unspent.left or grant.id not in withdrawn):
            yield grant, unspent


def _wallets(tx: Tx, course: Course, users: list[str], owed: Counter[str]) -> dict[str, Wallet]:
    """What `balances.wallet_now` gives for each."""
    if not (course.schedule and course.terms.credits):
        return {}
    spent = Counter[str]()
    if period := course.schedule.at(tx.now):
        within = (Entry.counts_at >= period.since) & (Entry.counts_at < period.lapses)
        spent = _sums(tx, course, Entry.user, within, Entry.payer == Payer.USER)
    grants = defaultdict(list)
    for grant, unspent in _grants_in_force(tx, course):
        grants[grant.user].append(unspent)
    wallets = {user: Wallet(course.schedule, tx.now, spent[user], grants[user]) for user in users}
    for user in wallets.keys() & owed.keys():
        wallets[user].draw(owed[user])
    return wallets


def _daily(tx: Tx, course: Course, owed: Counter[str]) -> tuple[dict[str, float], float]:
    """Each user's own spending a day, and the course's. A young course has a day at least."""
    since = tx.now - _PACE_S
    began = tx.db.scalar(select(func.min(Lease.ready_at)).where(Lease.course_id == course.id))
    days = max(_DAY_S, min(_PACE_S, tx.now - (began or tx.now))) / _DAY_S
    part = cast(Entry.end_at - since, Float) / (Entry.end_at - Entry.start_at)
    straddles = (Entry.start_at < since) & (Entry.end_at > since)
    amount = func.sum(Entry.amount * case((straddles, part), else_=1.0))
    rows = select(Entry.user, Entry.payer, amount).group_by(Entry.user, Entry.payer)
    recent = (Entry.course_id == course.id, Entry.counts_at >= since, Entry.kind != EntryKind.GRANT)
    own = defaultdict[str, float](float, {user: micro / days for user, micro in owed.items()})
    all_told = sum(own.values())
    for user, payer, micro in tx.db.execute(rows.where(*recent)):
        all_told += micro / days
        if user is not None and payer != Payer.COURSE:
            own[user] += micro / days
    return own, max(0.0, all_told)
