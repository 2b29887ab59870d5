"""A student's statement: everything that added to their balance or took from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from fracspawner.service.billing import allowances, balances, grants, wallets
from fracspawner.service.billing.lines import LAPSED, Line, time_of
from fracspawner.store.tables import Course, Entry, EntryKind, Lease, Payer
from fracspawner.store.transaction import Tx

_TITLES = {
    EntryKind.SEAT: "Lab seat",
    EntryKind.REFUND: "Refund",
    EntryKind.CORRECTION: "Correction",
    EntryKind.GRANT: "Grant",
}


def lines(tx: Tx, course: Course, user: str) -> list[Line]:
    """Oldest first. They sum to what remains or, with no quota, to minus what was spent. What a
    team paid for is not among them."""
    theirs = (Entry.course_id == course.id) & (Entry.user == user) & Entry.team_id.is_(None)
    entries = tx.all(Entry, theirs, Entry.payer.is_distinct_from(Payer.COURSE), order=Entry.id)
    wallet = wallets.by_ledger(tx, course, [user], tx.now).get(user)
    leases = tx.all(
        Lease, Lease.user == user, Lease.course_id == course.id, Lease.team_id.is_(None)
    )
    profiles = {lease.id: lease.profile_name for lease in leases}
    found = []
    for entry in entries:
        if entry.kind != EntryKind.GRANT or wallet:
            text = _TITLES.get(EntryKind(entry.kind)) or profiles.get(entry.lease_id or "", "")
            if entry.kind == EntryKind.GRANT and entry.corrects_id is not None:
                text = "Grant withdrawn"
            amount = entry.amount if entry.kind == EntryKind.GRANT else -entry.amount
            at = time_of(entry)
            found.append(Line(at, entry.kind, amount, text, entry.lease_id, entry.by, entry.why))
    if wallet:
        own = [entry for entry in entries if entry.payer == Payer.USER]
        found += [*allowances.lines(tx, course, own), *_expiries(tx, course, entries)]
    for lease in leases:
        owed = balances.unbilled(lease, course, tx.now)
        owed = sum(part for _, part in wallet.draw(owed)) if wallet else owed
        if owed:
            found.append(Line(tx.now, "running", -owed, f"{lease.profile_name}, so far", lease.id))
    homes = {lease.id: lease.home_id for lease in leases if lease.home_id}
    found.sort(key=lambda line: (line.at or 0, line.kind != "allowance"))
    return _fold_refunds(list(_fold_attachments(found, homes)))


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


def _fold_refunds(found: list[Line]) -> list[Line]:
    """A refund of lapsed credits is three lines, however many charges it undoes: what it gave
    back, what had lapsed of that, and what was granted in its place."""
    times = {line.at for line in found if line.text == LAPSED}
    folded: dict[object, Line] = {}
    for index, line in enumerate(found):
        granted = line.kind == EntryKind.GRANT and (line.why or "").startswith(grants.FOR_REFUND)
        folds = line.kind == EntryKind.REFUND or granted or line.text == LAPSED
        key = (line.at, line.text, line.by, line.why) if folds and line.at in times else index
        if earlier := folded.get(key):
            lease_id = line.lease_id if line.lease_id == earlier.lease_id else None
            line = replace(line, amount=earlier.amount + line.amount, lease_id=lease_id)
        folded[key] = line
    return list(folded.values())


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
    lapsed = [Line(e.written_at, "lapse", e.amount, LAPSED) for e in late]
    return sum(entry.amount for entry in paid) - sum(entry.amount for entry in late), lapsed
