"""Settings for courses, and for the funds that they share."""

from __future__ import annotations

from datetime import date, timedelta
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from fracspawner.settings.environment import Datasets, Variables
from fracspawner.settings.resources import Autostop
from fracspawner.settings.values import Credits, Id, Login, Section, Text, Zone

MAX_QUOTA_ROWS = 1000


def _refuse_number(value: object) -> object:
    if isinstance(value, int | float) or (isinstance(value, str) and value.isdigit()):
        raise ValueError("expected a date such as 2027-09-15")
    return value


def _check_day(day: date) -> date:
    if not 2000 <= day.year <= 2999:
        raise ValueError("expected a date in the years 2000 to 2999")
    return day


Day = Annotated[date, BeforeValidator(_refuse_number), AfterValidator(_check_day)]


class QuotaRow(Section):
    """What each student may have spent by a date."""

    amount_micro: Credits
    """The limit on what was spent since the last earlier row with `reset`."""
    until: Day
    """The row's last day, in the course's time zone."""
    reset: bool = False
    """When the row ends, unused credits lapse and spending starts again from zero."""


class WeeklyQuota(Section):
    """So much a week, from one date to another: a shorthand for rows."""

    weekly_micro: Credits
    """Each week's amount."""
    first: Day = Field(alias="from")
    """The first day of the first week. In the settings file, the first week's credits can be
    spent before it; in the console and the API, they cannot."""
    last: Day = Field(alias="to")
    """The last day. A short last week has the whole amount."""
    carry_over: bool = False
    """Unused credits stay until the last day, in place of lapsing each week."""

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if not 0 <= (self.last - self.first).days < 7 * MAX_QUOTA_ROWS:
            raise ValueError(f"expected `to` after `from`, by at most {MAX_QUOTA_ROWS} weeks")
        return self

    def rows(self) -> list[dict[str, Any]]:
        weeks = (self.last - self.first).days // 7 + 1
        return [
            {
                "amount": f"{self.weekly_micro * (week if self.carry_over else 1)}e-6",
                "until": min(self.first + timedelta(days=7 * week - 1), self.last),
                "reset": week == weeks or not self.carry_over,
            }
            for week in range(1, weeks + 1)
        ]


class Materials(Section):
    """Starter files, which nbgitpuller keeps up to date in each student's home."""

    repo: Text
    """The git repository's URL."""
    branch: Text | None = None
    """By default, the repository's own."""
    folder: Text | None = None
    """Where it goes in the home. By default, the repository's name."""


class CourseRules(Section):
    """What a course's instructors can change."""

    name: Text | None = None
    """Its title. By default, its key."""
    profiles: list[Id] | None = Field(None, max_length=200)
    """The profiles that it pays for. By default, all that are not `restricted`."""
    quota: list[QuotaRow] = Field(default_factory=list, max_length=MAX_QUOTA_ROWS)
    """Each student's allowance over time. With no rows, only the budget limits."""
    time_zone: Zone = "UTC"
    """Where its days end and its weekly labs keep their hour."""
    run_through_reset: bool = False
    """At a reset, let paid servers go on if the new period can pay for them."""
    assistant_grant_limit_micro: Credits | None = None
    """The most that each assistant may grant in the course, in all. By default, no limit."""
    lab_only: bool = False
    """Students get slices in scheduled labs alone."""
    image: Text | None = None
    """The container image, with Docker or Kubernetes."""
    materials: Materials | None = None
    environment: Variables = Field(default_factory=dict, repr=False)
    """[Variables for its servers](environment.md#variables). The hub's and a profile's win."""
    datasets: Datasets = Field(default_factory=dict)
    """[Folders that its servers can read](environment.md#datasets), by name. Each is `LOCATION` or
    `LOCATION/FOLDER`, from `dataset_locations`."""
    autostop: Autostop | None = None
    """Overrides the hub's `autostop`."""
    groups: list[Text] = Field(default_factory=list, max_length=200)
    """Hub groups whose members are students."""
    section_groups: list[Text] = Field(default_factory=list, max_length=200)
    """Hub groups whose members are students, in a section that has the group's name."""
    assistant_groups: list[Text] = Field(default_factory=list, max_length=200)
    """Hub groups whose members are assistants."""
    instructor_groups: list[Text] = Field(default_factory=list, max_length=200)
    """Hub groups whose members are instructors."""

    @property
    def hub_groups(self) -> set[str]:
        """All the groups that it names."""
        return {*self.groups, *self.section_groups, *self.assistant_groups, *self.instructor_groups}

    @field_validator(
        "quota", mode="before", json_schema_input_type=list[QuotaRow | WeeklyQuota] | WeeklyQuota
    )
    @classmethod
    def _expand_weeks(cls, value: object) -> object:
        items = [value] if isinstance(value, dict) else value
        if not isinstance(items, list) or len(items) > MAX_QUOTA_ROWS:
            return items
        rows: list[object] = []
        for item in items:
            weekly = isinstance(item, dict) and "weekly" in item
            rows += WeeklyQuota.model_validate(item).rows() if weekly else [item]
            if len(rows) > MAX_QUOTA_ROWS:
                break
        return rows

    @field_validator("quota")
    @classmethod
    def _dates_rise(cls, rows: list[QuotaRow]) -> list[QuotaRow]:
        for earlier, later in pairwise(rows):
            if later.until <= earlier.until:
                raise ValueError(f"end dates must rise, but {later.until} follows {earlier.until}")
        return rows


class CourseTerms(CourseRules):
    """A course's rules, and what only an admin can change."""

    department: Text = ""
    """For usage reports."""
    budget_micro: Credits | None = None
    """The most that the course may spend, staff and labs included. By default, no limit."""
    fund: Id | None = None
    """A fund that its spending also counts against."""
    credits: bool = True
    """With `false`, nothing is charged, and neither quota nor budget applies."""
    everyone: bool = False
    """Every user of the hub is a student."""
    hub_wide_labs: bool = False
    """Its instructors may schedule labs for the whole hub."""


class Course(CourseTerms):
    """A class or a research group. A later change here applies only to the keys that changed, so
    it undoes no instructor's edit."""

    instructors: list[Login] = Field(default_factory=list)
    """Staff who can change the course."""
    assistants: list[Login] = Field(default_factory=list)
    """Staff who cannot change its settings."""
    students: list[Login] = Field(default_factory=list)
    """Logins. Students may also come from `groups` or from an uploaded class list."""


class Fund(Section):
    """What several courses may spend together."""

    amount_micro: Credits
    """The limit on their combined spending."""
