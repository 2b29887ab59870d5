"""The REST API's chargeback, planning and ledger exports."""

from __future__ import annotations

from datetime import date
from typing import Literal

from pydantic import Field

from fracspawner.messages.common import Message
from fracspawner.messages.console import Days
from fracspawner.settings.values import Id


class ChargebackQuery(Days):
    prices: Literal["then", "today"] = "then"
    """With `today`, all the days have the costs that the settings give now."""
    format: Literal["json", "csv"] = "json"
    by: Literal["course", "department", "pool"] = "course"
    """The table that the CSV holds. JSON has all three."""


class PoolBill(Message):
    pool: str
    card_hours: float
    """The time that its cards were held or, with `places`, that its places were taken."""
    empty_card_hours: float
    """The part of that in which a card had no slice on it."""
    unpriced_card_hours: float
    """The part of that for which the pool had no `cost_hour`."""
    cost: float


class DepartmentShare(Message):
    department: str | None
    """Empty for courses that had none. None for the pools that nobody used."""
    card_hours: float
    """Its share of the time that cards were held, empty time included."""
    cost: float


class CourseShare(DepartmentShare):
    """A course has one for each department that it was in."""

    course: str | None
    """None for the pools that nobody used."""


class Chargeback(Message):
    currency: str | None
    cost: float
    """The bill. Every cost is whole hundredths, and each of the three lists adds up to this."""
    card_hours: float
    pools: list[PoolBill]
    departments: list[DepartmentShare]
    courses: list[CourseShare]


class WaitsQuery(Days):
    pool: Id | None = None
    """By default, the first in the settings."""
    within: int = Field(60, ge=1, le=86400)
    """A wait is short if it is under this many seconds."""


class PlanningQuery(WaitsQuery):
    by: Literal["hour", "day", "month"] | None = None
    """By default hours for up to 3 days, days for up to a year, and otherwise months."""
    format: Literal["json", "csv"] = "json"


class ReplayQuery(WaitsQuery):
    percent: float = Field(95, gt=0, le=100)
    """How many of the waits are to be short."""
    format: Literal["json", "csv"] = "json"


class PlanningStep(Message):
    name: str
    """The hour, day or month."""
    demand: float
    """At the peak, the cards that the slices in use and those waited for would have filled."""
    cards: int
    """The most that were held at once."""
    requests: int
    """Starts and attaches. Lab seats are not counted."""
    waited: int
    long_waits: int
    """Those that were not short, or that ended with no place."""
    longest_wait_s: int
    gave_up: int
    """Waits that ended with no place, or have not ended yet."""
    lapsed_turns: int
    spilled: int = 0
    """Requests that preferred this pool, and were served by another of their profile's."""


class Planning(Message):
    pool: str
    pools: list[str]
    """Those that may be asked about."""
    counts_places: bool
    """The pool has `places`, so read places for cards."""
    start: date
    end: date
    by: Literal["hour", "day", "month"]
    steps: list[PlanningStep]


class Trial(Message):
    """The demand, replayed on a fixed number of cards."""

    cards: int
    enough: bool
    """Enough waits were short, and every lab had its seats."""
    short_percent: float
    """Rounded down."""
    longest_wait_s: int
    seats_short: int
    """Lab seats that had no place in time."""
    stopped: int
    """Slices that were cut short, for a lab or at the end of a turn."""


class ReplayResult(Message):
    cards: int
    """The fewest that were enough. 0 if nothing was asked for."""
    requests: int
    seats: int
    too_large: int
    """Requests that were left out, since they would not fit on the pool's present cards."""
    spilled: int = 0
    """Requests and seats that another pool served. The replay asks this pool for them too."""
    cards_held: int
    """The most that were really held at once."""
    short_percent: float
    """Of the waits as they really were."""
    trials: list[Trial]


class Replay(Message):
    result: ReplayResult | None
    """None while the replay goes on. Ask the same again within a minute, or it is given up."""
