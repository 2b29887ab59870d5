"""Links the learning platform's courses to ours."""

from __future__ import annotations

from collections.abc import Iterable

from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.lti import platform
from fracspawner.messages.common import moment
from fracspawner.messages.lti import PlatformCourseView
from fracspawner.messages.reasons import Reason
from fracspawner.service.courses import course_requests
from fracspawner.service.runtime import audit
from fracspawner.service.runtime.versions import version_of
from fracspawner.store.tables import Course, PlatformCourse
from fracspawner.store.transaction import Tx


def find(tx: Tx, platform_course_id: str) -> PlatformCourse:
    is_number = platform_course_id.isdecimal() and len(platform_course_id) < 10
    row = tx.db.get(PlatformCourse, int(platform_course_id)) if is_number else None
    if row is None:
        message = "No launch has come from such a course of the platform."
        raise Refused(Reason.NO_SUCH_PLATFORM_COURSE, message, 404)
    return row


def linked_to(tx: Tx, course_id: str) -> list[PlatformCourse]:
    return tx.all(PlatformCourse, PlatformCourse.course_id == course_id, order=PlatformCourse.id)


def link(tx: Tx, row: PlatformCourse, course: Course | None) -> None:
    """With None, unlink it. Those who were enrolled stay, and no launch asks for a course again."""
    old, new = row.course_id, None if course is None else course.id
    row.course_id, row.may_ask = new, False
    if old == new:
        return
    subject = f"platform course {row.id}"
    described = {"title": row.title, "platform": row.platform, "context": row.context}
    if old is not None:
        audit.record(tx, "platform.unlinked", course=old, subject=subject, before=described)
        course_requests.close_request(tx, old)
    if new is not None:
        audit.record(tx, "platform.linked", course=new, subject=subject, after=described)


def version(row: PlatformCourse) -> str:
    return version_of(row.course_id)


def why_not_synchronised(tx: Tx, row: PlatformCourse) -> str | None:
    if not row.deployment:
        return "LTI 1.1 does not list a course's members."
    if row.members_url is None:
        return (
            "The platform has not offered to list its members. Once an admin has turned on Names "
            "and Role Provisioning there, launch again."
        )
    return platform.why_not_asked(tx.settings.lti, row.members_url)


def views(tx: Tx, rows: Iterable[PlatformCourse]) -> list[PlatformCourseView]:
    awaiting = course_requests.awaiting_budget(tx)
    archived = set(tx.run(select(Course.id).where(Course.archived_at.is_not(None))))
    return [
        PlatformCourseView(
            id=row.id,
            title=row.title,
            platform=row.platform,
            context=row.context,
            lti_version="1.3" if row.deployment else "1.1",
            first_launch=moment(row.first_launch_at),
            course=row.course_id,
            archived=row.course_id in archived,
            awaits_budget=row.course_id in awaiting,
            cannot_synchronise=why_not_synchronised(tx, row),
            version=version(row),
        )
        for row in rows
    ]
