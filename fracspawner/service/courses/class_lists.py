"""Compares a class list with a course, and makes the changes. Staff keep their roles."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, replace

from fracspawner import roster
from fracspawner.errors import Refused
from fracspawner.messages.console import ClassList, ListChanges, ListedStudent, SkippedRow
from fracspawner.messages.reasons import Reason
from fracspawner.roster.model import FORMAT_NAMES
from fracspawner.service.courses import enrolments, members
from fracspawner.service.courses.enrolments import NOT_ENROLLED, Enrolment
from fracspawner.settings import Settings
from fracspawner.store.tables import Course, Role
from fracspawner.store.transaction import Tx

_FROM_HUB = "from_hub"


def read(given: ClassList, settings: Settings) -> roster.Roster | roster.Question:
    """A file or pasted text. It can take seconds."""
    options = roster.Options(
        login_column=given.login_column,
        section_column=given.section_column,
        ignore_sections=given.ignore_sections,
        drop_domain=given.drop_domain,
        lowercase=settings.service.lowercase_logins,
        every_cell=given.every_cell,
        heading_line=given.heading_line,
        sheet=given.sheet,
    )
    return roster.read((given.text or "") if given.file is None else given.file, options)


def ask(question: roster.Question) -> ListChanges:
    fields = asdict(question) | {"format": FORMAT_NAMES[question.format]}
    return ListChanges.model_validate({**fields, "question": question.message})


def preview(tx: Tx, course_id: str, listed: roster.Roster, add_only: bool) -> ListChanges:
    known = enrolments.read(tx, course_id)
    staff = {user for user, each in known.items() if each.is_staff}
    current = {user: each.sections for user, each in known.items() if each.role == Role.STUDENT}
    skipped = [SkippedRow(**asdict(row) | {"line": row.line or None}) for row in listed.skipped]
    for login in sorted(staff.intersection(listed.logins)):
        message = "they are on the course's staff, and stay so"
        skipped.append(SkippedRow(line=None, who=login, reason="staff", message=message))
    unlisted = set() if add_only else current.keys() - set(listed.logins)
    for login in sorted(user for user in unlisted if known[user].hub_role):
        message = "they are not on the list, but stay in the course through the hub"
        skipped.append(SkippedRow(line=None, who=login, reason=_FROM_HUB, message=message))
        del current[login]
    students = tuple(
        _with_hub_sections(each, known.get(each.login, NOT_ENROLLED))
        for each in listed.students
        if each.login not in staff
    )
    changes = roster.compare(current, replace(listed, students=students), add_only=add_only)
    decided = (changes.added, changes.removed, changes.section_changed)
    return ListChanges(
        format=FORMAT_NAMES[listed.format],
        columns=[asdict(column) for column in listed.columns],
        sheets=listed.sheets,
        login_column=listed.login_column and listed.login_column.number,
        section_column=listed.section_column and listed.section_column.number,
        added=[
            ListedStudent(login=each.login, name=each.name, sections=each.sections)
            for each in changes.added
        ],
        removed=[ListedStudent(login=login, sections=current[login]) for login in changes.removed],
        moved=[
            ListedStudent(login=each.login, sections=each.after, sections_before=each.before)
            for each in changes.section_changed
        ],
        unchanged=len(changes.unchanged),
        skipped=skipped,
        notices=listed.notices,
        warnings=changes.warnings,
        digest=hashlib.sha256(ascii(decided).encode()).hexdigest()[:32],
    )


def _with_hub_sections(student: roster.Student, known: Enrolment) -> roster.Student:
    """No list takes away a section that a hub group gives."""
    if not known.hub_sections:
        return student
    return replace(student, sections=tuple(sorted(known.hub_sections.union(student.sections))))


def apply(tx: Tx, course_id: str, listed: roster.Roster, given: ClassList) -> ListChanges:
    """Make the changes in bulk, since starts wait meanwhile. No quota changes, so no billing."""
    course = tx.need(Course, course_id)
    changes = preview(tx, course_id, listed, given.add_only)
    if given.expect not in (None, changes.digest):
        message = "The class or the list has changed since the preview, so nothing was done."
        raise Refused(Reason.CLASS_CHANGED, message, 409)
    # From now on they are in through the hub alone, and go when they leave its group.
    left_to_hub = [row.who for row in changes.skipped if row.reason == _FROM_HUB]
    members.change(
        tx,
        course,
        "staff",
        enrolled={each.login: (Role.STUDENT, each.sections) for each in changes.added},
        moved={each.login: each.sections for each in changes.moved},
        dropped=[each.login for each in changes.removed] + left_to_hub,
    )
    return changes
