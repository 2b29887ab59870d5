"""Routes about a course's students and staff."""

from __future__ import annotations

from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.reasons import Reason
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import members
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import outlook
from fracspawner.store.tables import Course, Member, Role
from fracspawner.store.transaction import Tx


@route("GET", "courses/{course_id}/members", Access.STAFF)
async def list_members(call: Call, course_id: str, query: public.Page) -> list[public.MemberView]:
    """Students and staff, past ones too, with what each has spent and has left."""

    def work(tx: Tx) -> list[public.MemberView]:
        course = tx.need(Course, course_id)
        rows = select(Member).where(Member.course_id == course_id).order_by(Member.user)
        page = tx.db.scalars(rows.limit(query.limit).offset(query.offset)).all()
        return outlook.member_views(tx, course, page)

    return await call.runner.read_slow(work)


@route("PUT", "courses/{course_id}/members/{name}", Access.INSTRUCTOR)
async def put_member(
    call: Call, course_id: str, name: str, body: public.Membership
) -> public.MemberView:
    """Add someone to a course, or change their role or sections."""

    def work(tx: Tx) -> public.MemberView:
        course, login = tx.need(Course, course_id), tx.settings.login(name.strip())
        if not login or "/" in login:
            raise Refused(Reason.BAD_REQUEST, "A login cannot be empty or have a slash.")
        _check_not_self(call, login, body.role)
        member = members.enrol(tx, course, login, Role(body.role), "staff", body.sections)
        return outlook.member_views(tx, course, [member])[0]

    return await call.runner.write(work)


@route("DELETE", "courses/{course_id}/members/{name}", Access.INSTRUCTOR)
async def drop_member(call: Call, course_id: str, name: str) -> None:
    """Drop someone. Their history stays."""

    def work(tx: Tx) -> None:
        course = tx.need(Course, course_id)
        member = tx.member(course_id, tx.settings.login(name))
        if member is None:
            raise Refused(Reason.NOT_ENROLLED, f"{name} is not in this course.", 404)
        if member.source == members.FROM_HUB and not member.dropped:
            message = f"{name} is in this course through the hub. Take them out of its group there."
            raise Refused(Reason.FROM_HUB, message, 409)
        _check_not_self(call, member.user, None)
        members.drop(tx, course, member.user)

    await call.runner.write(work)


def _check_not_self(call: Call, login: str, role: str | None) -> None:
    if login == call.caller.name and role != Role.INSTRUCTOR and not call.caller.admin:
        raise Refused(
            Reason.OWN_ROLE, "Ask another instructor or an admin to change your role.", 409
        )
