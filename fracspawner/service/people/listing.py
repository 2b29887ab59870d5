"""What admins see of people, and what a merge would make of two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Text, cast, func, select

from fracspawner.messages.people import MergePreview, PeopleFilter, PersonCourse, PersonView
from fracspawner.service.billing import wallets
from fracspawner.service.courses import enrolments, teams
from fracspawner.service.courses.enrolments import NOT_ENROLLED, Enrolment
from fracspawner.service.people import merging
from fracspawner.service.runtime.versions import version_of
from fracspawner.store.tables import Course, Entry, Member, PersonRow
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO


def search(tx: Tx, query: PeopleFilter) -> list[PersonView]:
    rows = select(PersonRow).order_by(PersonRow.erased_at.is_not(None), PersonRow.login)
    if query.search:
        present, former = (
            column.icontains(query.search, autoescape=True)
            for column in (PersonRow.login, cast(PersonRow.former_logins, Text))
        )
        rows = rows.where(present | former)
    return views(tx, tx.run(rows.limit(query.limit).offset(query.offset)))


def views(tx: Tx, people: Sequence[PersonRow]) -> list[PersonView]:
    ids = [person.id for person in people]
    sums = select(Entry.person_id, Entry.course_id, func.sum(Entry.amount))
    theirs = (Member.person_id == Entry.person_id) & (Member.course_id == Entry.course_id)
    sums = sums.join_from(Member, Entry, theirs).where(Member.person_id.in_(ids))
    sums = sums.where(wallets.OWN_SPENDING).group_by(Entry.person_id, Entry.course_id)
    spent = {(person, course): int(total) for person, course, total in tx.db.execute(sums)}
    courses = defaultdict[int, list[PersonCourse]](list)
    for member in tx.all(Member, Member.person_id.in_(ids), order=Member.course_id):
        credits = spent.get((member.person_id, member.course_id), 0) / MICRO
        view = _course_view(tx.need(Course, member.course_id), Enrolment.of(member), credits)
        courses[member.person_id].append(view)
    return [
        PersonView(
            name=person.login,
            state=_state(person),
            former_logins=[each for each in person.former_logins or () if each != person.login],
            courses=courses[person.id],
        )
        for person in people
    ]


def _course_view(course: Course, enrolment: Enrolment, spent: float) -> PersonCourse:
    role, sections = enrolment.role, enrolment.sections
    return PersonCourse(
        course=course.id, name=course.name, role=role, sections=sections, spent=spent
    )


def _state(person: PersonRow) -> Literal["active", "no_account", "deleted", "erased"]:
    if person.erased_at:
        return "erased"
    if person.deleted_at:
        return "deleted"
    return "active" if person.account else "no_account"


def version(*people: PersonRow) -> str:
    """It changes if a login comes to mean someone else."""
    return version_of([(person.id, person.login) for person in people])


def merge_preview(tx: Tx, source: PersonRow, target: PersonRow) -> MergePreview:
    merging.check(tx, source, target)
    first, second = views(tx, [source, target])
    courses, logins = [], [source.login, target.login]
    for course_id in sorted({each.course for each in first.courses + second.courses}):
        known = enrolments.read(tx, course_id, logins)
        both = merging.combined(*(known.get(login, NOT_ENROLLED) for login in logins))
        spent = sum(x.spent for x in first.courses + second.courses if x.course == course_id)
        courses.append(_course_view(tx.need(Course, course_id), both, round(spent, 6)))
    warnings = []
    if first.state == "active":
        warnings.append(
            f"The hub still has the account {source.login}. Delete it there, or its next login "
            "counts as a new person. Files in its home are not moved."
        )
    if second.state == "no_account":
        warnings.append(f"The hub has no account {target.login} yet.")
    kept = teams.of_user(tx, target.login)
    for course_id, team in sorted(teams.of_user(tx, source.login).items()):
        if (other := kept.get(course_id, team)) is not team:
            warnings.append(f"In {course_id} they leave the team {team.name} for {other.name}.")
    return MergePreview(
        source=first,
        target=second,
        courses=courses,
        warnings=warnings,
        version=version(source, target),
    )
