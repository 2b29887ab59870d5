"""The lines of a statement that a quota gives: allowances, lapses and edits.

The past is replayed under the quota that was in force then, so an edit adds a line and changes no
earlier one. No balance on the way is below zero.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from fracspawner.rules.quota import Period, Schedule, day_of
from fracspawner.service.billing.lines import LAPSED, Line, time_of
from fracspawner.settings import CourseTerms, dump
from fracspawner.store.tables import Course, Entry, PastQuota
from fracspawner.store.transaction import Tx

_LOWERED = ", lowered to what had been spent"


def note_edit(tx: Tx, course: Course, new: CourseTerms) -> None:
    """Call it before the course is given new terms."""
    old = course.terms
    if old.quota and (old.quota, old.time_zone) != (new.quota, new.time_zone):
        terms = {"quota": [dump(row) for row in old.quota], "time_zone": old.time_zone}
        tx.db.add(PastQuota(course_id=course.id, terms=terms, replaced_at=tx.now))


def lines(tx: Tx, course: Course, paid: list[Entry]) -> list[Line]:
    """`paid` are the entries that counted against one student's quota. With theirs, these lines
    sum to what is left of it."""
    replay, since = _Replay(paid), None
    for terms, until in _quotas(tx, course):
        schedule = Schedule(terms.quota, terms.time_zone)
        replay.take_entries(since or 0)
        replay.allow(since, schedule.at(since or 0), terms.time_zone, edited=since is not None)
        while (period := replay.period) and period.end <= until:
            replay.take_entries(period.end)
            if period.end == period.lapses:
                replay.lapse(period.end - 1)
            replay.allow(period.end, schedule.at(period.end), terms.time_zone)
        since = until
    replay.take_entries(None)
    return replay.lines


def _quotas(tx: Tx, course: Course) -> Iterator[tuple[CourseTerms, int]]:
    """Each quota that the course has had, and until when."""
    for past in tx.all(PastQuota, PastQuota.course_id == course.id, order=PastQuota.id):
        yield CourseTerms.model_validate(past.terms), min(past.replaced_at, tx.now)
    yield course.terms, tx.now


class _Replay:
    def __init__(self, paid: list[Entry]) -> None:
        self.lines: list[Line] = []
        self.period: Period | None = None
        self._to_come, self._taken = deque(sorted(paid, key=time_of)), list[Entry]()
        self._spent = self._balance = self._last_allowance = 0

    def _counts(self, entry: Entry) -> bool:
        return self.period is not None and self.period.since <= entry.counts_at < self.period.lapses

    def _settle(self) -> int:
        """Bring the balance to what is left of the period. Gives what that adds."""
        left = max(0, self.period.amount - self._spent) if self.period else 0
        added, self._balance = left - self._balance, left
        return added

    def allow(self, at: int | None, period: Period | None, zone: str, edited: bool = False) -> None:
        self.period = period
        self._spent = sum(entry.amount for entry in self._taken if self._counts(entry))
        added = self._settle()
        if added or (period and not edited):
            text = f"Allowance until {day_of(period.end - 1, zone)}" if period else "Allowance"
            if edited:
                text += ", raised" if added > 0 else ", lowered"
            self._last_allowance = len(self.lines)
            self.lines.append(Line(at, "allowance", added, text))

    def lapse(self, at: int) -> None:
        if self._balance:
            self.lines.append(Line(at, "lapse", -self._balance, "Unused credits lapsed"))
        self._balance = 0

    def take_entries(self, before: int | None) -> None:
        while self._to_come and (before is None or time_of(self._to_come[0]) < before):
            self._taken.append(entry := self._to_come.popleft())
            at, counts = time_of(entry), self._counts(entry)
            self._balance -= entry.amount
            self._spent += entry.amount if counts else 0
            if (added := self._settle()) < 0:
                text = "That was beyond the lowered allowance" if counts else LAPSED
                self.lines.append(Line(at, "lapse", added, text))
            elif added and counts:
                self._cover(added)
            elif added:
                self.lines.append(Line(at, "allowance", added, "From outside the quota's period"))

    def _cover(self, excess: int) -> None:
        """More was spent than any quota on record allowed, as before a course had its first."""
        line = self.lines[self._last_allowance]
        text = line.text.partition(",")[0] + _LOWERED
        self.lines[self._last_allowance] = replace(line, amount=line.amount + excess, text=text)
