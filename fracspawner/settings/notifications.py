"""Settings for sending alerts to people.

A webhook's URL and a password are secrets. They are checked by validators of a whole section, whose
messages avoid the word that makes `explain` quote the value.
"""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from fracspawner.settings.values import Id, Login, Section, Text, matching

_DOMAIN = r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"
MAIL_ADDRESS = rf"[A-Za-z0-9_][A-Za-z0-9_+'-]*(\.[A-Za-z0-9_+'-]+)*@{_DOMAIN}"
"""One plain mailbox: no display name, list, quoting or route."""
MailAddress = Annotated[str, matching(MAIL_ADDRESS, "one address, such as gpus@example.org")]
MailDomain = Annotated[str, matching(_DOMAIN, "a domain, such as example.org")]
_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def _is_web_url(url: object) -> bool:
    if not isinstance(url, str) or not re.fullmatch(r"https?://[!-~]+", url):
        return False
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.username is None and parts.port != 0
    except ValueError:
        return False


def _check_secret(given: dict[str, Any], key: str) -> None:
    value = given.get(key)
    if value is not None and not (isinstance(value, str) and re.fullmatch("[ -~]+", value)):
        raise ValueError(f"its {key} must be one line of ASCII text, in quotes if need be")


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


class Webhook(Section):
    """A URL that alerts are posted to. The URL alone may be written in place of this section."""

    url: str = Field(repr=False)
    """It is treated as a secret: no page, log or answer shows it."""
    format: Literal["json", "slack"] | None = None
    """By default `slack` for a URL at hooks.slack.com, and otherwise `json`."""
    name: Text | None = None
    """What the Alerts page calls it."""
    authorization: str | None = Field(None, repr=False)
    """The value of an `Authorization` header, such as `Bearer ...`."""

    @model_validator(mode="before")
    @classmethod
    def _has_usable_secrets(cls, given: Any) -> Any:
        if isinstance(given, dict):
            if "url" in given and not _is_web_url(given["url"]):
                raise ValueError(
                    "its url must be like https://example.org/hook, with no spaces and no user "
                    "name; give a password as authorization"
                )
            _check_secret(given, "authorization")
        return given

    @property
    def is_slack(self) -> bool:
        by_host = urlsplit(self.url).hostname == "hooks.slack.com"
        return self.format == "slack" if self.format else by_host


class Email(Section):
    """The mail server that alerts are sent through, and who gets them."""

    host: str
    """The SMTP server."""
    port: int | None = Field(None, ge=1, le=65535)
    """By default 587, 465 or 25, following `security`."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """With `starttls` and `tls`, the server's certificate is checked."""
    username: Text | None = None
    """For a server that wants a login."""
    password: str | None = Field(None, repr=False)
    """The variable `FRACSPAWNER_SMTP_PASSWORD` wins over it."""
    sender: MailAddress = Field(alias="from")
    """The sender's address."""
    to: list[MailAddress] = Field(default_factory=list)
    """The admins' addresses. They get every alert."""
    staff_domains: list[MailDomain] = Field(default_factory=list)
    """Where courses' staff may be mailed. The first is added to a login that is not an address."""
    staff_addresses: dict[Login, MailAddress] = Field(default_factory=dict)
    """By login, for staff whose address does not follow from `staff_domains`."""

    @model_validator(mode="before")
    @classmethod
    def _has_usable_secrets(cls, given: Any) -> Any:
        if isinstance(given, dict):
            if "host" in given and not re.fullmatch(_DOMAIN, str(given["host"])):
                raise ValueError("its host must be a name alone, such as smtp.example.org")
            _check_secret(given, "password")
        return given

    @field_validator("to", "staff_domains", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return _as_list(value)

    @model_validator(mode="after")
    def _protects_the_password(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password also needs a username")
        if self.username and self.security == "none":
            raise ValueError("a username needs security: starttls or tls, to protect the password")
        return self

    @property
    def smtp_port(self) -> int:
        return self.port or _PORTS[self.security]


class CourseNotifications(Section):
    """Receivers of one course's alerts, beside its staff's own mailboxes."""

    webhook: list[Webhook] = Field(default_factory=list)
    """One, or a list."""

    @model_validator(mode="before")
    @classmethod
    def _expand_urls(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "webhook" not in given:
            return given
        hooks: Any = _as_list(given["webhook"])
        return {**given, "webhook": [x if isinstance(x, dict) else {"url": x} for x in hooks]}

    @field_validator(
        "webhook", mode="before", json_schema_input_type=list[Webhook | str] | Webhook | str
    )
    @classmethod
    def _describe_shorthands(cls, value: object) -> object:
        """For the schema alone. `_expand_urls` reads them, so that no error quotes a URL."""
        return value


class Notifications(CourseNotifications):
    """Where alerts are sent. The webhooks here get every alert."""

    email: Email | None = None
    courses: dict[Id, CourseNotifications] = Field(default_factory=dict)
    """By course, webhooks that get that course's alerts alone."""
    nearly_spent: float = Field(90, gt=0, le=100)
    """The percent of a budget or a fund, spent or booked, that raises an alert."""

    @model_validator(mode="before")
    @classmethod
    def _has_sections(cls, given: Any) -> Any:
        if isinstance(given, str | list):
            raise ValueError("it takes the keys webhook and email")
        if isinstance(given, dict):
            if not isinstance(given.get("email"), dict | None):
                raise ValueError("email takes the keys host, from and to")
            courses = given.get("courses", {})
            sections = courses.values() if isinstance(courses, dict) else [courses]
            if not all(isinstance(each, dict) for each in sections):
                raise ValueError("each of its courses takes the key webhook")
        return given
