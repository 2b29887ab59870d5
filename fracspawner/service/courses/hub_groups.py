"""Keeps courses' members in line with the hub's groups, and with its users for `everyone`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, select

from fracspawner.service.courses import enrolments
from fracspawner.service.courses.enrolments import FROM_HUB, NOT_ENROLLED, Enrolment
from fracspawner.settings import CourseTerms
from fracspawner.store.tables import Course, Member, Role
from fracspawner.store.transaction import Actor, Source, Tx

Groups = Mapping[str, Collection[str]]
"""The members of each group."""
Changes = dict[Course, dict[str, Enrolment]]

_OPEN = Course.archived_at.is_(None)
_THROUGH_HUB = ~Member.dropped & ((Member.source == FROM_HUB) | Member.hub_role.is_not(None))
_FOLLOWING = select(Course).where(
    _OPEN, Course.self_enrolling | Course.id.in_(select(Member.course_id).where(_THROUGH_HUB))
)
_SELF_ENROLLING = select(Course).where(_OPEN, Course.self_enrolling.is_(True))
_OWN_ROWS = select(Member).where(Member.user == bindparam("user"))


def role_from(terms: CourseTerms, groups: Collection[str]) -> Role | None:
    """The role that a hub user with these groups has through them."""
    for role, named in (
        (Role.INSTRUCTOR, terms.instructor_groups),
        (Role.ASSISTANT, terms.assistant_groups),
        (Role.STUDENT, terms.groups + terms.section_groups),
    ):
        if any(group in groups for group in named):
            return role
    return Role.STUDENT if terms.everyone else None


def _following(before: Enrolment, terms: CourseTerms, groups: Collection[str]) -> Enrolment:
    sections = [group for group in terms.section_groups if group in groups]
    return before.with_hub(role_from(terms, groups), sections)


def wanted(tx: Tx) -> tuple[set[str], bool]:
    """The hub groups that courses name, and whether any takes everyone."""
    terms = [course.terms for course in tx.run(_SELF_ENROLLING)]
    return {group for each in terms for group in each.hub_groups}, any(t.everyone for t in terms)


def changes(tx: Tx, groups: Groups, everyone: Collection[str] | None) -> Changes:
    """Courses that need more of the hub than is given are left out."""
    found: Changes = {}
    for course in tx.run(_FOLLOWING):
        terms = course.terms
        if (terms.everyone and everyone is None) or not groups.keys() >= terms.hub_groups:
            continue
        theirs = defaultdict[str, set[str]](set)
        theirs.update((user, set()) for user in (everyone or () if terms.everyone else ()))
        for group in terms.hub_groups:
            for user in groups[group]:
                theirs[user].add(group)
        known = enrolments.read(tx, course.id)
        for user in theirs.keys() | known.keys():
            before = known.get(user, NOT_ENROLLED)
            listed = theirs.get(user)
            after = before.with_hub(None) if listed is None else _following(before, terms, listed)
            if after != before:
                found.setdefault(course, {})[user] = after
    return found


def changes_for(tx: Tx, user: str, groups: Collection[str]) -> Changes:
    """For one user of the hub, who has these groups now."""
    known = {row.course_id: Enrolment.of(row) for row in tx.run(_OWN_ROWS, user=user)}
    found: Changes = {}
    for course in tx.run(_SELF_ENROLLING):
        before = known.get(course.id, NOT_ENROLLED)
        if (after := _following(before, course.terms, groups)) != before:
            found[course] = {user: after}
    return found


def apply(tx: Tx, found: Changes) -> None:
    for course, by_login in found.items():
        enrolments.save(tx.acting_as(Actor(Source.HUB)), course, by_login)
