"""What a launch from the learning platform does. The same launch again changes nothing."""

from __future__ import annotations

import re
import unicodedata
from itertools import count

from sqlalchemy import func

from fracspawner.messages.lti import Launch
from fracspawner.service.courses import (
    catalog,
    course_requests,
    enrolments,
    platform_courses,
    renaming,
)
from fracspawner.service.courses.enrolments import NOT_ENROLLED
from fracspawner.store.tables import Course, PlatformCourse, Role
from fracspawner.store.transaction import Actor, Source, Tx

FROM_PLATFORM = "platform"
_LONGEST_ID = 40


def take(tx: Tx, launch: Launch) -> None:
    row = _note_course(tx, launch)
    if launch.role is None:
        return
    # First, so that nothing of a deleted person with this login is read, or put to their name.
    renaming.make_way(tx, [launch.user])
    tx = tx.acting_as(Actor(Source.LAUNCH, launch.user))
    if row.may_ask and launch.role == "instructor" and tx.settings.lti.course_requests:
        _ask_for_course(tx, row, launch)
    course = tx.course(row.course_id)
    if course is not None and course.archived_at is None:
        _enrol(tx, course, launch.user, Role(launch.role), launch.sections)


def _note_course(tx: Tx, launch: Launch) -> PlatformCourse:
    key = {"platform": launch.platform, "deployment": launch.deployment, "context": launch.context}
    title = launch.title or launch.label
    row = tx.first(PlatformCourse, *(getattr(PlatformCourse, k) == v for k, v in key.items()))
    row = row or tx.add(PlatformCourse(**key, title=launch.context, first_launch_at=tx.now))
    row.title = title or row.title
    if members := launch.members:
        row.members_url, row.client_id = members.url, members.client_id
        row.login_claim = members.login_claim
        # The link that an instructor last used, since a student's may be for a few students.
        if row.resource_link is None or launch.role == "instructor":
            row.resource_link = members.resource_link or row.resource_link
    return row


def _ask_for_course(tx: Tx, row: PlatformCourse, launch: Launch) -> None:
    course_id = _free_id(tx, row, launch.label or launch.title)
    course = catalog.create(tx, course_id, {"name": row.title, "budget": 0})
    platform_courses.link(tx, row, course)
    course_requests.open_request(tx, course)


def _free_id(tx: Tx, row: PlatformCourse, label: str) -> str:
    """Such as lti7-dl101. A teacher can give their course any label, so that alone could be the id
    of a course that is added to the settings later, or of one that was deleted."""
    letters = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode().lower()
    stem = "-".join([f"lti{row.id}", *re.findall("[a-z0-9]+", letters)])[:_LONGEST_ID].rstrip("-")
    ids = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(each for each in ids if not tx.first(Course, func.lower(Course.id) == each))


def _enrol(tx: Tx, course: Course, user: str, role: Role, sections: list[str] | None) -> None:
    known = enrolments.read(tx, course.id, [user]).get(user, NOT_ENROLLED)
    # Staff whom an instructor or the settings appointed keep that role. Moodle, for one, has no
    # way to say that someone is an assistant.
    is_appointed = known.own_role not in (None, Role.STUDENT) and known.source != FROM_PLATFORM
    wanted = known if is_appointed else known.with_role(role, FROM_PLATFORM)
    enrolments.save(tx, course, {user: wanted.with_sections(sections)})
