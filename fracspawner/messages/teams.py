"""The REST API's teams."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, Base64Bytes, Field, model_validator

from fracspawner.messages.common import Message
from fracspawner.messages.console import ListColumn, SkippedRow
from fracspawner.settings.values import Credits, Login, Section, Text

MAX_NAME_CHARS = 100
MAX_TEAMS = 2000


def _check_name(text: str) -> str:
    if not 0 < len(name := " ".join(text.split())) <= MAX_NAME_CHARS:
        raise ValueError(f"expected a name of 1 to {MAX_NAME_CHARS} characters")
    return name


class TeamTerms(Section):
    name: Annotated[Text, AfterValidator(_check_name)]
    allowance_micro: Credits
    """The most that its members may spend together, beyond their own quotas."""
    members: list[Login] = Field(default_factory=list, max_length=1000)
    """Students of the course who are in no other of its teams."""


class TeamMember(Message):
    name: str
    spent: float
    """Of the team's credits, less refunds, and with what running servers have cost so far."""
    price: float
    """The credits an hour that their running servers now draw from the team."""
    former: bool
    """They have left the team, and are listed for what they spent."""


class TeamView(Message):
    id: int
    course: str
    name: str
    allowance: float
    spent: float
    remaining: float
    """Of the allowance and the grants in force."""
    granted: float
    """The part of `remaining` that comes from grants."""
    until: datetime | None
    """When the allowance lapses, which is when the course's quota ends."""
    members: list[TeamMember]
    version: str
    """Of its name, allowance and members, for `If-Match`."""


class TeamList(Section):
    """A table with a column of logins and a column of teams, as `file` or as `text`."""

    file: Base64Bytes | None = None
    """A file as it was saved, in base64."""
    text: str | None = None
    allowance_micro: Credits
    """For each team that is new. Those that exist keep theirs."""
    team_column: int | Text | None = None
    """A heading, or a number from 1. By default, the one whose heading says team or group."""
    login_column: int | Text | None = None
    drop_domain: bool = False
    """Read `student1@example.edu` as `student1`."""
    sheet: Text | None = None
    expect: Text | None = None
    """A preview's `digest`. If the changes are no longer those, none is made."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.text is None):
            raise ValueError("give either a file or text")
        return self


class TeamMove(Message):
    login: str
    team: str
    team_before: str | None


class TeamListChanges(Message):
    question: str | None = None
    """A column is unclear. Send the list again with `login_column` or `team_column`."""
    columns: list[ListColumn]
    login_column: int | None = None
    team_column: int | None = None
    new_teams: list[str] = Field(default_factory=list)
    moves: list[TeamMove] = Field(default_factory=list)
    """Students who join a team. Those who are not on the list stay where they are."""
    unchanged: int = 0
    skipped: list[SkippedRow] = Field(default_factory=list)
    notices: list[str] = Field(default_factory=list)
    digest: str | None = None


class GrantLimit(Message):
    limit: float | None
    """The most that the caller may grant in the course, in all. None for no limit."""
    granted: float
    """By the caller so far, less what was withdrawn."""
