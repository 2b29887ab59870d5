"""What labs keep from a budget, and what their seats are charged.

A seat is charged whole at its start, or when its first server is ready if that is later. A change
of its end adds a charge or gives part back.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import floor

from fracspawner.rules.labs import Window
from fracspawner.rules.prices import cost
from fracspawner.service.billing import balances, grants, ledger, wallets
from fracspawner.service.labs.roll import Roll
from fracspawner.service.leases.seating import is_open, window_of
from fracspawner.store.tables import Course, Entry, EntryKind, Lab, Payer, Seat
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
    notice_s, free = tx.settings.autostop.overridden_by(course.terms.autostop).notice_s, []
    for shared in balances.shared_balances(tx, course):
        # Servers that run keep enough to be given notice.
        unspent = floor(shared.unspent - shared.accrued)
        free.append(min(unspent, max(0, unspent - price(shared.rate, 0, notice_s))))
    return max(0, min(free) + sum(roll.lab.booked for roll in rolls)) if free else None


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
    charger = _Charger(tx, roll)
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
            _give_back_from(tx, roll.course, seat, end, "The lab ended early.")
        seat.charged_until = end
    ledger.forecast(tx, roll.course, charger.payers)
    book(tx, [roll])


def undo_early_charges(tx: Tx, labs: Sequence[Lab]) -> None:
    """Give back what a clock that ran ahead charged for windows that have not begun after all.

    Call it before a window moves or is cancelled. A seat is charged again when its window begins.
    """
    by_id = {lab.id: lab for lab in labs}
    for seat in tx.all(Seat, Seat.lab_id.in_(by_id), Seat.charged_until > tx.now):
        lab = by_id[seat.lab_id]
        if tx.now < (start := window_of(lab, seat).start):
            course = tx.need(Course, lab.course_id)
            _give_back_from(tx, course, seat, start, "It was charged before the lab began.")
            seat.charged_until = None


def _give_back_from(tx: Tx, course: Course, seat: Seat, start: int, why: str) -> None:
    theirs = (Entry.seat_id == seat.id) & (Entry.kind == EntryKind.SEAT)
    span = (start, seat.charged_until or start)
    grants.give_back(tx, course, theirs, span, None, why, EntryKind.CORRECTION)


class _Charger:
    def __init__(self, tx: Tx, roll: Roll) -> None:
        self._tx, self._roll = tx, roll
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
        tx, roll, course = self._tx, self._roll, self._roll.course
        due_at = max(window.start, seat.ready_at or 0) if paid_to == window.start else tx.now
        fields = {"kind": EntryKind.SEAT, "seat_id": seat.id, "user": seat.user, "why": roll.title}
        fields |= {"start_at": paid_to, "end_at": window.end, "counts_at": due_at}
        running = balances.paying_leases(tx, course, [seat.user])
        ledger.bill(tx, course, running, tx.now)
        amount = self._draw(cost(roll.rate, window.start, paid_to, window.end))
        if amount and roll.counts_against_quota(seat.user):
            wallet = wallets.by_ledger(tx, course, [seat.user], due_at).get(seat.user)
            amount -= ledger.spend(tx, course, wallet, amount, **fields)
            self.payers += [seat.user] if running else []
        self._charge_course(amount, **fields)
