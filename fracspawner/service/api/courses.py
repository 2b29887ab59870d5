"""Routes about a course: its settings and its servers."""

from __future__ import annotations

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.term import CourseFilter
from fracspawner.rules.causes import Cause
from fracspawner.rules.quota import day_end
from fracspawner.service.admission import waiting
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import automatic, catalog, members, permissions, typed_logins
from fracspawner.service.courses.permissions import Access
from fracspawner.service.leases import deadlines, lifecycle
from fracspawner.service.reporting import views
from fracspawner.service.runtime import audit
from fracspawner.settings import CourseRules, CourseTerms, dump
from fracspawner.store.tables import LIVE, QUEUED, Course, Lease, Role
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

_NOT_TERMS = ("id", "instructors", "close_automatic")
_ADMINS_KEYS = {
    field.alias or name
    for name, field in CourseTerms.model_fields.items()
    if name not in CourseRules.model_fields
}


@route("GET", "courses", Access.STAFF)
async def list_courses(call: Call, query: CourseFilter) -> list[public.CourseView]:
    """The courses that the caller is staff of; for an admin, all."""

    def work(tx: Tx) -> list[public.CourseView]:
        ids = permissions.staffed_courses(tx, call.caller)
        wanted = Course.archived_at.is_not(None) if query.archived else Course.archived_at.is_(None)
        courses = tx.all(Course, Course.id.in_(ids), wanted, order=Course.id)
        return [views.course_view(tx, course, call.caller.name) for course in courses]

    found = await call.runner.read_slow(work)
    for view in found:
        view.missing_groups = call.service.follower.missing_groups(view.settings)
    return found


@route("POST", "courses", Access.ADMIN, status=201)
async def create_course(call: Call, body: public.NewCourse) -> public.CourseView:
    """Create a course."""

    def work(tx: Tx) -> public.CourseView:
        terms = {k: v for k, v in dump(body).items() if k not in _NOT_TERMS}
        terms["quota"] = body.quota_as_written
        if body.close_automatic and (everyone := automatic.open_course(tx)):
            catalog.edit(tx, everyone, {"everyone": False})
        course = catalog.create(tx, body.id, terms)
        for login in typed_logins.read(tx, body.instructors):
            members.enrol(tx, course, login, Role.INSTRUCTOR, "staff")
        return views.course_view(tx, course, call.caller.name)

    view = await call.runner.write(work)
    call.service.courses_changed.set()
    view.missing_groups = await call.service.follower.missing_groups_now(view.settings)
    return view


@route("GET", "courses/{course_id}", Access.STAFF)
async def read_course(call: Call, course_id: str) -> public.CourseView:
    """A course's settings and totals."""
    name = call.caller.name
    view = await call.runner.read(
        lambda tx: views.course_view(tx, tx.need(Course, course_id), name)
    )
    view.missing_groups = call.service.follower.missing_groups(view.settings)
    return view


@route("PATCH", "courses/{course_id}", Access.INSTRUCTOR)
async def edit_course(call: Call, course_id: str, body: public.CourseChanges) -> public.CourseView:
    """Change the settings given. Budget, fund, department, credits, everyone and hub_wide_labs are
    for admins, as is offering a restricted profile."""

    def work(tx: Tx) -> public.CourseView:
        course = tx.need(Course, course_id)
        call.check_version(catalog.version(course), "This course")
        before = course.terms
        catalog.edit(tx, course, body.root)
        if not call.caller.admin:
            _check_instructor_may(tx, before, course.terms)
        return views.course_view(tx, course, call.caller.name)

    view = await call.runner.write(work)
    call.service.courses_changed.set()
    view.missing_groups = await call.service.follower.missing_groups_now(view.settings)
    return view


def _check_instructor_may(tx: Tx, before: CourseTerms, after: CourseTerms) -> None:
    old, new = before.model_dump(), after.model_dump()
    if changed := sorted(key for key in _ADMINS_KEYS if old[key] != new[key]):
        raise Refused(Reason.FORBIDDEN, f"Only an admin may change {', '.join(changed)}.", 403)
    for key in set(after.profiles or ()) - set(before.profiles or ()):
        if tx.settings.profiles[key].restricted:
            raise Refused(
                Reason.FORBIDDEN, f"Only an admin may give a course the profile {key}.", 403
            )


@route("GET", "courses/{course_id}/exposure", Access.STAFF)
async def read_exposure(call: Call, course_id: str, query: public.ExposureQuery) -> public.Exposure:
    """The most that the students' quotas let them spend by a date."""

    def work(tx: Tx) -> public.Exposure:
        course = tx.need(Course, course_id)
        students, rows = len(members.students(tx, course)), course.terms.quota
        until = query.until or (rows[-1].until if rows else None)
        each = None
        if rows and until:
            each = course.schedule.allowance(day_end(until, course.terms.time_zone) - 1)
        return public.Exposure(
            until=until,
            allowance=views.credits(each),
            students=students,
            exposure=None if each is None else each * students / MICRO,
        )

    return await call.runner.read(work)


@route("GET", "courses/{course_id}/leases", Access.STAFF)
async def list_leases(
    call: Call, course_id: str, query: public.LeaseFilter
) -> list[public.LeaseView]:
    """A course's leases, newest first."""

    def work(tx: Tx) -> list[public.LeaseView]:
        rows = select(Lease).where(Lease.course_id == course_id).order_by(Lease.number.desc())
        rows = rows.options(joinedload(Lease.server))
        if query.live:
            rows = rows.where(Lease.state.in_(LIVE))
        if not query.attachments:
            rows = rows.where(Lease.home_id.is_(None))
        if query.user:
            rows = rows.where(Lease.user == query.user)
        page = tx.db.scalars(rows.limit(query.limit).offset(query.offset)).all()
        return [views.lease_view(tx, lease, call.service.activity) for lease in page]

    return await call.runner.read_slow(work)


@route("POST", "courses/{course_id}/leases/{lease_id}/stop", Access.STAFF, when_archived=True)
async def stop_lease(call: Call, course_id: str, lease_id: str, body: public.StaffStop) -> None:
    """Stop a server that runs through this course."""

    def work(tx: Tx) -> None:
        lease = catalog.lease_in(tx, course_id, lease_id)
        lease = tx.need(Lease, lease.home_id) if lease.home_id else lease
        detail = f"{call.caller.name} said: {body.why}" if body.why else None
        over = lease.state in (LeaseState.STOPPING, LeaseState.ENDED)
        if body.expect and over:
            raise Refused(Reason.STALE, "It has ended already, so nothing was done.", 409)
        if body.expect == "in_line" and lease.state not in QUEUED:
            message = f"{lease.user}'s turn has come and their server has started. It runs on."
            raise Refused(Reason.STALE, message, 409)
        if over:
            return
        asked = {"notice": body.notice, "why": body.why}
        audit.record(tx, "server.stopped", course=course_id, person=lease.user, after=asked)
        if body.notice and lease.server and lease.state == LeaseState.RUNNING:
            deadlines.give_notice(tx, lease.server, Cause.STAFF, detail)
        else:
            lifecycle.stop(tx, lease, Cause.STAFF, detail)

    await call.runner.write(work)
    call.service.wake.set()


@route("POST", "courses/{course_id}/leases/{lease_id}/move-up", Access.STAFF)
async def move_up(call: Call, course_id: str, lease_id: str) -> None:
    """Put someone who waits through this course at the front of the line. It costs them nothing."""
    await call.runner.write(
        lambda tx: waiting.move_up(tx, catalog.lease_in(tx, course_id, lease_id))
    )
