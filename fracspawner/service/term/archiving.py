"""Archives a course, which ends all that it has under way or booked, and reopens one."""

from __future__ import annotations

from fracspawner.messages.common import LeaseState, moment
from fracspawner.messages.term import Closing
from fracspawner.rules.causes import Cause
from fracspawner.service.courses import automatic, catalog
from fracspawner.service.labs import schedule
from fracspawner.service.labs.roll import UNCLOSED
from fracspawner.service.leases import deadlines, lifecycle
from fracspawner.service.runtime import alerts, audit
from fracspawner.service.term import deleting
from fracspawner.store.tables import QUEUED, Alert, Course, Lab, Lease
from fracspawner.store.transaction import Actor, Source, Tx
from fracspawner.units import MICRO

_WHY = "Its course was archived."


def _servers(tx: Tx, course: Course) -> list[Lease]:
    """A free server with no slice takes nothing from the course, so it is left to run."""
    at_work = Lease.state.in_((LeaseState.STARTING, LeaseState.RUNNING))
    own = Lease.seat_id.is_(None) & Lease.home_id.is_(None)
    takes_something = Lease.pool.is_not(None) | (Lease.rate > 0)
    return tx.all(Lease, at_work, Lease.course_id == course.id, own, takes_something)


def _in_line(tx: Tx, course: Course) -> list[Lease]:
    queued = Lease.state.in_(QUEUED) & Lease.seat_id.is_(None)
    return tx.all(Lease, queued, Lease.course_id == course.id)


def _labs(tx: Tx, course: Course) -> list[Lab]:
    to_come = UNCLOSED & Lab.cancelled_at.is_(None) & (Lab.closes_at > tx.now)
    return tx.all(Lab, to_come, Lab.course_id == course.id, order=Lab.id)


def closing(tx: Tx, course: Course) -> Closing:
    labs, refusal = _labs(tx, course), deleting.course_refusal(tx, course)
    coming = sum(tx.now < lab.start_at for lab in labs)
    return Closing(
        archived=moment(course.archived_at),
        servers=len(_servers(tx, course)),
        places_in_line=len(_in_line(tx, course)),
        labs_to_cancel=coming,
        labs_to_end=len(labs) - coming,
        booked=course.booked / MICRO,
        why_not_deletable=refusal.message if refusal else None,
    )


def archive(tx: Tx, course: Course) -> Closing:
    """Gives what it ended. Archiving again changes nothing."""
    ended = closing(tx, course)
    if course.archived_at is not None:
        return ended
    labs = _labs(tx, course)
    if coming := [lab for lab in labs if tx.now < lab.start_at]:
        schedule.cancel_all(tx, coming)
    for lab in labs:
        if lab not in coming:
            schedule.end(tx, lab, cancel_later_windows=True)
    for lease in _in_line(tx, course):
        lifecycle.stop(tx, lease, Cause.NO_LONGER_ALLOWED, _WHY)
    for lease in _servers(tx, course):
        if lease.server and lease.state == LeaseState.RUNNING:
            deadlines.give_notice(tx, lease.server, Cause.STAFF, _WHY)
        else:
            lifecycle.stop(tx, lease, Cause.STAFF, _WHY)
    for alert in tx.all(Alert, alerts.STANDING, Alert.course_id == course.id):
        alerts.clear(tx, alert.kind, alert.subject)
    course.archived_at = tx.now
    audit.record(tx, "course.archived", course=course.id)
    automatic.warn(tx)
    return ended.model_copy(update={"archived": moment(tx.now)})


def reopen(tx: Tx, course: Course) -> None:
    """Servers that are still within their notice go on. Cancelled labs stay cancelled."""
    if course.archived_at is None:
        return
    course.archived_at = None
    audit.record(tx, "course.reopened", course=course.id)
    for server in filter(None, (lease.server for lease in _servers(tx, course))):
        if (notice := server.deadline(Cause.STAFF)) and notice.detail == _WHY:
            server.drop_deadlines(Cause.STAFF)
    # What changed in the settings meanwhile was held back.
    catalog.seed(tx.acting_as(Actor(Source.SETTINGS)))
