"""What the ledger says of seats: what each has cost, and for which stretches of time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import aliased

from fracspawner.rules.labs import Span, uncovered
from fracspawner.store.tables import Entry, EntryKind, Lease, Payer
from fracspawner.store.transaction import Tx

_UNDONE = aliased(Entry)
_KIND = func.coalesce(_UNDONE.kind, Entry.kind)
_SUMS = (
    select(Entry.seat_id, _KIND, Entry.payer, func.sum(Entry.amount))
    .outerjoin(_UNDONE, _UNDONE.id == Entry.corrects_id)
    .group_by(Entry.seat_id, _KIND, Entry.payer)
)


@dataclass
class Totals:
    """By the seat's id, less what was given back."""

    seat: Counter[int] = field(default_factory=Counter)
    from_course: Counter[int] = field(default_factory=Counter)
    """The part of `seat` that no quota or grant paid."""
    warm_up: Counter[int] = field(default_factory=Counter)


def totals(tx: Tx, which: ColumnElement[bool]) -> Totals:
    found = Totals()
    for seat_id, kind, payer, amount in tx.db.execute(_SUMS.where(which)):
        assert seat_id is not None
        if kind == EntryKind.WARM_UP:
            found.warm_up[seat_id] += int(amount)
        else:
            found.seat[seat_id] += int(amount)
            found.from_course[seat_id] += int(amount) if payer == Payer.COURSE else 0
    return found


def shown_with(tx: Tx, lease: Lease) -> tuple[int, int] | None:
    """What a lease's seat has cost, and the course's part of that. None if it has no seat.

    A seat has a lease for each start. Its cost is given with the last that ran and with no other,
    so that a list of leases adds up.
    """
    if lease.seat_id is None:
        return None
    ran_later = (Lease.number > lease.number) & Lease.ready_at.is_not(None)
    if lease.ready_at is None or tx.first(Lease, Lease.seat_id == lease.seat_id, ran_later):
        return 0, 0
    found = totals(tx, Entry.seat_id == lease.seat_id)
    return found.seat[lease.seat_id], found.from_course[lease.seat_id]


@dataclass(frozen=True)
class Charge:
    """One entry for a seat, with the stretches of it that later entries gave back."""

    span: Span
    amount: int
    corrected: list[Span]
    refunded: list[Span]

    @property
    def settled(self) -> list[Span]:
        """The time that must not be charged again. A refund forgives time, so that stays in it."""
        return uncovered(self.span, self.corrected)

    def standing_from(self, moment: int) -> int:
        """What it still charges for the time from this moment on."""
        first, last = self.span
        left = uncovered((max(first, moment), last), self.corrected + self.refunded)
        return sum(
            self.amount * (end - first) // (last - first)
            - self.amount * (start - first) // (last - first)
            for start, end in left
        )


def charges_of(tx: Tx, seat_ids: Collection[int]) -> defaultdict[int, list[Charge]]:
    """By the seat's id, without warm-up."""
    columns = (Entry.id, Entry.seat_id, Entry.kind, Entry.corrects_id, Entry.amount)
    rows = select(*columns, Entry.start_at, Entry.end_at).where(Entry.seat_id.in_(seat_ids))
    by_seat, by_id = defaultdict[int, list[Charge]](list), {}
    for entry_id, seat_id, kind, undoes, amount, start, end in tx.db.execute(
        rows.order_by(Entry.id)
    ):
        assert seat_id is not None and start is not None and end is not None
        if kind == EntryKind.SEAT:
            by_id[entry_id] = Charge((start, end), amount, [], [])
            by_seat[seat_id].append(by_id[entry_id])
        elif undoes and (charge := by_id.get(undoes)):
            (charge.refunded if kind == EntryKind.REFUND else charge.corrected).append((start, end))
    return by_seat
