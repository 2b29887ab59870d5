"""The end of a course's term, in the REST API."""

from __future__ import annotations

from datetime import date, datetime

from pydantic import Field

from fracspawner.messages.common import Message
from fracspawner.settings.values import Id, Section, Text


class CourseFilter(Section):
    archived: bool = False
    """The archived courses, in place of the others."""


class Closing(Message):
    """Whether a course is archived, what archiving it ends, and whether it can be deleted."""

    archived: datetime | None
    servers: int
    """Those with a slice or a price, apart from seats. They are given notice, and then stopped."""
    places_in_line: int
    labs_to_cancel: int
    labs_to_end: int
    """They have started, and end at once."""
    booked: float
    """Credits that were kept for those labs, and are freed."""
    why_not_deletable: str | None


class NewCopy(Section):
    id: Id
    name: Text | None = None
    """Its title. By default, the original's."""
    weeks: int = Field(52, ge=0, le=520)
    """How much later every date is. Weekdays and local times stay."""
    labs: bool = True


class ShiftedDay(Message):
    before: date
    after: date


class CopiedLab(Message):
    title: str
    section: str
    start_before: datetime
    start: datetime
    end: datetime
    left_out: str | None
    """Why it is not copied."""


class Copy(Message):
    """What the new course has."""

    id: str
    name: str
    time_zone: str
    instructors: list[str]
    assistants: list[str]
    """With `instructors`: without those who are staff through a hub group, which is copied."""
    quota: list[ShiftedDay]
    """The last day of each row."""
    labs: list[CopiedLab]
    """Without those that were cancelled."""
    notes: list[str]
    """Settings that are left out, and why."""
