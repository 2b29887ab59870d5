"""The audit, as the REST API shows it."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from fracspawner.messages.common import Message
from fracspawner.messages.public import Page
from fracspawner.settings.values import Login, Text


class ChangeFilter(Page):
    user: Login | None = None
    """Only changes by or about this person."""
    action: Text | None = None
    """Only this action or, for a word such as `lab`, all that begin with it."""
    before: int | None = Field(None, ge=1, lt=2**63)
    """Only changes older than the one with this id. New changes do not shift such a page."""


class ChangeView(Message):
    id: int
    at: datetime
    source: Literal["staff", "settings", "launch", "hub"]
    by: str | None
    """Who made it: a login, or `service/NAME`. None for the settings and the hub."""
    action: str
    """Such as `course.edited`."""
    course: str | None
    user: str | None
    """Whom it was about."""
    subject: str | None
    """What it was about, such as a lab, a card or a fund."""
    before: dict[str, Any] | None
    """The values that changed, as they were. None for a new thing."""
    after: dict[str, Any] | None
