"""Routes for scheduled labs."""

from __future__ import annotations

from collections.abc import Callable

from fracspawner.errors import Refused
from fracspawner.messages import labs as messages
from fracspawner.messages.common import LabView
from fracspawner.messages.reasons import Reason
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import permissions
from fracspawner.service.courses.permissions import Access
from fracspawner.service.labs import attendance, records, schedule, views
from fracspawner.service.runtime.hub import HubUnavailable
from fracspawner.store.tables import Course, Lab
from fracspawner.store.transaction import Tx

_LABS = "courses/{course_id}/labs"
_LAB = f"{_LABS}/{{lab_id}}"


async def _ask_hub(call: Call, course_id: str, wish: messages.NewLab) -> list[str]:
    """Bring up to date a list that comes from the hub. Gives the users of a hub-wide lab."""
    hub, terms = (
        call.service.hub,
        await call.runner.read(lambda tx: tx.need(Course, course_id).terms),
    )
    try:
        if wish.hub_wide:
            await call.runner.read(schedule.check_hub_wide, course_id, call.caller)
            return await hub.user_names()
        if terms.everyone or terms.hub_groups:
            await call.service.follower.follow_groups()
    except HubUnavailable:
        raise Refused(Reason.HUB_AWAY, "The hub did not list its users. Try again.", 503) from None
    return []


def _with_login_note(call: Call, preview: messages.Preview) -> messages.Preview:
    return preview.model_copy(update={"needs_fresh_login": call.service.starts_need_fresh_login})


async def _change(
    call: Call,
    course_id: str,
    lab_id: str,
    step: Callable[[Tx, Lab], None],
    seat_of: str | None = None,
) -> messages.LabDetail:
    """`If-Match` is compared with the lab's version or, given `seat_of`, with that seat's."""

    def work(tx: Tx) -> messages.LabDetail:
        lab = schedule.lab_to_change(tx, course_id, lab_id, call.caller)
        own = records.own_seats(tx, lab)
        if seat_of is None:
            call.check_version(records.lab_version(lab, own), "This lab")
        else:
            version = records.seat_version(lab, own.get(tx.settings.login(seat_of)))
            call.check_version(version, f"{seat_of}'s time in this lab")
        step(tx, lab)
        return views.detail(tx, lab)

    detail = await call.runner.write(work)
    call.service.labs_changed.set()
    call.service.wake.set()
    return detail


@route("POST", f"{_LABS}/preview", Access.STAFF)
async def preview_lab(call: Call, course_id: str, body: messages.NewLab) -> messages.Preview:
    """What a lab would cost and take, and why it would be refused. Nothing is booked."""
    users = await _ask_hub(call, course_id, body)
    preview = await call.runner.read_slow(schedule.preview, course_id, body, call.caller, users)
    return _with_login_note(call, preview)


@route("POST", _LABS, Access.STAFF, status=201)
async def schedule_lab(call: Call, course_id: str, body: messages.NewLab) -> messages.Scheduled:
    """Schedule a lab, once or weekly, and keep its credits and places. All dates fit, or none."""
    asked = (course_id, body, call.caller, await _ask_hub(call, course_id, body))
    preview = _with_login_note(call, await call.runner.read_slow(schedule.preview, *asked))
    ids = await call.runner.write(schedule.create, *asked)
    call.service.labs_changed.set()
    return messages.Scheduled(**{**dict(preview), "refusal": None}, id=ids[0], ids=ids)


@route("GET", _LABS, Access.STAFF)
async def list_labs(
    call: Call, course_id: str, query: messages.LabFilter
) -> list[messages.LabDetail]:
    """The labs that a course pays for."""
    return await call.runner.read_slow(views.listing, [course_id], query)


@route("GET", "labs", Access.STAFF)
async def list_all_labs(call: Call, query: messages.LabFilter) -> list[messages.LabDetail]:
    """The labs of the courses that the caller is staff of; for an admin, all."""
    return await call.runner.read_slow(
        lambda tx: views.listing(tx, permissions.staffed_courses(tx, call.caller), query)
    )


@route("GET", _LAB, Access.STAFF)
async def read_lab(call: Call, course_id: str, lab_id: str) -> messages.LabDetail:
    """One date of a lab."""
    return await call.runner.read(
        lambda tx: views.detail(tx, schedule.lab_in(tx, course_id, lab_id))
    )


@route("POST", f"{_LAB}/preview", Access.STAFF)
async def preview_changes(
    call: Call, course_id: str, lab_id: str, body: messages.LabChanges
) -> messages.Preview:
    """What would still be charged for a lab after an edit, and why that would be refused."""

    def work(tx: Tx) -> messages.Preview:
        lab = schedule.lab_to_change(tx, course_id, lab_id, call.caller)
        return schedule.preview_edit(tx, lab, body, call.caller)

    return _with_login_note(call, await call.runner.read_slow(work))


@route("PATCH", _LAB, Access.STAFF)
async def edit_lab(
    call: Call, course_id: str, lab_id: str, body: messages.LabChanges
) -> messages.LabDetail:
    """Change a lab. Profile, sizes and `exam` are fixed from its warm-up; start, section and
    `course_pays` from its start."""
    return await _change(
        call, course_id, lab_id, lambda tx, lab: schedule.edit(tx, lab, body, call.caller)
    )


@route("DELETE", _LAB, Access.STAFF)
async def cancel_lab(call: Call, course_id: str, lab_id: str, query: messages.Following) -> None:
    """Cancel a lab that has not started. Only the warm-up so far is charged."""
    await _change(
        call, course_id, lab_id, lambda tx, lab: schedule.cancel(tx, lab, query.following)
    )


@route("POST", f"{_LAB}/extend", Access.STAFF)
async def extend_lab(
    call: Call, course_id: str, lab_id: str, body: messages.Extension
) -> messages.LabDetail:
    """Make a lab longer, if the pool and the budget allow."""
    return await _change(
        call, course_id, lab_id, lambda tx, lab: schedule.extend(tx, lab, body.minutes)
    )


@route("POST", f"{_LAB}/end", Access.STAFF)
async def end_lab(
    call: Call, course_id: str, lab_id: str, body: messages.Ending
) -> messages.LabDetail:
    """Stop a lab's servers now. Its seats are charged up to now."""
    return await _change(
        call,
        course_id,
        lab_id,
        lambda tx, lab: schedule.end(tx, lab, body.keep_windows, body.cancel_later_windows),
    )


@route("GET", f"{_LAB}/seats", Access.STAFF)
async def read_seats(call: Call, course_id: str, lab_id: str) -> messages.LiveLab:
    """How each seat stands, with its VRAM, GPU use, out-of-memory errors and meter."""
    return await call.runner.read_slow(
        lambda tx: views.live(tx, schedule.lab_in(tx, course_id, lab_id), call.service.activity)
    )


@route("POST", f"{_LAB}/retry", Access.STAFF)
async def retry_seats(call: Call, course_id: str, lab_id: str, body: messages.Retry) -> None:
    """Start the servers of seats that failed, or of those named."""
    await call.runner.write(
        lambda tx: schedule.retry(tx, schedule.lab_in(tx, course_id, lab_id), body.users)
    )
    call.service.labs_changed.set()


@route("PUT", f"{_LAB}/windows/{{name}}", Access.STAFF)
async def put_window(
    call: Call, course_id: str, lab_id: str, name: str, body: messages.OwnWindow
) -> messages.LabDetail:
    """Give one student more time, or another time, even after the lab."""
    return await _change(
        call, course_id, lab_id, lambda tx, lab: schedule.set_window(tx, lab, name, body), name
    )


@route("DELETE", f"{_LAB}/windows/{{name}}", Access.STAFF)
async def drop_window(call: Call, course_id: str, lab_id: str, name: str) -> None:
    """Put a student back in the class's window."""
    await _change(
        call, course_id, lab_id, lambda tx, lab: schedule.set_window(tx, lab, name, None), name
    )


@route("GET", "users/{name}/labs", Access.USER)
async def list_own_labs(call: Call, name: str) -> list[LabView]:
    """A user's labs that are on or to come, soonest first. Staff see those of their courses."""

    def work(tx: Tx) -> list[LabView]:
        seen = permissions.courses_seen(tx, call.caller, name)
        attended = attendance.labs_of(
            tx, name, call.caller.groups if call.caller.name == name else None
        )
        return [
            attendance.view(tx, name, t)
            for t in attended
            if seen is None or t.lab.course_id in seen
        ]

    return await call.runner.read(work)
