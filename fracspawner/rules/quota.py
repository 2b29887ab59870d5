"""A course's quota rows, as periods in time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.settings import QuotaRow, dump
from fracspawner.settings.courses import CourseRules, WeeklyQuota
from fracspawner.settings.values import Zone

NEVER = 2**62


@dataclass(frozen=True)
class Period:
    """One quota row. Until `end`, what was spent from `since` on may not pass `amount`."""

    amount: int
    since: int
    end: int
    lapses: int
    """When spending next starts from zero, or the last row ends."""
    reset: bool


def day_start(day: date, zone: str) -> int:
    return int(datetime.combine(day, time(), ZoneInfo(zone)).timestamp())


def day_end(day: date, zone: str) -> int:
    """The first second that is no longer in the day."""
    return day_start(day + timedelta(days=1), zone)


def day_of(moment: int, zone: str) -> date:
    return datetime.fromtimestamp(moment, ZoneInfo(zone)).date()


def today_in(zone: object, now: int) -> date:
    """For a zone that has not been checked yet. One that is not known counts as UTC."""
    try:
        return day_of(now, TypeAdapter(Zone).validate_python(zone))
    except ValidationError:
        return day_of(now, "UTC")


class Schedule:
    def __init__(self, rows: Sequence[QuotaRow], zone: str) -> None:
        self._ends = [day_end(row.until, zone) for row in rows]
        self.periods: list[Period] = []
        since, first = 0, 0
        for index, row in enumerate(rows):
            if row.reset or index == len(rows) - 1:
                lapses = self._ends[index]
                self.periods += [
                    Period(rows[i].amount_micro, since, self._ends[i], lapses, rows[i].reset)
                    for i in range(first, index + 1)
                ]
                since, first = lapses, index + 1

    def __bool__(self) -> bool:
        return bool(self.periods)

    @property
    def end(self) -> int:
        """When the last row ends."""
        return self._ends[-1] if self._ends else NEVER

    def opens(self, moment: int) -> int | None:
        """While the current row allows nothing: when the next that allows something begins."""
        index = bisect_right(self._ends, moment)
        later = (i for i in range(index, len(self.periods)) if self.periods[i].amount)
        first = next(later, index)
        return None if first == index else self._ends[first - 1]

    def at(self, moment: int) -> Period | None:
        """The current row. None once the last has ended."""
        index = bisect_right(self._ends, moment)
        return self.periods[index] if index < len(self.periods) else None

    def next_reset(self, moment: int) -> int | None:
        period = self.at(moment)
        last = period and self.at(period.lapses - 1)
        return last.end if last and last.reset else None

    def allowance(self, until: int | None = None) -> int:
        """The most that one student can have spent in all, by that time."""
        count = len(self.periods) if until is None else bisect_right(self._ends, until) + 1
        most: dict[int, int] = {}
        for period in self.periods[:count]:
            most[period.since] = max(most.get(period.since, 0), period.amount)
        return sum(most.values())


def hold_back(written: object, stored: Sequence[QuotaRow], today: date) -> object:
    """A quota as it was written, with a row that gives nothing before each weekly part that has yet
    to begin. What cannot be read is left as it is, for its reader to refuse."""
    items = [written] if isinstance(written, dict) else written
    if not isinstance(items, list):
        return written
    rows: list[QuotaRow] = []
    found: list[object] = []
    with suppress(ValidationError):
        for item in items:
            if isinstance(item, dict) and "weekly" in item:
                pause = _pause(rows, WeeklyQuota.model_validate(item).first)
                # One that has ended since it was stored is history, and stays.
                if pause and (pause.until >= today or pause in stored):
                    found.append(dump(pause))
            found.append(item)
            rows = CourseRules.model_validate({"quota": [item]}).quota
        return found if len(found) > len(items) else written
    return written


def _pause(before: Sequence[QuotaRow], first: date) -> QuotaRow | None:
    """The row between these and a first day. After a running total, it repeats that total."""
    until, last = first - timedelta(days=1), before[-1] if before else None
    if until.year < 2000 or (last and last.until >= until):
        return None
    if last and not last.reset:
        return last.model_copy(update={"until": until})
    return QuotaRow.model_validate({"amount": 0, "until": until, "reset": True})


def check_edit(old: Sequence[QuotaRow], new: Sequence[QuotaRow], today: date) -> None:
    """Refuse to change rows that have ended, since spending was counted against them."""
    ended = [(row.until, row.reset) for row in old if row.until < today]
    kept = [(row.until, row.reset) for row in new if row.until < today]
    # A first quota may join a term that has begun. One that is over would stop the whole class.
    if kept == ended or (not old and new[-1].until >= today):
        return
    if moved := sorted({day for day, _ in kept} - {day for day, _ in ended}):
        raise Refused(Reason.BAD_QUOTA, f"{moved[0]} is in the past. Choose {today} or later.")
    day = min(day for day, _ in set(ended) ^ set(kept))
    raise Refused(
        Reason.BAD_QUOTA,
        f"The row that ended on {day} is history: keep its date and its reset. To give more time, "
        "add a row or grant credits.",
    )
