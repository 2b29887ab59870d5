"""A course's quota rows, as periods in time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.settings import QuotaRow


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
