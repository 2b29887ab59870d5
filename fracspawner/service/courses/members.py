"""Who is in which course."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from sqlalchemy import ColumnElement, bindparam, select

from fracspawner.service.courses import enrolments, hub_groups
from fracspawner.service.courses.enrolments import FROM_HUB as FROM_HUB
from fracspawner.service.courses.enrolments import NOT_ENROLLED, Enrolment
from fracspawner.service.runtime.versions import version_of
from fracspawner.store.tables import Course, Member, PersonRow, Role
from fracspawner.store.transaction import Actor, Source, Tx

_LISTED = (
    select(Course, Member).join(Member).where(Member.user == bindparam("user"), ~Member.dropped)
)
_SELF_ENROLLING = select(Course).where(Course.self_enrolling.is_(True))


def courses_of(
    tx: Tx, user: str, groups: Collection[str] | None = None, *, archived_too: bool = False
) -> list[tuple[Course, Role]]:
    """The user's courses. `groups` are their hub groups now; with None, the last known are used."""
    found: dict[Course, Role | None] = {}
    for course, member in tx.db.execute(_LISTED, {"user": user}):
        as_known = groups is None and course.self_enrolling
        found[course] = Role(member.role) if as_known else Enrolment.of(member).own_role
    for course in tx.run(_SELF_ENROLLING):
        through_hub = hub_groups.role_from(course.terms, groups or ())
        found[course] = enrolments.highest(found.get(course), through_hub)
    shown = sorted((c for c in found if archived_too or c.archived_at is None), key=lambda c: c.id)
    return [(course, role) for course in shown if (role := found[course])]


def role_in(tx: Tx, course_id: str, user: str) -> Role | None:
    member = tx.member(course_id, user)
    return None if member is None or member.dropped else Role(member.role)


def is_student_of(course: Course) -> ColumnElement[bool]:
    return (Member.course_id == course.id) & (Member.role == Role.STUDENT) & ~Member.dropped


def students(tx: Tx, course: Course, section: str | None = None) -> list[str]:
    rows = tx.db.execute(select(Member.user, Member.sections).where(is_student_of(course)))
    return sorted(user for user, sections in rows if section is None or section in sections)


def version(member: Member) -> str:
    return version_of(member.role, member.sections, member.dropped)


def enrol(
    tx: Tx,
    course: Course,
    user: str,
    role: Role,
    source: str,
    sections: Collection[str] | None = None,
) -> Member:
    """Give the user an enrolment of their own, or change it. With None, their sections stay."""
    change(tx, course, source, enrolled={user: (role, sections)})
    member = tx.member(course.id, user)
    assert member is not None
    return member


def drop(tx: Tx, course: Course, user: str, only_from: str | None = None) -> None:
    """End the user's own enrolment. Their history stays, and a running server goes on under a
    student's quota. What they have through the hub stays too."""
    member = tx.member(course.id, user)
    if member is None and only_from == "settings":
        member = _renamed_from(tx, course, user)
    if member is not None and only_from in (None, member.source):
        change(tx, course, member.source, dropped=[member.user])


def _renamed_from(tx: Tx, course: Course, login: str) -> Member | None:
    """The member whom the settings listed by this login, unless they list them by their new one."""
    given = tx.settings.courses.get(course.id)
    names = (*given.students, *given.assistants, *given.instructors) if given else ()
    renamed = select(Member, PersonRow.former_logins).join(PersonRow)
    renamed = renamed.where(Member.course_id == course.id, PersonRow.former_logins.is_not(None))
    for member, former_logins in tx.db.execute(renamed):
        if login in (former_logins or ()) and member.user not in map(tx.settings.login, names):
            return member
    return None


def change(
    tx: Tx,
    course: Course,
    source: str,
    *,
    enrolled: Mapping[str, tuple[Role, Collection[str] | None]] = {},
    moved: Mapping[str, Collection[str]] = {},
    dropped: Collection[str] = (),
) -> None:
    """Enrol, move and drop any number of people in a few statements. `enrolled` has roles and
    sections. Those in `moved` get other sections, and stay enrolled in the way that they were."""
    users = {*enrolled, *moved, *dropped}
    known = dict.fromkeys(users, NOT_ENROLLED) | enrolments.read(tx, course.id, users)
    wanted = {user: known[user].without_own_role() for user in dropped}
    wanted |= {user: known[user].with_sections(sections) for user, sections in moved.items()}
    for user, (role, sections) in enrolled.items():
        wanted[user] = known[user].with_role(role, source).with_sections(sections)
    enrolments.save(tx, course, wanted)


def note_arrival(tx: Tx, course: Course, user: str) -> None:
    """Give a member's row to a user who is in the course through a group or `everyone`."""
    if role_in(tx, course.id, user) is None:
        enrol(tx.acting_as(Actor(Source.HUB)), course, user, Role.STUDENT, FROM_HUB)


def follow_hub(tx: Tx, groups: hub_groups.Groups, everyone: Collection[str] | None) -> None:
    """Give rows to those who are in a course through the hub, and drop those who no longer are."""
    hub_groups.apply(tx, hub_groups.changes(tx, groups, everyone))
