"""What labs keep from a budget, and what their seats are charged.

A seat is charged whole at its start, or when its first server is ready if that is later. A change
of its end adds a charge or gives part back. No second of a seat is charged twice.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import floor

from sqlalchemy import ColumnElement

from fracspawner.rules.labs import Span, Window, uncovered
from fracspawner.rules.prices import cost
from fracspawner.service.billing import balances, grants, ledger, wallets
from fracspawner.service.labs import seat_entries
from fracspawner.service.labs.roll import Roll
from fracspawner.service.leases.seating import is_open, window_of
from fracspawner.store.tables import Course, Entry, EntryKind, Fund, Lab, Payer, Seat
from fracspawner.store.transaction import Tx


def price(rate: int, start: int, end: int) -> int:
    return cost(rate, start, start, end)


def to_come(rate: int, window: Window, seat: Seat | None, now: int) -> tuple[int, int]:
    """The most that is still to be charged for one seat, and for its warm-up."""
    served = seat is not None and seat.ready_at is not None
    if now >= window.end and not served:
        return 0, 0
    paid_to = seat.charged_until if seat else None
    since = (seat.warm_since if seat else None) or max(now, window.warm)
    return (
        cost(rate, window.start, paid_to or window.start, window.end),
        price(rate, since, min(window.start, window.end)),
    )


def needed(roll: Roll, now: int) -> tuple[int, int]:
    """The sums of `to_come` over all of a lab's seats."""
    rowless, rate = len(roll.listed) - len(roll.listed.intersection(roll.seats)), roll.rate
    seats, warm_up = (rowless * part for part in to_come(rate, window_of(roll.lab), None, now))
    for user, seat in roll.seats.items():
        if user in roll.listed or seat.ready_at is not None:
            more = to_come(rate, window_of(roll.lab, seat), seat, now)
            seats, warm_up = seats + more[0], warm_up + more[1]
    return seats, warm_up


def available(tx: Tx, course: Course, rolls: Iterable[Roll]) -> int | None:
    """The most that these labs can cost: what they have booked, plus what is free, or None."""
    limits = available_by_limit(tx, course, rolls)
    return min(limits.values(), default=None)


def available_by_limit(tx: Tx, course: Course, rolls: Iterable[Roll]) -> dict[Course | Fund, int]:
    """What the course's budget and its fund, where it has them, each allow these labs."""
    notice_s, found = tx.settings.autostop.overridden_by(course.terms.autostop).notice_s, {}
    booked = sum(roll.lab.booked for roll in rolls)
    for limit in balances.limits_of(course) if course.terms.credits else ():
        shared = balances.shared_balance(tx, limit)
        # Servers that run keep enough to be given notice.
        unspent = floor(shared.unspent - shared.accrued)
        free = min(unspent, max(0, unspent - price(shared.rate, 0, notice_s)))
        found[limit] = max(0, free + booked)
    return found


def allot(tx: Tx, rolls: Sequence[Roll]) -> Iterator[tuple[Lab, int]]:
    """What each of these labs of one course should have booked: what it needs, earliest first, as
    far as the money goes."""
    left = available(tx, rolls[0].course, rolls)
    for roll in sorted(rolls, key=lambda roll: roll.lab.start_at):
        amount = sum(needed(roll, tx.now))
        if left is not None:
            amount = min(amount, left)
            left -= amount
        yield roll.lab, amount


def book(tx: Tx, rolls: Sequence[Roll]) -> None:
    course = rolls[0].course
    before = course.booked
    for lab, amount in allot(tx, rolls):
        course.booked += amount - lab.booked
        lab.booked = amount
    if course.booked != before:
        ledger.forecast(tx, course, ())


def is_unsettled(roll: Roll, seat: Seat, now: int) -> bool:
    if seat.ready_at is None:
        return False
    window = window_of(roll.lab, seat)
    if now < window.start:
        return not is_open(roll.lab, seat, now)
    return seat.warm_since is not None or seat.charged_until != max(window.start, window.end)


def settle(tx: Tx, roll: Roll, seats: Sequence[Seat]) -> None:
    """Bring the charges of seats that are unsettled up to date. What nobody can pay for, because
    the budget was cut or the class grew, is written off."""
    charger = _Charger(tx, roll, seats)
    for seat in seats:
        window = window_of(roll.lab, seat)
        if seat.warm_since is not None:
            charger.charge_warm_up(seat, seat.warm_since, min(window.start, window.end, tx.now))
            seat.warm_since = None
        if tx.now < window.start:
            seat.ready_at = None
            continue
        paid_to, end = seat.charged_until or window.start, max(window.start, window.end)
        if end > paid_to:
            charger.charge_seat(seat, window, paid_to)
        elif end < paid_to:
            charger.shorten_seat(seat, end)
        seat.charged_until = end
    ledger.forecast(tx, roll.course, charger.payers)
    book(tx, [roll])


def undo_early_charges(tx: Tx, labs: Sequence[Lab]) -> None:
    """Give back what a clock that ran ahead charged for windows that have not begun after all.

    Call it before a window moves or is cancelled. A seat is charged again when its window begins.
    """
    for lab, seat in _charged_early(tx, labs):
        span = (window_of(lab, seat).start, seat.charged_until or 0)
        why = "It was charged before the lab began."
        _correct(tx, tx.need(Course, lab.course_id), _charges(seat), span, why)
        seat.charged_until = None


def imagine_undoing_early_charges(tx: Tx, labs: Sequence[Lab]) -> int:
    """As `undo_early_charges` for a preview: it changes rows in memory, and writes no entry.
    Gives what would be given back."""
    early, returned = _charged_early(tx, labs), 0
    charges = seat_entries.charges_of(tx, [seat.id for _, seat in early])
    for lab, seat in early:
        start, course = window_of(lab, seat).start, tx.need(Course, lab.course_id)
        amount = sum(charge.standing_from(start) for charge in charges[seat.id])
        course.spent -= amount
        if course.fund is not None:
            course.fund.spent -= amount
        seat.charged_until, returned = None, returned + amount
    return returned


def _charged_early(tx: Tx, labs: Sequence[Lab]) -> list[tuple[Lab, Seat]]:
    by_id = {lab.id: lab for lab in labs}
    seats = tx.all(Seat, Seat.lab_id.in_(by_id), Seat.charged_until > tx.now)
    pairs = [(by_id[seat.lab_id], seat) for seat in seats]
    return [(lab, seat) for lab, seat in pairs if tx.now < window_of(lab, seat).start]


def to_give_back(tx: Tx, roll: Roll) -> int:
    """What seats were charged for time that is after their ends as those are now."""
    ends = {
        seat.id: end
        for user, seat in roll.seats.items()
        if (end := roll.window(user).end) < (seat.charged_until or 0)
    }
    charges = seat_entries.charges_of(tx, ends) if ends else {}
    return sum(each.standing_from(ends[seat]) for seat in charges for each in charges[seat])


def _charges(seat: Seat) -> ColumnElement[bool]:
    return (Entry.seat_id == seat.id) & (Entry.kind == EntryKind.SEAT)


def _correct(
    tx: Tx, course: Course, which: ColumnElement[bool], span: Span, why: str
) -> ColumnElement[bool]:
    return grants.give_back(tx, course, which, span, None, why, EntryKind.CORRECTION)


class _Charger:
    def __init__(self, tx: Tx, roll: Roll, seats: Sequence[Seat]) -> None:
        self._tx, self._roll = tx, roll
        ids = [seat.id for seat in seats]
        self._earlier = seat_entries.charges_of(tx, ids)
        self._from_course = seat_entries.totals(tx, Entry.seat_id.in_(ids)).from_course
        self._left = available(tx, roll.course, [roll])
        self.payers: list[str] = []

    def _draw(self, amount: int) -> int:
        if self._left is not None:
            amount = min(amount, self._left)
            self._left -= amount
        from_booking = min(amount, self._roll.lab.booked)
        self._roll.lab.booked -= from_booking
        self._roll.course.booked -= from_booking
        return amount

    def _charge_course(self, amount: int, **fields: object) -> None:
        if amount > 0:
            ledger.write(self._tx, self._roll.course, amount=amount, payer=Payer.COURSE, **fields)

    def charge_warm_up(self, seat: Seat, start: int, end: int) -> None:
        amount = self._draw(price(self._roll.rate, start, end))
        span = {"start_at": start, "end_at": end, "counts_at": start}
        self._charge_course(amount, kind=EntryKind.WARM_UP, seat_id=seat.id, **span)

    def charge_seat(self, seat: Seat, window: Window, paid_to: int) -> None:
        """A student who was moved away and back has paid for a part of the window already."""
        tx, roll = self._tx, self._roll
        due_at = max(window.start, seat.ready_at or 0) if paid_to == window.start else tx.now
        settled = [span for charge in self._earlier[seat.id] for span in charge.settled]
        for span in uncovered((paid_to, window.end), settled):
            amount = self._draw(cost(roll.rate, window.start, *span))
            own = amount if roll.counts_against_quota(seat.user) else 0
            self._charge(seat, span, amount, own, due_at, roll.title)

    def _charge(self, seat: Seat, span: Span, amount: int, own: int, at: int, why: str) -> int:
        """The student pays up to `own`, and the course the rest. Gives what the student paid."""
        tx, course = self._tx, self._roll.course
        fields = {"kind": EntryKind.SEAT, "seat_id": seat.id, "user": seat.user, "why": why}
        fields |= {"start_at": span[0], "end_at": span[1], "counts_at": at}
        running = balances.paying_leases(tx, course, [seat.user])
        ledger.bill(tx, course, running, tx.now)
        if own:
            wallet = wallets.by_ledger(tx, course, [seat.user], at).get(seat.user)
            own = ledger.spend(tx, course, wallet, own, **fields)
            self.payers += [seat.user] if running else []
        self._charge_course(amount - own, **fields)
        return own

    def shorten_seat(self, seat: Seat, end: int) -> None:
        """Each payer gets its share back. If the course had made up for a short quota, what the
        student gets back then pays for that first, as it would have with the shorter seat."""
        tx, roll = self._tx, self._roll
        was_short = self._from_course[seat.id] > 0 and roll.counts_against_quota(seat.user)
        left_before = self._credits_of(seat) if was_short else 0
        _correct(tx, roll.course, _charges(seat), (end, seat.charged_until or end), self._why(end))
        if was_short and (returned := self._credits_of(seat) - left_before) > 0:
            self._move_to_student(seat, end, returned)

    def _credits_of(self, seat: Seat) -> int:
        tx = self._tx
        wallet = wallets.by_ledger(tx, self._roll.course, [seat.user], tx.now).get(seat.user)
        return wallet.left if wallet else 0

    def _move_to_student(self, seat: Seat, end: int, most: int) -> None:
        tx, roll = self._tx, self._roll
        courses_part = _charges(seat) & (Entry.payer == Payer.COURSE)
        why = "The student's credits cover more of the shorter seat."
        undone = _correct(tx, roll.course, courses_part, (0, end), why)
        for entry in tx.all(Entry, undone, order=Entry.id):
            span, amount = (entry.start_at or 0, entry.end_at or 0), -entry.amount
            why = f"{roll.title}: time sat that the course had covered"
            most -= self._charge(seat, span, amount, min(amount, most), tx.now, why)

    def _why(self, end: int) -> str:
        if end != self._roll.lab.end_at:
            return "The student's time in the lab was cut short."
        return "The lab ended early." if end <= self._tx.now else "The lab was shortened."
