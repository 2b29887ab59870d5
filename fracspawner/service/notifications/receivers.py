"""Who is told of which alerts.

Every URL and mail domain comes from the settings. All that an instructor decides is who their
course's staff are.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select

from fracspawner.settings import Settings
from fracspawner.settings.notifications import MAIL_ADDRESS, Webhook
from fracspawner.store.tables import Member, PersonRow, Role
from fracspawner.store.transaction import Tx

_IS_STAFF = (Member.role != Role.STUDENT) & ~Member.dropped
_STAFF_ID = re.compile(r"staff:([0-9]{1,18})")


@dataclass(frozen=True)
class Receiver:
    """A webhook or a mailbox."""

    id: str
    """Its place in the settings, or a person's id. So what waits for a mistyped URL or address
    goes to the corrected one."""
    name: str
    webhook: Webhook | None = None
    address: str | None = None
    courses: tuple[str, ...] | None = None
    """Those whose alerts it gets. None for an admins' receiver, which gets every alert."""
    login: str | None = None
    """For a member of staff."""

    def may_see(self, course_id: str | None) -> bool:
        return self.courses is None or course_id in self.courses


def _webhooks(hooks: list[Webhook], course_id: str | None) -> list[Receiver]:
    prefix, courses = ("webhook", None) if not course_id else (f"webhook:{course_id}", (course_id,))
    return [
        Receiver(f"{prefix}:{number}", hook.name or f"Webhook {number}", hook, courses=courses)
        for number, hook in enumerate(hooks, 1)
    ]


def of_admins(settings: Settings) -> list[Receiver]:
    email = settings.notifications.email
    addresses = enumerate(dict.fromkeys(email.to if email else ()), 1)
    mailboxes = [Receiver(f"mail:{number}", each, address=each) for number, each in addresses]
    return [*_webhooks(settings.notifications.webhook, None), *mailboxes]


def in_settings(settings: Settings) -> list[Receiver]:
    """The admins' receivers, and the courses' webhooks."""
    courses = settings.notifications.courses.items()
    return [*of_admins(settings), *(r for key, c in courses for r in _webhooks(c.webhook, key))]


def staff_address(settings: Settings, login: str) -> str | None:
    """None unless the settings name the address, or its domain."""
    if (email := settings.notifications.email) is None:
        return None
    named = {settings.login(key): address for key, address in email.staff_addresses.items()}
    if login in named or not email.staff_domains:
        return named.get(login)
    address = login if "@" in login else f"{login}@{email.staff_domains[0]}"
    allowed = address.rpartition("@")[2].lower() in map(str.lower, email.staff_domains)
    return address if allowed and re.fullmatch(MAIL_ADDRESS, address) else None


def _staff(tx: Tx, *where: ColumnElement[bool]) -> list[Receiver]:
    """With `courses` narrowed to those that `where` picks."""
    rows = select(PersonRow.id, PersonRow.login, Member.course_id).select_from(Member)
    rows = rows.join(PersonRow, PersonRow.id == Member.person_id).where(_IS_STAFF, *where)
    courses: dict[tuple[int, str], list[str]] = {}
    for person_id, login, course_id in tx.db.execute(rows.order_by(PersonRow.login)):
        courses.setdefault((person_id, login), []).append(course_id)
    return [
        Receiver(f"staff:{key}", login, None, staff_address(tx.settings, login), tuple(ids), login)
        for (key, login), ids in courses.items()
    ]


def of_course(tx: Tx, course_id: str) -> list[Receiver]:
    """Its webhooks and all its staff, even those who have no address."""
    given = tx.settings.notifications.courses.get(course_id)
    hooks = _webhooks(given.webhook if given else [], course_id)
    return [*hooks, *_staff(tx, Member.course_id == course_id)]


def of_alert(tx: Tx, course_id: str | None) -> list[Receiver]:
    """For an alert about this course, or about none. No mailbox is there twice."""
    found: dict[str, Receiver] = {}
    for each in [*of_admins(tx.settings), *(of_course(tx, course_id) if course_id else ())]:
        if each.webhook or each.address:
            found.setdefault((each.address or "").lower() or each.id, each)
    return list(found.values())


def find(tx: Tx, receiver_id: str) -> Receiver | None:
    """None if it has left the settings, is no longer staff or has no address."""
    if match := _STAFF_ID.fullmatch(receiver_id):
        return next((r for r in _staff(tx, Member.person_id == int(match[1])) if r.address), None)
    return next((each for each in in_settings(tx.settings) if each.id == receiver_id), None)
