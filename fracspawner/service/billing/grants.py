"""Grants, their withdrawal, and refunds. Each gives a condition that picks its entries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, exists, func, insert, literal, select

from fracspawner.messages.common import moment
from fracspawner.service.billing import balances, ledger, wallets
from fracspawner.service.runtime import audit
from fracspawner.store.tables import Course, Entry, EntryKind, Lease, Payer, PersonRow, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

FOR_REFUND = "Refund: "
"""Begins the reason of a grant that takes the place of refunded credits which had lapsed."""
_COSTS = (EntryKind.CHARGE, EntryKind.SEAT, EntryKind.WARM_UP)
_LAST_ID = select(func.max(Entry.id))


def grant(
    tx: Tx,
    course: Course,
    whom: ColumnElement[bool],
    amount: int,
    expires_at: int | None,
    by: str,
    why: str,
    key: str | None = None,
) -> ColumnElement[bool]:
    """Give credits to the people that `whom` picks. With a key, a repeat of the request gives
    nothing more, and picks the first one's entries."""
    fields = {"person_id": PersonRow.id, "amount": amount, "expires_at": expires_at}
    fields |= {"by": by, "why": why}
    if not key:
        return _record(tx, course, "credits.granted", _write_all(tx, course, whom, fields))
    own_key = literal(f"person-grant/{course.id}/") + cast(PersonRow.id, Text) + f"/{key}"
    # Entries from the first release have the login in their key, which a rename would change.
    first_form = literal(f"grant/{course.id}/") + PersonRow.login + f"/{key}"
    new = whom & ~exists().where(Entry.key == own_key) & ~exists().where(Entry.key == first_form)
    _record(tx, course, "credits.granted", _write_all(tx, course, new, fields | {"key": own_key}))
    return Entry.key.in_(select(own_key).where(whom).union(select(first_form).where(whom)))


def grant_to_team(
    tx: Tx,
    course: Course,
    team: Team,
    amount: int,
    expires_at: int | None,
    by: str,
    why: str,
    key: str | None = None,
) -> ColumnElement[bool]:
    """Add to what a team's members share. A key works as it does for `grant`."""
    own_key = key and f"team-grant/{team.id}/{key}"
    if not (entry := own_key and tx.first(Entry, Entry.key == own_key)):
        running = [lease.user for lease in balances.paid_by_teams(tx, [team.id])]
        ledger.settle(tx, course, running)
        fields = {"team_id": team.id, "expires_at": expires_at, "by": by, "why": why}
        entry = ledger.write(tx, course, kind=EntryKind.GRANT, amount=amount, key=own_key, **fields)
        tx.db.flush()
        _record(tx, course, "credits.granted", Entry.id == entry.id)
        ledger.forecast(tx, course, running)
    return Entry.id == entry.id


def granted_by(tx: Tx, course: Course, by: str) -> int:
    """All that someone has granted in a course, less what was withdrawn. Refunds do not count."""
    theirs = (Entry.course_id == course.id) & wallets.IS_GRANT & (Entry.by == by)
    given = select(Entry.id).where(theirs, Entry.start_at.is_(None))
    return balances.total(tx, Entry.id.in_(given)) + balances.total(
        tx, Entry.corrects_id.in_(given)
    )


def withdraw(
    tx: Tx, course: Course, which: ColumnElement[bool], by: str, why: str
) -> ColumnElement[bool]:
    """Take back what is neither spent nor expired of these grants."""
    fields: dict[str, Any] = {"person_id": Entry.person_id, "team_id": Entry.team_id}
    fields |= {"amount": -wallets.GRANT_LEFT, "corrects_id": Entry.id}
    # The first is entered even if nothing is left, since a correction may yet return some.
    open_still = wallets.in_force(course, tx.now) & ((wallets.GRANT_LEFT > 0) | ~wallets.WITHDRAWN)
    written = _write_all(tx, course, which & open_still, fields | {"by": by, "why": why})
    return _record(tx, course, "credits.withdrawn", written)


def _record(tx: Tx, course: Course, action: str, which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Put on record what these entries came to for each person and team. Gives `which`."""
    if tx.actor is None:
        return which
    alike = (Team.name, Entry.expires_at, Entry.why)
    sums = select(Entry.user, func.sum(Entry.amount), *alike).select_from(Entry)
    sums = sums.outerjoin(Team, Team.id == Entry.team_id).where(which)
    by_team = defaultdict[str | None, dict[str, tuple[audit.Values, audit.Values]]](dict)
    for user, amount, team, expiry, why in tx.db.execute(sums.group_by(Entry.person_id, *alike)):
        values = {"credits": abs(int(amount)) / MICRO, "why": why}
        by_team[team][user or ""] = None, values | ({"expires": moment(expiry)} if expiry else {})
    for name, changes in by_team.items():
        audit.record_each(tx, action, changes, course=course.id, subject=name and f"team {name}")
    return which


def _write_all(
    tx: Tx, course: Course, where: ColumnElement[bool], fields: dict[str, Any]
) -> ColumnElement[bool]:
    """Write an entry of the kind `grant` for each row, in one statement."""
    affected: ColumnElement[bool] = Lease.person_id.in_(select(fields["person_id"]).where(where))
    if "team_id" in fields:
        affected |= Lease.team_id.in_(select(fields["team_id"]).where(where))
    paying = select(Lease.user).where(balances.PAYING, Lease.course_id == course.id)
    running = tx.run(paying.where(affected))
    ledger.settle(tx, course, running)
    before = tx.run_first(_LAST_ID)
    fields = fields | {"course_id": course.id, "kind": EntryKind.GRANT.value}
    fields |= {"counts_at": tx.now, "written_at": tx.now}
    values = [cast(value, Entry.__table__.c[name].type) for name, value in fields.items()]
    rows = select(*values).where(where).order_by(fields.get("corrects_id", PersonRow.login))
    tx.db.execute(insert(Entry).from_select(list(fields), rows))
    ledger.forecast(tx, course, running)
    return _written_since(tx, before)


def _written_since(tx: Tx, last_id: int | None) -> ColumnElement[bool]:
    return (Entry.id > (last_id or 0)) & (Entry.id <= (tx.run_first(_LAST_ID) or 0))


def _keep_withdrawn(tx: Tx, course: Course, charge: Entry, returned: int) -> None:
    """If the grant that paid a charge was withdrawn since, withdraw what is returned too."""
    if charge.grant_id is not None and not _has_lapsed(tx, course, charge):
        later = (Entry.corrects_id == charge.grant_id, Entry.id > charge.id)
        if since := tx.first(Entry, *later, order=Entry.id):
            copied = ("user", "team_id", "corrects_id", "by", "why")
            fields = {name: getattr(since, name) for name in copied}
            ledger.write(tx, course, kind=EntryKind.GRANT, amount=-returned, **fields)


def give_back(
    tx: Tx,
    course: Course,
    which: ColumnElement[bool],
    span: tuple[int, int],
    by: str | None,
    why: str,
    kind: EntryKind = EntryKind.REFUND,
) -> ColumnElement[bool]:
    """Undo what these entries charged for a span of time. No second is given back twice. Of a
    refund, each payer gets one grant for all that was paid with credits that have lapsed."""
    overlaps = (Entry.start_at < span[1]) & (Entry.end_at > span[0])
    theirs = (Entry.course_id == course.id) & Entry.kind.in_(_COSTS)
    before, users, teams = tx.run_first(_LAST_ID), set(), set()
    lapsed = defaultdict[tuple[int | None, str | None], list[tuple[int, int, int]]](list)
    for charge in tx.all(Entry, theirs, which, overlaps, order=Entry.id):
        for start, end, amount in list(_still_charged(tx, charge, span)):
            copied = ("user", "payer", "grant_id", "team_id", "lease_id", "seat_id", "counts_at")
            fields = {name: getattr(charge, name) for name in copied}
            fields |= {"corrects_id": charge.id, "start_at": start, "end_at": end}
            ledger.write(tx, course, kind=kind, amount=-amount, by=by, why=why, **fields)
            users.add(charge.user)
            teams.add(charge.team_id)
            if kind == EntryKind.CORRECTION:
                _keep_withdrawn(tx, course, charge, amount)
            elif charge.user and _has_lapsed(tx, course, charge):
                whose = charge.team_id, None if charge.team_id else charge.user
                lapsed[whose].append((start, end, amount))
    for (team_id, user), parts in lapsed.items():
        starts, ends, amounts = zip(*parts, strict=True)
        # The span tells it from a grant that staff chose to give.
        fields = {"user": user, "team_id": team_id, "start_at": min(starts), "end_at": max(ends)}
        fields |= {"by": by or "", "why": FOR_REFUND + why}
        ledger.write(tx, course, kind=EntryKind.GRANT, amount=sum(amounts), **fields)
    users.update(lease.user for lease in balances.paid_by_teams(tx, list(filter(None, teams))))
    ledger.forecast(tx, course, list(filter(None, users)))
    action = "credits.refunded" if kind == EntryKind.REFUND else "credits.corrected"
    return _record(tx, course, action, _written_since(tx, before) & (Entry.kind == kind))


def _still_charged(tx: Tx, charge: Entry, span: tuple[int, int]) -> Iterator[tuple[int, int, int]]:
    """(start, end, amount) of each part of the span that no earlier entry has given back."""
    first, last = charge.start_at or 0, charge.end_at or 0

    def share(moment: int) -> int:
        return charge.amount * (moment - first) // (last - first)

    earlier = tx.all(Entry, Entry.corrects_id == charge.id, order=Entry.start_at)
    start, end = max(first, span[0]), min(last, span[1])
    for taken_from, taken_to in [*((e.start_at or 0, e.end_at or 0) for e in earlier), (end, end)]:
        until = min(taken_from, end)
        if start < until and share(until) > share(start):
            yield start, until, share(until) - share(start)
        start = max(start, taken_to)


def _has_lapsed(tx: Tx, course: Course, charge: Entry) -> bool:
    """Whether the period or grant that paid a charge is over, so that a refund to it is useless."""
    if charge.payer == Payer.COURSE:
        return False
    if charge.team_id is None and not wallets.has_quota(tx, course, charge.user or ""):
        return False
    if charge.grant_id is not None:
        return wallets.expiry_of(course, tx.need(Entry, charge.grant_id)) <= tx.now
    if charge.team_id is not None:
        return False  # A grant in its place would end with the quota, as the allowance does.
    period = course.schedule.at(charge.counts_at)
    return period is None or period.lapses <= tx.now
