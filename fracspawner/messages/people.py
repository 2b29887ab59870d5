"""The admins' routes about people, and the adding of several members at once."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import Field

from fracspawner.messages.common import Message
from fracspawner.messages.public import MemberView, Page, RoleName
from fracspawner.settings.values import Login, Section, Text


class NewMembers(Section):
    logins: str = Field(max_length=50_000)
    """With spaces, commas or semicolons between them. Put one that has these in double quotes."""
    role: RoleName = "student"
    sections: list[Text] = Field(default_factory=list, max_length=100)


class AddedMembers(Message):
    added: list[MemberView]
    unchanged: list[MemberView]
    """Those who were in the course already. They keep their role and sections."""


class PeopleFilter(Page):
    search: Text = ""
    """A part of a login, present or former."""


class PersonCourse(Message):
    course: str
    name: str
    role: RoleName | None
    """None if they have left it."""
    sections: list[str]
    spent: float


class PersonView(Message):
    name: str
    state: Literal["active", "no_account", "deleted", "erased"]
    """`no_account` is for someone who was enrolled and has not yet logged in."""
    former_logins: list[str]
    courses: list[PersonCourse]


class MergeTarget(Section):
    into: Login
    """The login that stays."""


class MergePreview(Message):
    source: PersonView
    target: PersonView
    courses: list[PersonCourse]
    """As the login that stays will have them."""
    warnings: list[str]
    version: str


class ErasurePreview(Message):
    person: PersonView
    becomes: str
    """The name under which their spending stays in the totals."""
    mentions: int
    """Notes, alerts and other texts from which their logins are removed."""
    warnings: list[str]
    version: str


class PersonExport(Message):
    login: str
    exported: datetime
    about: str
    tables: dict[str, list[dict[str, object]]]
    """The rows that are about them, or that record what they did as staff."""
    mentions: list[dict[str, object]]
    """Other texts that have one of their logins."""
