"""Scheduled labs, in the REST API. With `LAB` for `courses/COURSE/labs/ID`:

    POST   courses/COURSE/labs/preview   NewLab      -> Preview
    POST   courses/COURSE/labs           NewLab      -> 201 Scheduled
    GET    courses/COURSE/labs           LabFilter   -> [LabDetail]
    GET    labs                          LabFilter   -> [LabDetail]  (of all the caller's courses)
    GET    LAB                                       -> LabDetail
    POST   LAB/preview                   LabChanges  -> Preview
    PATCH  LAB                           LabChanges  -> LabDetail
    DELETE LAB                           Following   -> 204          (cancels it)
    POST   LAB/extend                    Extension   -> LabDetail
    POST   LAB/end                       Ending      -> LabDetail
    GET    LAB/seats                                 -> LiveLab
    POST   LAB/retry                     Retry       -> 204
    PUT    LAB/windows/NAME              OwnWindow   -> LabDetail
    DELETE LAB/windows/NAME                          -> 204
    GET    users/NAME/labs                           -> [LabView]

A time with no offset is read in the course's time zone.
"""

from __future__ import annotations

import posixpath
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from fracspawner.messages.common import Message, Meter, Refusal
from fracspawner.messages.devices import Device
from fracspawner.messages.public import MAX_NAMES, Page
from fracspawner.settings.courses import Day
from fracspawner.settings.values import Cores, Id, Login, Percent, Section, Size, Text

SHORTEST_MIN = 30
LONGEST_MIN = 360


def _read_start(value: object) -> datetime | Literal["now"]:
    if value == "now":
        return "now"
    try:
        # A date alone would be read as midnight.
        if isinstance(value, str) and ":" in value:
            value = datetime.fromisoformat(value.strip())
    except ValueError:
        pass
    if not isinstance(value, datetime) or not 2000 <= value.year <= 2999:
        raise ValueError("expected `now`, or a time such as 2027-09-16T10:05")
    return value


def _check_notebook(path: str) -> str:
    if path and (path.startswith("/") or ".." in path.split("/") or not path.isprintable()):
        raise ValueError("expected a path inside the materials, such as week1/intro.ipynb")
    return path and posixpath.normpath(path)


Start = Annotated[
    datetime | Literal["now"],
    PlainValidator(_read_start),
    PlainSerializer(str),
    WithJsonSchema({"type": "string", "examples": ["2027-09-16T10:05:00+02:00", "now"]}),
]
Minutes = Annotated[int, Field(ge=SHORTEST_MIN, le=LONGEST_MIN)]
Notebook = Annotated[Text, AfterValidator(_check_notebook)]


class Sizes(Section):
    """For a profile with ranges. By default, each range's own default."""

    vram_mib: Size | None = None
    compute_bp: Percent | None = None
    cpu_milli: Cores | None = None
    ram_mib: Size | None = None


class NewLab(Sizes):
    start: Start
    minutes: Minutes
    profile: Id
    title: Text = ""
    section: Text = ""
    """Only the students of this section."""
    hub_wide: bool = False
    """Every user of the hub, paid by this course. For admins, and for the instructors of a course
    that has `hub_wide_labs`."""
    staff: list[Login] = Field(default_factory=list, max_length=200)
    """Instructors and assistants who get a seat too. The course pays for theirs."""
    notebook: Notebook = ""
    """The file to open, from the materials' folder or else from the home."""
    exam: bool = False
    """Every student's server is moved onto its seat, and no seat bursts."""
    course_pays: bool = False
    """Seats do not count against students' quotas."""
    weekly_until: Day | None = None
    """Repeat it each week up to this day, at the same hour in the course's time zone."""
    skip: list[Day] = Field(default_factory=list, max_length=366)
    """Days on which a weekly lab does not take place."""


class Following(Section):
    following: bool = False
    """The later dates of a weekly lab too."""


class LabChanges(Sizes, Following):
    """What is left out stays as it is. A new `profile` drops the sizes that are not given."""

    start: Start | None = None
    minutes: Minutes | None = None
    profile: Id | None = None
    title: Text | None = None
    section: Text | None = None
    """Empty for the whole course."""
    staff: list[Login] | None = Field(None, max_length=200)
    notebook: Notebook | None = None
    exam: bool | None = None
    course_pays: bool | None = None


class Extension(Section):
    minutes: int = Field(ge=1, le=LONGEST_MIN - SHORTEST_MIN)
    """How many more. Students' own windows that overlap the lab grow by as many."""


class Ending(Section):
    keep_windows: bool = False
    """Let students who are within a window of their own go on to its end."""
    cancel_later_windows: bool = False
    """Also take away the windows that have not begun, such as a make-up on another day."""


class OwnWindow(Section):
    """One student's time, in place of the class's. Give `extra_minutes` or `minutes`."""

    extra_minutes: int | None = Field(None, ge=1, le=2 * LONGEST_MIN - SHORTEST_MIN)
    """They start with the class, and go on this long after its end."""
    start: Start | None = None
    """By default, the lab's, even if that is moved."""
    minutes: int | None = Field(None, ge=SHORTEST_MIN, le=2 * LONGEST_MIN)
    """The whole length. If they start with the class, what goes beyond its end is extra time."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.minutes is None) == (self.extra_minutes is None):
            raise ValueError("give one of minutes and extra_minutes")
        if self.extra_minutes is not None and self.start is not None:
            raise ValueError("extra_minutes start with the class; with a start, give minutes")
        return self


class Retry(Section):
    users: list[Login] | None = Field(None, max_length=MAX_NAMES)
    """Start these seats again, whether they failed or were stopped. By default, all that failed."""


class LabFilter(Page):
    when: Literal["coming", "past", "all"] = "coming"
    """`coming` has those that are on too, soonest first. The others are latest first."""
    hub_wide: bool | None = None
    """Only the labs for the whole hub or, with false, only the others."""


class Shortage(Message):
    """A student whose quota, as it stands, cannot cover their seats."""

    user: str
    course_pays: float


class PoolSeats(Message):
    """The part of a lab that is in one pool."""

    pool: str
    device: Device
    """What each of these seats has."""
    seats: int
    cards: int | None
    """How many they take. None in a pool with counted places."""


class Sitting(Message):
    """One date of a lab, in a preview."""

    warm_up: datetime
    start: datetime
    end: datetime
    cost: float
    places: int | None
    """How many such seats the pools can give beside the labs that overlap. None for no limit."""
    overlapping: int
    """Seats that those labs have in the pools."""
    split: list[PoolSeats] = []
    """Where the class would sit, in order of preference. Seats that do not fit are left out."""


class Preview(Message):
    """What a lab would take. Credits are for all its dates together."""

    students: int
    seats: int
    """The students, and the staff who get one."""
    price: float
    """Credits an hour for each seat."""
    seats_cost: float
    warm_up_cost: float
    """At most: it is charged from when each server is ready."""
    cost: float
    """With the two above: what is still to be charged."""
    seats_charged: float = 0
    """With the next: what a lab that is edited has been charged so far, less refunds."""
    warm_up_charged: float = 0
    returned: float = 0
    """What the edit would give back of `seats_charged`."""
    total: float
    """What it would have cost in the end: `cost`, plus what was charged, less `returned`."""
    quotas_pay: float
    course_pays: float
    """Warm-up, staff's seats and `shortages`; or everything."""
    shortages: list[Shortage]
    available: float | None
    """What the budget and the fund have left for it. None for no limit."""
    limited_by: Literal["budget", "fund"] | None = None
    """Which of the two has less."""
    cards: int | None
    """None for a profile with no slice, and in a pool with counted places."""
    dates: list[Sitting]
    sittings: int | None
    """In how many sittings the class fits the pools: 1 if all at once, None if no seat does."""
    affordable_dates: int
    clashes: list[str]
    """Students who are in another lab at the time. They get this seat when that one ends."""
    refusal: Refusal | None
    """Why it cannot be booked."""
    needs_fresh_login: bool = False
    """This hub starts no server for a student whose login has expired. Their seat is kept, and
    starts when they log in."""


class Scheduled(Preview):
    id: int
    """Of its first date."""
    ids: list[int]


class LabState(StrEnum):
    SCHEDULED = "scheduled"
    WARMING = "warming"
    RUNNING = "running"
    ENDED = "ended"
    CANCELLED = "cancelled"


class WindowView(Message):
    user: str
    start: datetime
    end: datetime


class LabDetail(Message):
    id: int
    course: str
    title: str
    state: LabState
    """Of the class. A window of one student's own may come before or after."""
    series: int | None
    """What the dates of a weekly lab share."""
    warm_up: datetime
    start: datetime
    end: datetime
    minutes: int
    time_zone: str
    profile: str
    sizes: dict[str, object]
    section: str
    hub_wide: bool
    staff: list[str]
    notebook: str
    exam: bool
    course_pays: bool
    seats: int
    split: list[PoolSeats] = []
    """For a profile with several pools: where its seats are booked or, from the warm-up, placed."""
    price: float
    """Credits an hour for each seat, as it was when booked."""
    charged: float
    booked: float
    """Kept from the budget, and not yet charged."""
    cost: float
    """`charged` plus `booked`."""
    windows: list[WindowView]
    shortfall: str | None
    """Why the lab may not have a seat for everyone."""
    scheduled_by: str
    version: str
    """For `If-Match`, in any change to the lab."""


class SeatState(StrEnum):
    BOOKED = "booked"
    """Its warm-up has not begun."""
    WAITING = "waiting"
    """For a place or a card."""
    RESTARTING = "restarting"
    """The student's other server has been given notice."""
    STARTING = "starting"
    READY = "ready"
    FAILED = "failed"
    STOPPED = "stopped"
    """By the student or by staff. Its place is kept."""
    ABSENT = "absent"
    """The hub does not know the student yet, or their login has expired. Its place is kept."""
    OWN_SLICE = "own_slice"
    """The student works in a slice that they started through this course."""
    OTHER_LAB = "other_lab"
    ENDED = "ended"


class SeatView(Message):
    user: str
    state: SeatState
    reason: str | None = None
    """Why it is waiting, failed or stopped."""
    can_retry: bool = False
    start: datetime
    end: datetime
    own_window: bool = False
    extra_minutes: int | None = None
    """How long they go on after the class, if they start with it."""
    version: str
    """For `If-Match`, in a change to their window."""
    charged: float = 0
    """For the seat, whoever paid, without warm-up."""
    charged_lease: str | None = None
    """The last lease that ran on the seat. To refund the seat, refund that."""
    lease: str | None = None
    """With the fields below: of the server that the student works in, their own slice included."""
    pool: str | None = None
    device: Device | None = None
    card: str | None = None
    vram_mib: int | None = None
    vram_used_mib: int | None = None
    vram_peak_mib: int | None = None
    gpu_percent: float | None = None
    """Of the whole card's time."""
    refusals: int = 0
    """Out-of-memory errors."""
    meter: Meter | None = None


class LiveLab(Message):
    now: datetime
    lab: LabDetail
    simulated: bool
    counts: dict[SeatState, int]
    seats: list[SeatView]
