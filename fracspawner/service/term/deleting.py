"""Deletes a course or a fund, but only one that no history refers to."""

from __future__ import annotations

from sqlalchemy import delete, select

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.service.billing import ledger
from fracspawner.service.courses import automatic, platform_courses
from fracspawner.service.runtime import audit
from fracspawner.store.tables import Alert, Course, Entry, Fund, Lab, Lease, Member, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO


def course_refusal(tx: Tx, course: Course) -> Refused | None:
    """Why the course cannot be deleted."""
    instead = "" if course.archived_at else " Archive it instead."
    for table, use in ((Lease, "servers or places in the line"), (Entry, "entries in its ledger")):
        if tx.db.scalar(select(table.id).where(table.course_id == course.id).limit(1)):
            message = f"{course.name} has had {use}, so it is kept for their history.{instead}"
            return Refused(Reason.IN_USE, message, 409)
    if course.id in tx.settings.courses:
        message = (
            f"{course.name} comes from the hub's settings, which would make it again. "
            "Take it out of `courses` there, and restart the hub first."
        )
        return Refused(Reason.IN_SETTINGS, message, 409)
    return None


def delete_course(tx: Tx, course: Course) -> None:
    """Its members and booked labs go with it. Its lines in the audit stay."""
    if refusal := course_refusal(tx, course):
        raise refusal
    for row in platform_courses.linked_to(tx, course.id):
        platform_courses.link(tx, row, None)
    fund, before = course.fund, {"name": course.name}
    audit.record(tx, "course.deleted", course=course.id, before=before)
    labs = select(Lab.id).where(Lab.course_id == course.id)
    tx.db.execute(delete(Seat).where(Seat.lab_id.in_(labs)))
    # The database itself deletes the rows of the tables whose key cascades.
    for table in (Lab, Member, Alert):
        tx.db.execute(delete(table).where(table.course_id == course.id))
    tx.db.delete(course)
    tx.db.flush()
    if fund is not None:
        ledger.forecast_fund(tx, fund)
    automatic.warn(tx)


def delete_fund(tx: Tx, fund: Fund) -> None:
    """A fund counts only what its present courses have spent, so with none it has no history."""
    if courses := tx.all(Course, Course.fund_id == fund.id, order=Course.id):
        names = ", ".join(course.name for course in courses)
        advice = "It is kept for their history." if fund.spent else "Take them out of it first."
        raise Refused(Reason.IN_USE, f"The fund {fund.id} has courses: {names}. {advice}", 409)
    if fund.id in tx.settings.funds:
        message = (
            f"The fund {fund.id} comes from the hub's settings, which would make it again. "
            "Take it out of `funds` there, and restart the hub first."
        )
        raise Refused(Reason.IN_SETTINGS, message, 409)
    before = {"amount": fund.amount / MICRO}
    audit.record(tx, "fund.deleted", subject=f"fund {fund.id}", before=before)
    tx.db.delete(fund)
