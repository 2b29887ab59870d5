"""A student's statement: everything that added to their balance or took from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from fracspawner.rules.quota import Period, day_of
from fracspawner.service.billing import balances, wallets
from fracspawner.store.tables import Course, Entry, EntryKind, Lease, Payer
from fracspawner.store.transaction import Tx

_TITLES = {
    EntryKind.SEAT: "Lab seat",
    EntryKind.REFUND: "Refund",
    EntryKind.CORRECTION: "Correction",
    EntryKind.GRANT: "Grant",
}


@dataclass(frozen=True)
class Line:
    at: int | None
    """None for the opening allowance."""
    kind: str
    """An entry's kind, or `allowance`, `lapse` or `running`."""
    amount: int
    """What it added to the balance."""
    text: str
    lease_id: str | None = None
    by: str | None = None
    why: str | None = None


def lines(tx: Tx, course: Course, user: str) -> list[Line]:
    """Oldest first. They sum to what remains or, with no quota, to minus what was spent."""
    theirs = (Entry.course_id == course.id) & (Entry.user == user)
    entries = tx.all(Entry, theirs, Entry.payer.is_distinct_from(Payer.COURSE), order=Entry.id)
    wallet = wallets.by_ledger(tx, course, [user], tx.now).get(user)
    leases = tx.all(Lease, Lease.user == user, Lease.course_id == course.id)
    profiles = {lease.id: lease.profile_name for lease in leases}
    found = []
    for entry in entries:
        if entry.kind != EntryKind.GRANT or wallet:
            text = _TITLES.get(EntryKind(entry.kind)) or profiles.get(entry.lease_id or "", "")
            if entry.kind == EntryKind.GRANT and entry.corrects_id is not None:
                text = "Grant withdrawn"
            amount = entry.amount if entry.kind == EntryKind.GRANT else -entry.amount
            at = entry.counts_at if entry.kind == EntryKind.CHARGE else entry.written_at
            found.append(Line(at, entry.kind, amount, text, entry.lease_id, entry.by, entry.why))
    if wallet:
        found += [*_allowances(tx, course, entries), *_expiries(tx, course, entries)]
    for lease in leases:
        owed = balances.unbilled(lease, course, tx.now)
        owed = sum(part for _, part in wallet.draw(owed)) if wallet else owed
        if owed:
            found.append(Line(tx.now, "running", -owed, f"{lease.profile_name}, so far", lease.id))
    homes = {lease.id: lease.home_id for lease in leases if lease.home_id}
    return list(_fold_attachments(sorted(found, key=lambda line: line.at or 0), homes))


def _fold_attachments(found: list[Line], homes: dict[str, str]) -> Iterator[Line]:
    """An on-demand server has a charge for each use of its GPU. Those in a row are one line."""

    def kind_of(line: Line) -> tuple[str | None, str, str, str | None, str | None]:
        return homes.get(line.lease_id or ""), line.kind, line.text, line.by, line.why

    for (home_id, kind, text, _, _), alike in groupby(found, kind_of):
        run = list(alike)
        if home_id is None or kind == "running":
            yield from run
            continue
        uses = len({line.lease_id for line in run})
        text = f"{text}, {uses} {'use' if uses == 1 else 'uses'} of the GPU"
        yield replace(run[-1], amount=sum(x.amount for x in run), text=text, lease_id=home_id)


def _allowances(tx: Tx, course: Course, entries: list[Entry]) -> Iterator[Line]:
    own = [entry for entry in entries if entry.payer == Payer.USER]
    before: Period | None = None
    for period in course.schedule.periods:
        carried = before.amount if before and before.since == period.since else 0
        text = f"Allowance until {day_of(period.end - 1, course.terms.time_zone)}"
        paid = [entry for entry in own if period.since <= entry.counts_at < period.lapses]
        spent, late = _spent_by(period.lapses, paid)
        over, current = spent - period.amount, period.end > tx.now
        added = period.amount - carried
        if over > 0 and (current or period.end == period.lapses):
            added, text = added + over, f"{text}, lowered to what had been spent"
        yield Line(before.end if before else None, "allowance", added, text)
        if over < 0 and not current and period.end == period.lapses:
            yield Line(period.end - 1, "lapse", over, "Unused credits lapsed")
        if period.end == period.lapses:
            yield from late
        before = period
        if current:
            break
    if before and (outside := sum(e.amount for e in own if e.counts_at >= before.lapses)):
        yield Line(tx.now, "allowance", outside, "Spent outside the quota schedule")


def _expiries(tx: Tx, course: Course, entries: list[Entry]) -> Iterator[Line]:
    for grant in (e for e in entries if e.kind == EntryKind.GRANT and e.corrects_id is None):
        if (expiry := wallets.expiry_of(course, grant)) <= tx.now:
            amount = grant.amount + sum(e.amount for e in entries if e.corrects_id == grant.id)
            paid = [entry for entry in entries if entry.grant_id == grant.id]
            used, late = _spent_by(expiry, paid)
            if used != amount:
                at = max(expiry - 1, grant.written_at)
                yield Line(at, "lapse", used - amount, "A grant expired")
            yield from late


def _spent_by(lapses: int, paid: list[Entry]) -> tuple[int, list[Line]]:
    """What had been spent when the credits lapsed, and a line for each amount returned later."""
    late = [entry for entry in paid if entry.amount < 0 and entry.written_at >= lapses]
    lapsed = [Line(e.written_at, "lapse", e.amount, "Those credits had lapsed") for e in late]
    return sum(entry.amount for entry in paid) - sum(entry.amount for entry in late), lapsed
