"""Routes for the end of a term: archiving, copying and deleting."""

from __future__ import annotations

from fracspawner.messages import term
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import catalog
from fracspawner.service.courses.permissions import Access
from fracspawner.service.runtime.versions import version_of
from fracspawner.service.term import archiving, copying, deleting
from fracspawner.store.tables import Course, Fund
from fracspawner.store.transaction import Tx

_COURSE = "courses/{course_id}"


def _wake_loops(call: Call) -> None:
    for event in (call.service.courses_changed, call.service.labs_changed, call.service.wake):
        event.set()


@route("GET", f"{_COURSE}/archive", Access.STAFF)
async def read_closing(call: Call, course_id: str) -> term.Closing:
    """Whether a course is archived, what archiving would end, and whether it can be deleted."""
    return await call.runner.read(lambda tx: archiving.closing(tx, tx.need(Course, course_id)))


@route("POST", f"{_COURSE}/archive", Access.INSTRUCTOR, when_archived=True)
async def archive_course(call: Call, course_id: str) -> term.Closing:
    """Close a course and keep its history. Its slices stop after their notice, its places in line
    are given up, and its labs are ended or cancelled. The answer counts those."""
    ended = await call.runner.write(lambda tx: archiving.archive(tx, tx.need(Course, course_id)))
    _wake_loops(call)
    return ended


@route("DELETE", f"{_COURSE}/archive", Access.ADMIN, when_archived=True)
async def reopen_course(call: Call, course_id: str) -> None:
    """Reopen an archived course. Its cancelled labs stay cancelled."""
    await call.runner.write(lambda tx: archiving.reopen(tx, tx.need(Course, course_id)))
    _wake_loops(call)


@route("POST", f"{_COURSE}/copy/preview", Access.ADMIN)
async def preview_copy(call: Call, course_id: str, body: term.NewCopy) -> term.Copy:
    """What a copy would have, and on which dates. Nothing is made."""
    return await call.runner.read_slow(
        lambda tx: copying.preview(tx, tx.need(Course, course_id), body)
    )


@route("POST", f"{_COURSE}/copy", Access.ADMIN, status=201, when_archived=True)
async def copy_course(call: Call, course_id: str, body: term.NewCopy) -> term.Copy:
    """Make a course with this one's settings, staff and labs, some weeks later. It has no students,
    no spending and no link to a learning platform."""
    made = await call.runner.write(
        lambda tx: copying.copy(tx, tx.need(Course, course_id), body, call.caller.name)
    )
    _wake_loops(call)
    return made


@route("DELETE", _COURSE, Access.ADMIN, when_archived=True)
async def delete_course(call: Call, course_id: str) -> None:
    """Delete a course that was never used, and that the settings do not name."""

    def work(tx: Tx) -> None:
        course = tx.need(Course, course_id)
        call.check_version(catalog.version(course), "This course")
        deleting.delete_course(tx, course)

    await call.runner.write(work)
    _wake_loops(call)


@route("DELETE", "funds/{fund_id}", Access.ADMIN)
async def delete_fund(call: Call, fund_id: str) -> None:
    """Delete a fund that has no courses, and that the settings do not name."""

    def work(tx: Tx) -> None:
        fund = tx.need(Fund, fund_id)
        call.check_version(version_of(fund.amount), "This fund")
        deleting.delete_fund(tx, fund)

    await call.runner.write(work)
