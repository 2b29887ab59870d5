"""Launches from a learning platform, and the links between its courses and ours."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from fracspawner.messages.common import Message
from fracspawner.messages.public import RoleName
from fracspawner.settings.values import Id, Login, Section, Text


class MembersService(Message):
    """What a 1.3 launch tells of the platform's Names and Role Provisioning service."""

    url: Annotated[str, Field(max_length=2000)]
    client_id: Text
    resource_link: Text | None = None
    login_claim: Text
    """The claim that the authenticator takes logins from."""


class Launch(Message):
    """A login from a course of the platform, which the hub's authenticator has verified."""

    user: Login
    platform: Text
    deployment: Text = ""
    context: Text
    title: Text = ""
    label: Text = ""
    """The course's short name, such as DL101."""
    role: RoleName | None
    """None for someone who is neither a student nor staff, such as an observer."""
    sections: list[Text] | None = None
    """None if the platform does not say."""
    members: MembersService | None = None


class PlatformCourseView(Message):
    id: int
    title: str
    platform: str
    """The issuer with LTI 1.3, and the consumer key with 1.1."""
    context: str
    """The platform's own id for it."""
    lti_version: Literal["1.1", "1.3"]
    first_launch: datetime
    course: str | None
    """The course that its launches enrol people in."""
    archived: bool
    """That course is archived, so its launches enrol nobody."""
    awaits_budget: bool
    """An instructor's launch asked for the course, and no admin has given it a budget yet."""
    cannot_synchronise: str | None
    """Why its class list cannot be fetched from the platform. None if it can."""
    version: str


class CourseLink(Section):
    course: Id
