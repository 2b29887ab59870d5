"""Who is asking, and what they may see and change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.messages.common import METRICS_SCOPE, STAFF_SCOPE
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Person
from fracspawner.service.courses import members
from fracspawner.store.tables import Course, Lease, Member, Role
from fracspawner.store.transaction import Tx


class Access(Enum):
    """Who may call a route. The value is what the API's description says."""

    SPAWNER = "The spawner, by its key."
    AGENT = "The card's agent, by its key."
    USER = "Any user, and their server's token, about themself."
    SERVER = "A lease's server, by its token; or its user."
    STAFF = "Assistants and instructors, about their own courses; and admins."
    INSTRUCTOR = "The course's instructors, and admins."
    ADMIN = "Hub admins."
    MONITOR = f"Hub admins, and tokens with the scope {METRICS_SCOPE}."


@dataclass(frozen=True)
class Caller:
    name: str
    groups: tuple[str, ...] | None = None
    in_person: bool = False
    """False for a server's token, which any notebook that its owner runs can read."""
    admin: bool = False

    @classmethod
    def from_model(cls, model: Mapping[str, Any]) -> Caller:
        scoped, admin = STAFF_SCOPE in model.get("scopes", ()), bool(model.get("admin"))
        if model.get("kind") == "service":
            # A slash is in no user's name, so a service is never taken for a user.
            return cls(f"service/{model['name']}", (), scoped or admin, scoped or admin)
        groups = tuple(model["groups"]) if "groups" in model else None
        return cls(model["name"], groups, scoped, scoped and admin)


def forbidden(who: str) -> Refused:
    return Refused(Reason.FORBIDDEN, f"Only {who} may do this.", 403)


def staffed_courses(tx: Tx, caller: Caller) -> list[str]:
    if caller.admin:
        return list(tx.db.scalars(select(Course.id).order_by(Course.id)))
    staff = (Member.user == caller.name) & (Member.role != Role.STUDENT) & ~Member.dropped
    ids = select(Member.course_id).where(staff).order_by(Member.course_id)
    return list(tx.db.scalars(ids)) if caller.in_person else []


def check(tx: Tx, caller: Caller, access: Access, course_id: str | None) -> None:
    """Refuse a caller who lacks `access` in the course or, with no course, in all courses."""
    if not caller.in_person:
        message = (
            "A service's or a server's token cannot do this. "
            "Use the pages, or a token from the hub's page."
        )
        raise Refused(Reason.FORBIDDEN, message, 403)
    if caller.admin:
        tx.course(course_id)
    elif access == Access.ADMIN:
        raise forbidden("an admin")
    elif course_id is None:
        if not staffed_courses(tx, caller):
            raise forbidden("the staff of a course")
    elif access == Access.INSTRUCTOR:
        if members.role_in(tx, course_id, caller.name) != Role.INSTRUCTOR:
            raise forbidden("the course's instructors")
    elif members.role_in(tx, course_id, caller.name) in (None, Role.STUDENT):
        raise forbidden("the course's staff")


def courses_seen(tx: Tx, caller: Caller, user: str) -> list[str] | None:
    """The courses in which the caller may see a user. None for all."""
    if caller.admin or caller.name == user:
        return None
    theirs = set(tx.db.scalars(select(Member.course_id).where(Member.user == user)))
    theirs.update(course.id for course, _ in members.courses_of(tx, user))
    if shared := [each for each in staffed_courses(tx, caller) if each in theirs]:
        return shared
    raise forbidden("that user, or the staff of their courses,")


def as_person(caller: Caller, user: str, server_name: str = "") -> Person:
    """The user to act for. Refused unless the caller is that user or an admin."""
    if caller.name != user and not caller.admin:
        raise forbidden("that user")
    groups = caller.groups if caller.name == user else None
    return Person(
        user=user, groups=None if groups is None else list(groups), server_name=server_name
    )


def own_lease(tx: Tx, caller: Caller, lease_id: str) -> Lease:
    lease = tx.need(Lease, lease_id)
    if lease.user != caller.name and not caller.admin:
        raise forbidden("its owner")
    return lease
