"""The course that a hub has when its settings name none. It takes everyone and has no limit, so
beside real courses it is a way round their budgets."""

from __future__ import annotations

from fracspawner.service.runtime import alerts
from fracspawner.settings.hub import AUTOMATIC_COURSE, AUTOMATIC_COURSE_ID
from fracspawner.store.tables import Course
from fracspawner.store.transaction import Tx

_ALERT = "everyone_open"


def is_open(course: Course) -> bool:
    """It is the automatic course, and nobody has closed or limited it."""
    if course.id != AUTOMATIC_COURSE_ID or course.seed != AUTOMATIC_COURSE or course.archived_at:
        return False
    terms = course.terms
    limited = terms.quota or terms.fund or terms.budget_micro is not None
    return terms.everyone and not (limited and terms.credits)


def open_course(tx: Tx) -> Course | None:
    course = tx.db.get(Course, AUTOMATIC_COURSE_ID)
    return course if course is not None and is_open(course) else None


def warn(tx: Tx) -> None:
    """Keep an alert standing for as long as it is open beside another course."""
    course = open_course(tx)
    if course and tx.first(Course, Course.id != course.id, Course.archived_at.is_(None)):
        message = (
            f"The automatic course {course.name} takes every user and has no limit, so students "
            "can get round their own course's quota and budget. Close it, under Courses and funds."
        )
        alerts.raise_alert(tx, _ALERT, AUTOMATIC_COURSE_ID, message)
    else:
        alerts.clear(tx, _ALERT, AUTOMATIC_COURSE_ID)
