"""The REST API's class lists and reports."""

from __future__ import annotations

from datetime import datetime
from typing import Literal, Self

from pydantic import Base64Bytes, Field, model_validator

from fracspawner.messages.common import Message
from fracspawner.messages.public import RoleName
from fracspawner.settings.courses import Day
from fracspawner.settings.values import Id, Section, Text, Zone

MAX_DAYS = 3700


class ClassList(Section):
    """One of `file`, `text`, `group` and `platform`, and how to read it."""

    file: Base64Bytes | None = None
    """A file as it was saved, in base64."""
    text: str | None = None
    """Pasted names, or a pasted table."""
    group: Text | None = None
    """A hub group, as it is now."""
    platform: bool = False
    """The members of the learning platform's courses that are linked to this one."""
    add_only: bool = False
    """The list is a part of the class, and removes nobody."""
    login_column: int | Text | None = None
    """A heading, or a number from 1."""
    section_column: int | Text | None = None
    ignore_sections: bool = False
    drop_domain: bool = False
    """Read `student1@example.edu` as `student1`."""
    every_cell: bool = False
    """Take every word for a login."""
    heading_line: int | None = Field(None, ge=0, le=10**6)
    """Where the headings are; 0 for none."""
    sheet: Text | None = None
    expect: Text | None = None
    """A preview's `digest`. If the changes are no longer those, none is made."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = sum(source is not None for source in (self.file, self.text, self.group))
        if given + self.platform != 1:
            raise ValueError("give one of file, text and group, or else platform")
        return self


class ListColumn(Message):
    number: int
    heading: str
    samples: list[str]
    """Only for a column that could hold logins."""


class ListedStudent(Message):
    login: str
    name: str | None = None
    """As the list has it. It is not stored."""
    sections: list[str]
    sections_before: list[str] | None = None


class SkippedRow(Message):
    line: int | None
    who: str
    reason: str
    message: str


class ListChanges(Message):
    format: str
    question: str | None = None
    """The login column is unclear. Send the list again with one of `candidates`."""
    candidates: list[ListColumn] = Field(default_factory=list)
    columns: list[ListColumn]
    sheets: list[str]
    login_column: int | None = None
    section_column: int | None = None
    added: list[ListedStudent] = Field(default_factory=list)
    removed: list[ListedStudent] = Field(default_factory=list)
    moved: list[ListedStudent] = Field(default_factory=list)
    """To other sections."""
    unchanged: int = 0
    skipped: list[SkippedRow] = Field(default_factory=list)
    notices: list[str]
    warnings: list[str] = Field(default_factory=list)
    digest: str | None = None


class Days(Section):
    """The days that a report covers."""

    start: Day | None = None
    """The first day. By default, there is none."""
    end: Day | None = None
    """The last day. By default, today."""
    time_zone: Zone | None = None
    """Where days end. By default that of the courses if they share one, and otherwise UTC."""

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.start and self.end and self.end < self.start:
            raise ValueError("the last day is before the first")
        return self


Grouping = Literal["user", "course", "department", "pool", "profile", "hour", "day", "month"]


class UsageQuery(Days):
    by: Grouping = "course"
    course: Id | None = None
    """By default, all that the caller is staff of."""
    format: Literal["json", "csv"] = "json"


class Usage(Message):
    name: str
    """Empty for what belongs to no user, such as warm-up, or to no department."""
    credits: float
    """Less refunds, and with what running servers have cost so far."""
    slice_hours: float
    vram_leased_gib_hours: float
    vram_used_gib_hours: float
    """As far as servers reported it."""
    vram_used_percent: float | None
    """Of what was leased, over the time that servers reported."""
    card_hours: float
    """The time that cards had slices on them, split evenly among the slices of each moment."""
    card_hours_saved: float
    """Against a card for each slice."""


class Forecast(Message):
    name: str
    remaining: float
    daily: float
    """Credits a day, over the last week."""
    runs_out: datetime
    """Now, for someone who has."""


class Outlook(Message):
    until: datetime | None
    """The next reset, or else the end of the quota."""
    opens: datetime | None = None
    """While the quota gives nothing: when it next does."""
    students: list[Forecast]
    """Those who run out before then at their present pace, soonest first."""
    daily: float
    """The whole course's credits a day, over the last week."""
    budget_runs_out: datetime | None
    """At that pace, if within a year."""
    fund: str | None = None
    """The course's fund, if that runs out before its budget does."""


class ProfileView(Message):
    id: str
    name: str
    has_slice: bool
    restricted: bool
    included: bool
    ranges: dict[str, dict[str, str | float]]
    """Those of vram, compute, cpu and ram that can be chosen, with `min`, `max` and `default`."""


class Standing(Message):
    id: str
    name: str
    role: RoleName | None
    """None for an admin who is not in it."""


class Me(Message):
    name: str
    admin: bool
    courses: list[Standing]
    """Those that the caller is in; for an admin, all."""
    archived_courses: list[Standing] = Field(default_factory=list)
    """The archived ones, which `courses` leaves out."""
    simulated: bool
    """The cards are simulated."""
    profiles: list[ProfileView]
    autostop: dict[str, str]
    """The hub's, which a course may override."""
