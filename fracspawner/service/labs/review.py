"""Keeps labs that are to come in step with their class lists, budgets and cards.

Nothing tells it what has changed. A read works out what each lab's warm-up, booking, split and
alert should be, and gives the small writes that would put right those that differ.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from fracspawner.rules.labs import lead_s
from fracspawner.service.labs import booking, money, shortfall, spilling
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.labs.timetable import Timetable
from fracspawner.service.leases import capacity
from fracspawner.store.tables import Alert, Lab
from fracspawner.store.transaction import Tx

Write = Callable[[Tx], None]
_ALERTS_A_WRITE = 20


def _warm_at(tx: Tx, roll: Roll) -> int:
    """When the warm-up should begin, by the size of the class, unless it has begun already."""
    lab, profile = roll.lab, tx.settings.profiles.get(roll.lab.profile)
    requests_cards = profile is not None and profile.has_slice and capacity.is_elastic(tx)
    warm_at = lab.start_at - lead_s(len(roll.listed), requests_cards)
    has_begun = max(warm_at, lab.warm_at) <= tx.now
    return min(lab.warm_at if has_begun else max(warm_at, tx.now), lab.start_at)


def set_warm_up(tx: Tx, roll: Roll) -> None:
    roll.lab.warm_at = _warm_at(tx, roll)
    roll.note_span()


def _booking_writes(tx: Tx) -> list[Write]:
    """One for each course that has a lab with the wrong warm-up or booking."""
    by_course = defaultdict(list)
    for roll in Roll.of_all(tx, tx.all(Lab, UNCLOSED, order=Lab.id)):
        by_course[roll.course.id].append(roll)
    return [
        partial(_book_again, course_id)
        for course_id, rolls in by_course.items()
        if any(r.lab.opens_at > tx.now and r.lab.warm_at != _warm_at(tx, r) for r in rolls)
        or any(lab.booked != amount for lab, amount in money.allot(tx, rolls))
    ]


def _book_again(course_id: str, tx: Tx) -> None:
    """It works the amounts out again, since money may have been spent after the read."""
    if labs := tx.all(Lab, UNCLOSED, Lab.course_id == course_id, order=Lab.id):
        rolls = Roll.of_all(tx, labs)
        for roll in rolls:
            if roll.lab.opens_at > tx.now:
                set_warm_up(tx, roll)
        money.book(tx, rolls)


def _split_writes(tx: Tx) -> list[Write]:
    """One for each lab with several pools whose split should change, the first booked first."""
    spilling_profiles = tx.settings.spilling_profiles(tx.settings.pools)
    if tx.first(Lab, UNCLOSED, Lab.profile.in_(spilling_profiles)) is None:
        return []
    rolls = Roll.of_all(tx, tx.all(Lab, UNCLOSED, order=Lab.id))
    table = Timetable(tx, rolls)
    demands = (
        booking.demand_of(tx, table, x) for x in rolls if spilling.has_several_pools(tx, x.lab)
    )
    wrong = (x.roll.lab for x in demands if x.rooms and x.split != x.roll.lab.split)
    return [partial(_split_again, lab.id) for lab in wrong]


def _split_again(lab_id: int, tx: Tx) -> None:
    """It works the split out again, since another lab may have taken the room after the read."""
    if lab := tx.first(Lab, UNCLOSED, Lab.id == lab_id):
        booking.note_splits(tx, booking.demands_of(tx, [Roll.of(tx, lab)]))


def _alert_writes(tx: Tx) -> list[Write]:
    """From its warm-up on, a lab's alert is left to `rounds`."""
    rolls = Roll.of_all(tx, tx.all(Lab, UNCLOSED, order=Lab.start_at))
    stored = {alert.subject: alert.message for alert in tx.all(Alert, shortfall.STANDING)}
    table, changed = Timetable(tx, rolls), []
    for roll in rolls:
        if roll.lab.opens_at > tx.now:
            problems = shortfall.foreseen(tx, booking.demand_of(tx, table, roll))
            message = shortfall.message_of(roll, problems)
            if message != stored.get(str(roll.lab.id)):
                changed.append((roll.lab.id, message))
    starts = range(0, len(changed), _ALERTS_A_WRITE)
    return [partial(_set_alerts, dict(changed[at : at + _ALERTS_A_WRITE])) for at in starts]


def _set_alerts(messages: dict[int, str | None], tx: Tx) -> None:
    coming = tx.all(Lab, UNCLOSED, Lab.id.in_(messages), Lab.opens_at > tx.now)
    shortfall.set_alerts(tx, {lab: messages[lab.id] for lab in coming})


READS = (_booking_writes, _split_writes, _alert_writes)
"""Make each read's writes before the next read, since alerts follow from bookings."""
