"""Remembers which department each course was in, so that a move leaves past reports as they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import exists, select

from fracspawner.store.tables import Course, Lease
from fracspawner.store.tables.reports import PastDepartment
from fracspawner.store.transaction import Tx


class Stretch(NamedTuple):
    """A time in which a course was in one department."""

    course_id: str
    department: str
    start: int
    end: int


def note_change(tx: Tx, course: Course, department: str) -> None:
    """Call it before the course is given its new terms."""
    old = course.terms.department
    if old != department and tx.db.scalar(select(exists().where(Lease.course_id == course.id))):
        tx.db.add(PastDepartment(course_id=course.id, department=old, left_at=tx.now))


def of_moved(tx: Tx, courses: Iterable[Course], start: int, end: int) -> dict[str, list[Stretch]]:
    """For each course that has moved since `start`, by its id: stretches that fill the time."""
    past = defaultdict(list)
    for row in tx.all(PastDepartment, PastDepartment.left_at > start, order=PastDepartment.id):
        past[row.course_id].append((row.department, min(row.left_at, end)))
    found: dict[str, list[Stretch]] = {}
    for course in courses:
        if course.id in past:
            since, found[course.id] = start, []
            for department, until in [*past[course.id], (course.terms.department, end)]:
                if since < until:
                    found[course.id].append(Stretch(course.id, department, since, until))
                    since = until
    return found
