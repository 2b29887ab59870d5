"""Alerts as webhooks get them, and their receivers in the REST API."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from fracspawner.messages.common import Message
from fracspawner.messages.public import AlertFilter
from fracspawner.settings.values import Id, Section, Text


class AlertQuery(AlertFilter):
    course: Id | None = None
    """Only those about this course."""
    card: Text | None = None
    """Only those about this card."""


class AlertNews(Message):
    id: int | None
    """With `event`, what tells a repeat. None for an alert about the database itself."""
    event: Literal["raised", "cleared"]
    kind: str
    message: str
    course: str | None = None
    card: str | None = None
    raised: datetime
    cleared: datetime | None = None


class AlertMessage(Message):
    """What a plain webhook is posted."""

    test: bool = False
    """An admin asked for it."""
    url: str | None = None
    """Of the Alerts page, if the hub knows its own public address."""
    alerts: list[AlertNews]


class ReceiverView(Message):
    id: str
    name: str
    """A webhook's name, an admin's address or the login of a member of staff. Never a URL."""
    kind: Literal["json", "slack", "mail"]
    address: str | None
    """None for a webhook, and for staff to whom the settings give no address."""
    courses: list[str] | None
    """Those whose alerts it gets. None for an admins' receiver, which gets every alert."""
    last_sent: datetime | None
    last_tried: datetime | None
    problem: str | None
    """Why the last try failed."""
    testing: bool
    """A test is on its way."""
    waiting: int
    """Alerts that are still to be sent."""
    next_try: datetime | None
    given_up: int
    """Alerts that could not be sent. They are counted for at least 30 days."""


class ReceiverTest(Section):
    receiver: Text | None = None
    """A receiver's id. By default, all of the admins' receivers."""
