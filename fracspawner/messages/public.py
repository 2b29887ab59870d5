"""The REST API for people and their programs. What is sent is read strictly, as settings are."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    RootModel,
    SerializerFunctionWrapHandler,
    ValidationError,
    WrapValidator,
    field_serializer,
    model_validator,
)

from fracspawner.messages.common import CardState, EndReason, LeaseState, LineView, Message
from fracspawner.messages.devices import Device
from fracspawner.settings import CourseTerms, dump
from fracspawner.settings.courses import Day
from fracspawner.settings.values import Credits, Id, Login, Section, Text

MAX_NAMES = 50_000
RoleName = Literal["student", "assistant", "instructor"]


def _check_year(time: datetime) -> datetime:
    if not 2000 <= time.year <= 2999:
        raise ValueError("expected a time in the years 2000 to 2999")
    return time


def _check_why(text: str) -> str:
    if not text:
        raise ValueError("expected a few words that say why")
    return text


def _read_expiry(value: object, read: Callable[[object], object]) -> object:
    try:
        return read(value)
    except ValidationError:
        raise ValueError(
            "expected a date such as 2027-09-15, or a time with its offset such as "
            "2027-09-15T18:00+02:00, in the years 2000 to 2999"
        ) from None


Instant = Annotated[AwareDatetime, AfterValidator(_check_year)]
Expiry = Annotated[Day | Instant, WrapValidator(_read_expiry)]
Why = Annotated[Text, AfterValidator(_check_why), Field(json_schema_extra={"minLength": 1})]


class Attachments(Message):
    """The stretches in which an on-demand server has had its slice, taken together."""

    count: int
    seconds: int
    charged: float
    """So far, less refunds."""
    state: LeaseState | None
    """Of the one that has not ended, if there is one."""


class LeaseView(Message):
    id: str
    state: LeaseState
    user: str
    server_name: str
    on_demand: bool = False
    """It is the free lease that an on-demand server runs under. It holds no slice."""
    home: str | None = None
    """For a stretch in which an on-demand server has its slice: the id of that free lease."""
    attachments: Attachments | None = None
    """For an on-demand server's free lease."""
    absent: bool = False
    """It is in the line, and its user is away."""
    moved_up: bool = False
    """It is in the line, or its attachment is, and staff have put it at the front."""
    course: str | None
    team: str | None = None
    """The team whose allowance pays."""
    profile: str
    pool: str | None = None
    """While it waits, any of its profile's pools may yet serve it."""
    card: str | None
    other_cards: list[str] = Field(default_factory=list)
    """For a profile with several cards, the rest. `vram_mib` is that of each."""
    device: Device | None = None
    """None with no slice."""
    vram_mib: int
    compute_percent: float
    priority: bool
    price: float
    """Credits an hour."""
    charged: float
    """So far, less refunds."""
    seat_charged: float | None
    """What its lab seat has cost, less refunds and without the course's warm-up. Of the leases of
    one seat, the last that ran has it, and the others have 0."""
    seat_from_course: float | None = None
    """The part of that which the course paid, and no quota or grant."""
    created: datetime
    ready: datetime | None
    stopped: datetime | None
    """When the charge ended."""
    paid_until: datetime | None
    end_reason: EndReason | None
    end_message: str | None
    vram_peak_mib: int | None
    refusals: int
    """Out-of-memory errors."""


class Balance(Message):
    remaining: float | None
    """Of the quota and grants or, for someone with no quota, of the budget. None for no limit."""
    spent: float
    """In the whole course so far."""
    available: float | None
    """The least of what the quota, the budget and the fund have left."""
    fund: str | None = None
    """The course's fund, if that has less left than its budget."""
    role: RoleName
    next_reset: datetime | None
    opens: datetime | None = None
    """While the quota allows nothing: when it next allows something."""


class UserView(Message):
    name: str
    balances: dict[str, Balance]
    """By course."""
    leases: list[LeaseView]
    """Newest first."""
    line: LineView | None


class Page(Section):
    limit: int = Field(200, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


class LeasePage(Page):
    attachments: bool = True
    """With false, an on-demand server is listed once, and not for each use of its slice too."""


class LeaseFilter(LeasePage):
    live: bool = False
    """Only those that have not ended."""
    user: Login | None = None


class OfferQuery(Section):
    replacing: Id | None = None
    """Answer as if this lease of the user's had ended."""


class StatementLine(Message):
    at: datetime | None
    kind: str
    """allowance, lapse, charge, running, seat, grant, refund or correction."""
    amount: float
    """What it added to the balance."""
    balance: float
    text: str
    lease: str | None
    by: str | None
    why: str | None


class Statement(Message):
    user: str
    course: str
    balance: float
    """What the lines sum to: what remains or, with no quota, minus what was spent."""
    lines: list[StatementLine]


class CourseView(Message):
    id: str
    name: str
    role: RoleName | None
    """The caller's."""
    students: int
    spent: float
    booked: float
    """Kept for labs."""
    remaining: float | None
    """Of the budget or the fund, whichever is less."""
    fund: str | None = None
    """The course's fund, if that has less left than its budget."""
    exposure: float | None
    """The most that its students' quotas let them spend in all."""
    missing_groups: list[str] = Field(default_factory=list)
    """The hub groups in its settings that the hub does not have."""
    settings: CourseTerms
    version: str
    """Of its settings, for `If-Match`."""
    archived: datetime | None = None
    """When it was archived."""
    automatic: bool
    """It is the course that the hub began with, and still takes everyone with no limit."""

    @field_serializer("settings", mode="wrap")
    def _overrides_alone(self, terms: CourseTerms, write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """The defaults of `autostop` are not the course's: it has the hub's values for those."""
        return {**write(terms), "autostop": terms.autostop and dump(terms.autostop)}


class NewCourse(CourseTerms):
    id: Id
    instructors: list[Login] = Field(default_factory=list, max_length=1000)
    close_automatic: bool = False
    """Stop the automatic course from taking everyone."""
    _quota_as_written: object = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_shorthand(cls, given: Any, read: Callable[[Any], NewCourse]) -> NewCourse:
        course = read(given)
        if isinstance(given, dict):
            course._quota_as_written = given.get("quota")
        return course

    @property
    def quota_as_written(self) -> object:
        """Unlike `quota`, it still has a weekly quota's first day."""
        return self._quota_as_written


class CourseChanges(RootModel[dict[str, Any]]):
    """Keys of a course's settings. `null` puts one back to its default."""


class ExposureQuery(Section):
    until: Day | None = None
    """By default, the end of the last row."""


class Exposure(Message):
    until: date | None
    allowance: float | None
    """For each student. None where there is no quota."""
    students: int
    exposure: float | None


class MemberView(Message):
    name: str
    role: RoleName
    sections: list[str]
    dropped: bool
    remaining: float | None
    spent: float
    deleted: bool = False
    """Their hub account was deleted."""
    hub_role: RoleName | None = None
    """The role that the hub's groups give them. They cannot be given a lower one, or be dropped."""
    hub_sections: list[str] = Field(default_factory=list)
    """Those of `sections` that come from the hub's groups."""
    through_hub: bool = False
    """They have no other enrolment, and leave the course when they leave its groups."""
    version: str = ""


class Membership(Section):
    role: RoleName = "student"
    """If it is left out, someone who is in the course keeps theirs."""
    sections: list[Text] | None = Field(None, max_length=100)
    """By default, as they were."""


class NewGrant(Section):
    amount_micro: Credits = Field(gt=0)
    """For each student, or for the team to share."""
    user: Login | None = None
    everyone: bool = False
    """All students, in place of `user`."""
    section: Text | None = None
    """Each student of this section, in place of `user`."""
    team: Text | None = None
    """The name of a team, whose shared allowance it goes to, in place of `user`."""
    expires: Expiry | None = None
    """A last day in the course's time zone, or a time. By default, the end of the last quota row;
    a later one lets the student work beyond it."""
    why: Why
    key: Id | None = None
    """A request that repeats a key grants nothing more."""


class NewWithdrawal(Section):
    grant: int = Field(ge=1, lt=2**63)
    """The id of the grant's entry."""
    everyone: bool = False
    """Also the same grant of every other student who was given it at that moment."""
    why: Why


class NewRefund(Section):
    lease: Id | None = None
    """One lease, with any attachments. Without it, all that ran from `start` to `end`."""
    start: Instant | None = None
    end: Instant | None = None
    why: Why


class EntryView(Message):
    id: int
    at: datetime
    user: str | None
    team: str | None = None
    """The team that paid, or that a grant went to."""
    kind: str
    amount: float
    """What was spent, so negative for a refund. For a grant, what was given, so negative for
    what was withdrawn."""
    payer: str | None
    lease: str | None
    corrects: int | None
    """The entry that this one undoes, in whole or in part."""
    expires: datetime | None
    by: str | None
    why: str | None


class Entries(Message):
    total: float
    entries: list[EntryView]


class GrantView(Message):
    id: int
    """Of its entry."""
    at: datetime
    user: str | None
    team: str | None = None
    """In place of `user`, for a grant to a team."""
    amount: float
    left: float
    expires: datetime | None
    """None only for a team's, in a course with no quota."""
    by: str | None
    why: str | None


class StaffStop(Section):
    why: Text = ""
    """The student is shown it."""
    notice: bool = False
    """Warn the student first, for the notice period."""
    expect: Literal["in_line", "server"] | None = None
    """What the caller means to stop. If the lease is something else by now, it is refused."""


class FundView(Message):
    id: str
    amount: float
    spent: float
    booked: float
    """Kept for labs."""
    remaining: float
    courses: list[str]
    version: str
    """Of its amount, for `If-Match`."""


class AlertView(Message):
    id: int
    kind: str
    """interference, overrun, outside, card_error, card_lost, no_cards, lab_shortfall,
    hub_unreachable, stop_overdue, server_silent, server_unmanaged, no_parking, budget_low,
    fund_low, course_requested, everyone_open or receiver_failing."""
    message: str
    card: str | None
    course: str | None
    leases: list[str]
    raised: datetime
    cleared: datetime | None


class AlertFilter(Page):
    standing: bool = False
    """Only those that have not cleared."""


class PoolView(Message):
    id: str
    device: Device
    """What a start there would get."""
    places: int | None
    """None for a pool of cards, which `GET cards` lists."""
    taken: int
    """Its slices or places that are in use, or kept for someone."""
    waiting: int
    """How many in the line it could serve."""


class CardView(Message):
    id: str
    pool: str
    state: CardState
    model: str | None
    uuid: str | None
    node: str | None
    simulated: bool
    vram_mib: int
    """By its agent's reading, or as planned until there is one."""
    leasable_mib: int
    """Less the reserve, and what processes outside any slice hold."""
    leased_mib: int
    leased_percent: float
    slices: int
    on_demand_servers: int = 0
    """Those that have it as their home. One that is attached now counts among `slices` too."""
    used_mib: int | None
    busy_percent: float | None
    interference_percent: float | None
    has_meter: bool = True
    """Whether interference can be measured on such a card."""
    in_service: bool
    cordoned: bool
    version: str
    """For `If-Match`. It changes with `cordoned`, and when a drain begins or ends."""
    error: str | None
    waiting_for: str | None
    alerts: list[AlertView]


class Document(BaseModel):
    """Any JSON object."""

    model_config = ConfigDict(extra="allow")
