"""Who is in which course."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from sqlalchemy import ColumnElement, bindparam, select

from fracspawner.service.billing import ledger
from fracspawner.store.tables import Course, Member, Role
from fracspawner.store.transaction import Tx

FROM_HUB = "hub"
_LISTED = (
    select(Course, Member).join(Member).where(Member.user == bindparam("user"), ~Member.dropped)
)
_SELF_ENROLLING = select(Course).where(Course.self_enrolling.is_(True))


def courses_of(
    tx: Tx, user: str, groups: Collection[str] | None = None
) -> list[tuple[Course, Role]]:
    """The user's courses. `groups` are their hub groups now; with None, the last known are used."""
    rows = tx.db.execute(_LISTED, {"user": user})
    found = {
        course.id: (course, Role(member.role))
        for course, member in rows
        if member.source != FROM_HUB or (groups is None and course.self_enrolling)
    }
    for course in tx.run(_SELF_ENROLLING):
        if course.terms.everyone or not set(course.terms.groups).isdisjoint(groups or ()):
            found.setdefault(course.id, (course, Role.STUDENT))
    return [found[course_id] for course_id in sorted(found)]


def role_in(tx: Tx, course_id: str, user: str) -> Role | None:
    member = tx.member(course_id, user)
    return None if member is None or member.dropped else Role(member.role)


def is_student_of(course: Course) -> ColumnElement[bool]:
    return (Member.course_id == course.id) & (Member.role == Role.STUDENT) & ~Member.dropped


def students(tx: Tx, course: Course, section: str | None = None) -> list[str]:
    rows = tx.db.execute(select(Member.user, Member.sections).where(is_student_of(course)))
    return sorted(user for user, sections in rows if section is None or section in sections)


def enrol(
    tx: Tx,
    course: Course,
    user: str,
    role: Role,
    source: str,
    sections: Collection[str] | None = None,
) -> Member:
    member = tx.member(course.id, user)
    was_staff = member is not None and not member.dropped and member.role != Role.STUDENT
    quota_changes = was_staff != (role != Role.STUDENT)
    if quota_changes:
        ledger.settle(tx, course, [user])
    member = member or tx.add(Member(course_id=course.id, user=user, source=source))
    member.role, member.source, member.dropped = role, source, False
    if sections is not None:
        member.sections = sorted(set(sections))
    if quota_changes:
        ledger.forecast(tx, course, [user])
    return member


def drop(tx: Tx, course: Course, user: str, only_from: str | None = None) -> None:
    """Their history stays, and a running server goes on under a student's quota."""
    member = tx.member(course.id, user)
    if member is None or member.dropped or only_from not in (None, member.source):
        return
    if member.role != Role.STUDENT:
        enrol(tx, course, user, Role.STUDENT, member.source)
    member.dropped = True


def note_arrival(tx: Tx, course: Course, user: str) -> None:
    """Give a member's row to a user who is in the course through a group or `everyone`."""
    if role_in(tx, course.id, user) is None:
        enrol(tx, course, user, Role.STUDENT, FROM_HUB)


def wanted_from_hub(tx: Tx) -> tuple[set[str], bool]:
    """The hub groups that courses name, and whether any takes everyone."""
    terms = [course.terms for course in tx.all(Course, Course.self_enrolling.is_(True))]
    return {group for each in terms for group in each.groups}, any(t.everyone for t in terms)


def follow_hub(tx: Tx, groups: Mapping[str, Collection[str]], everyone: list[str] | None) -> None:
    """Give rows to those who are in a course through the hub, and drop those who no longer are."""
    with_rows = select(Member.course_id).where(Member.source == FROM_HUB, ~Member.dropped)
    for course in tx.all(Course, Course.self_enrolling | Course.id.in_(with_rows)):
        terms = course.terms
        if (terms.everyone and everyone is None) or not groups.keys() >= set(terms.groups):
            continue
        wanted = {user for group in terms.groups for user in groups[group]}
        wanted.update(everyone or () if terms.everyone else ())
        rows = tx.db.execute(
            select(Member.user, Member.source).where(Member.course_id == course.id, ~Member.dropped)
        )
        sources = dict(rows.all())
        for user in wanted - sources.keys():
            enrol(tx, course, user, Role.STUDENT, FROM_HUB)
        for user in sources.keys() - wanted:
            if sources[user] == FROM_HUB:
                drop(tx, course, user)
