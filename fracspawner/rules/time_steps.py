"""Divides some days into hours, days or months, as the clocks of a zone have them."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from fracspawner.errors import Refused
from fracspawner.messages.console import MAX_DAYS
from fracspawner.messages.reasons import Reason
from fracspawner.rules.quota import day_end, day_start
from fracspawner.units import HOUR_S

Step = Literal["hour", "day", "month"]
_MOST_DAYS = {"hour": 366, "day": MAX_DAYS}


class Steps(NamedTuple):
    names: list[str]
    """In ISO 8601. An hour has its offset, since clocks that go back show one hour twice."""
    edges: list[int]
    """When each begins, and when the last ends."""


def divide(first: date, last: date, step: Step, zone: str) -> Steps:
    """The first and the last month hold only the days from `first` to `last`."""
    count = (last - first).days + 1
    if count <= 0:
        return Steps([], [])
    if count > (most := _MOST_DAYS.get(step, count)):
        message = f"A report by {step} covers at most {most:,} days. Choose a later first day."
        raise Refused(Reason.BAD_REQUEST, message)
    if step == "month":
        numbers = range(12 * first.year + first.month - 1, 12 * last.year + last.month)
        days = [max(first, date(number // 12, number % 12 + 1, 1)) for number in numbers]
        starts = {f"{day:%Y-%m}": day_start(day, zone) for day in days}
    else:
        days = [first + timedelta(number) for number in range(count)]
        if step == "day":
            starts = {day.isoformat(): day_start(day, zone) for day in days}
        else:
            starts = {
                datetime.fromtimestamp(at, ZoneInfo(zone)).isoformat(timespec="minutes"): at
                for day in days
                for at in range(day_start(day, zone), day_end(day, zone), HOUR_S)
            }
    return Steps(list(starts), [*starts.values(), day_end(last, zone)])
