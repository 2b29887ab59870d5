"""Grants, their withdrawal, and refunds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement

from fracspawner.service.billing import balances, ledger
from fracspawner.store.tables import Course, Entry, EntryKind
from fracspawner.store.transaction import Tx

_COSTS = (EntryKind.CHARGE, EntryKind.SEAT, EntryKind.WARM_UP)


def grant(
    tx: Tx,
    course: Course,
    users: Sequence[str],
    amount: int,
    expires_at: int | None,
    by: str,
    why: str,
    key: str | None = None,
) -> list[Entry]:
    """With a key, repeating the request gives the first one's entries."""
    entries = []
    for user in users:
        own_key = key and f"grant/{course.id}/{user}/{key}"
        if not (entry := tx.first(Entry, Entry.key == own_key) if own_key else None):
            ledger.settle(tx, course, user)
            fields = {"user": user, "amount": amount, "expires_at": expires_at, "key": own_key}
            entry = ledger.write(tx, course, kind=EntryKind.GRANT, by=by, why=why, **fields)
        entries.append(entry)
    ledger.forecast(tx, course, users)
    return entries


def withdraw(tx: Tx, course: Course, given: Sequence[Entry], by: str, why: str) -> list[Entry]:
    """Take back what is neither spent nor expired of these grants."""
    entries, users = [], [grant.user for grant in given if grant.user]
    for user in users:
        ledger.settle(tx, course, user)
    for grant in given:
        earlier = _withdrawals(tx, grant)
        left = grant.amount + sum(entry.amount for entry in earlier)
        left -= balances.total(tx, Entry.grant_id == grant.id)
        # The first is entered even if nothing is left, since a correction may yet return some.
        if balances.expiry_of(course, grant) > tx.now and (left > 0 or not earlier):
            entries.append(_take_back(tx, course, grant, left, by, why))
    ledger.forecast(tx, course, users)
    return entries


def _withdrawals(tx: Tx, grant: Entry) -> list[Entry]:
    theirs = (Entry.course_id == grant.course_id) & (Entry.user == grant.user)
    return tx.all(Entry, theirs, Entry.corrects_id == grant.id, order=Entry.id)


def _take_back(
    tx: Tx, course: Course, grant: Entry, amount: int, by: str | None, why: str | None
) -> Entry:
    fields = {"user": grant.user, "amount": -amount, "corrects_id": grant.id}
    return ledger.write(tx, course, kind=EntryKind.GRANT, by=by, why=why, **fields)


def _keep_withdrawn(tx: Tx, course: Course, charge: Entry, returned: int) -> None:
    """If the grant that paid a charge was withdrawn since, withdraw what is returned too."""
    if charge.grant_id is not None and not _has_lapsed(tx, course, charge):
        grant = tx.need(Entry, charge.grant_id)
        if since := [entry for entry in _withdrawals(tx, grant) if entry.id > charge.id]:
            _take_back(tx, course, grant, returned, since[0].by, since[0].why)


def give_back(
    tx: Tx,
    course: Course,
    which: ColumnElement[bool],
    span: tuple[int, int],
    by: str | None,
    why: str,
    kind: EntryKind = EntryKind.REFUND,
) -> list[Entry]:
    """Undo what these entries charged for a span of time. No second is given back twice."""
    overlaps = (Entry.start_at < span[1]) & (Entry.end_at > span[0])
    theirs = (Entry.course_id == course.id) & Entry.kind.in_(_COSTS)
    written = []
    for charge in tx.all(Entry, theirs, which, overlaps, order=Entry.id):
        for start, end, amount in list(_still_charged(tx, charge, span)):
            copied = ("user", "payer", "grant_id", "lease_id", "seat_id", "counts_at")
            fields = {name: getattr(charge, name) for name in copied}
            fields |= {"corrects_id": charge.id, "start_at": start, "end_at": end}
            written.append(
                ledger.write(tx, course, kind=kind, amount=-amount, by=by, why=why, **fields)
            )
            if kind == EntryKind.CORRECTION:
                _keep_withdrawn(tx, course, charge, amount)
            elif charge.user and _has_lapsed(tx, course, charge):
                grant(tx, course, [charge.user], amount, None, by or "", f"Refund: {why}")
    ledger.forecast(tx, course, [entry.user for entry in written if entry.user])
    return written


def _still_charged(tx: Tx, charge: Entry, span: tuple[int, int]) -> Iterator[tuple[int, int, int]]:
    """(start, end, amount) of each part of the span that no earlier entry has given back."""
    first, last = charge.start_at or 0, charge.end_at or 0

    def share(moment: int) -> int:
        return charge.amount * (moment - first) // (last - first)

    earlier = tx.all(
        Entry,
        Entry.course_id == charge.course_id,
        Entry.user == charge.user,
        Entry.corrects_id == charge.id,
        order=Entry.start_at,
    )
    start, end = max(first, span[0]), min(last, span[1])
    for taken_from, taken_to in [*((e.start_at or 0, e.end_at or 0) for e in earlier), (end, end)]:
        until = min(taken_from, end)
        if start < until and share(until) > share(start):
            yield start, until, share(until) - share(start)
        start = max(start, taken_to)


def _has_lapsed(tx: Tx, course: Course, charge: Entry) -> bool:
    """Whether the period or grant that paid a charge is over, so that a refund to it is useless."""
    if charge.payer == "course" or not balances.has_quota(tx, course, charge.user or ""):
        return False
    if charge.grant_id is not None:
        return balances.expiry_of(course, tx.need(Entry, charge.grant_id)) <= tx.now
    period = course.schedule.at(charge.counts_at)
    return period is None or period.lapses <= tx.now
