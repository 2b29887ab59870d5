"""Routes about a course's students and staff."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.people import AddedMembers, NewMembers
from fracspawner.messages.reasons import Reason
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import enrolments, members, renaming, typed_logins
from fracspawner.service.courses.enrolments import NOT_ENROLLED, Enrolment
from fracspawner.service.courses.permissions import Access
from fracspawner.service.courses.spelling import name_key
from fracspawner.service.reporting import outlook
from fracspawner.store.tables import Course, Member, PersonRow, Role
from fracspawner.store.transaction import Tx

_MOST_TYPED = 200


def _views(tx: Tx, course: Course, rows: Sequence[Member]) -> list[public.MemberView]:
    ids = [row.person_id for row in rows]
    deleted = set(tx.run(select(PersonRow.id).where(PersonRow.id.in_(ids), renaming.DELETED)))
    views = outlook.member_views(tx, course, rows)
    for view, row in zip(views, rows, strict=True):
        enrolment = Enrolment.of(row)
        view.deleted, view.version = row.person_id in deleted, members.version(row)
        view.hub_role = enrolment.hub_role.value if enrolment.hub_role else None
        view.hub_sections = sorted(enrolment.hub_sections)
        view.through_hub = bool(enrolment.hub_role and not enrolment.own_role)
    return views


@route("GET", "courses/{course_id}/members", Access.STAFF)
async def list_members(call: Call, course_id: str, query: public.Page) -> list[public.MemberView]:
    """Students and staff, past ones too, with what each has spent and has left."""

    def work(tx: Tx) -> list[public.MemberView]:
        course = tx.need(Course, course_id)
        rows = select(Member).where(Member.course_id == course_id).order_by(Member.user)
        page = tx.db.scalars(rows.limit(query.limit).offset(query.offset)).all()
        return _views(tx, course, page)

    return await call.runner.read_slow(work)


@route("POST", "courses/{course_id}/members", Access.INSTRUCTOR)
async def add_members(call: Call, course_id: str, body: NewMembers) -> AddedMembers:
    """Add people by their logins, as typed. Anyone who is in the course is left as they are."""

    def work(tx: Tx) -> AddedMembers:
        course = tx.need(Course, course_id)
        known = enrolments.read(tx, course_id, logins)
        new = [login for login in logins if not known.get(login, NOT_ENROLLED).role]
        wanted = (Role(body.role), _spelt_as_known(tx, course_id, body.sections))
        members.change(tx, course, "staff", enrolled=dict.fromkeys(new, wanted))
        rows = tx.all(Member, Member.course_id == course_id, Member.user.in_(logins))
        views = _views(tx, course, sorted(rows, key=lambda row: logins.index(row.user)))
        return AddedMembers(
            added=[view for view in views if view.name in new],
            unchanged=[view for view in views if view.name not in new],
        )

    logins = await call.runner.read(typed_logins.read, [body.logins])
    if not 0 < len(logins) <= _MOST_TYPED:
        message = f"logins: give from 1 to {_MOST_TYPED}. A class list takes more."
        raise Refused(Reason.BAD_REQUEST, message)
    await call.service.follower.try_to_confirm(logins)
    return await call.runner.write(work)


@route("PUT", "courses/{course_id}/members/{name}", Access.INSTRUCTOR)
async def put_member(
    call: Call, course_id: str, name: str, body: public.Membership
) -> public.MemberView:
    """Add someone to a course, or change their role or sections."""

    def work(tx: Tx) -> public.MemberView:
        course, member = tx.need(Course, course_id), tx.member(course_id, login)
        call.check_version(members.version(member) if member else None, f"The enrolment of {login}")
        before = Enrolment.of(member) if member else NOT_ENROLLED
        role = Role(body.role) if "role" in body.model_fields_set else before.role or Role.STUDENT
        _check_not_self(call, login, role)
        sections = body.sections and _spelt_as_known(tx, course_id, body.sections, but=login)
        after = _edited(before, login, role, sections)
        enrolments.save(tx, course, {login: after})
        rows = tx.all(Member, Member.course_id == course_id, Member.user == login)
        return _views(tx, course, rows)[0]

    login = await call.runner.read(typed_logins.read_one, name)
    await call.service.follower.try_to_confirm([login])
    return await call.runner.write(work)


def _edited(before: Enrolment, login: str, role: Role, sections: list[str] | None) -> Enrolment:
    """Only a role that the hub does not give them makes an enrolment of their own."""
    if enrolments.highest(role, before.hub_role) != role:
        raise _from_hub(f"{login} is {before.hub_role} through the hub.")
    if sections is not None and (kept := sorted(before.hub_sections - set(sections))):
        raise _from_hub(f"{login} is in the section {kept[0]} through the hub.")
    after = before.with_sections(sections)
    if role == before.role:
        return after
    return after.without_own_role() if role == before.hub_role else after.with_role(role, "staff")


def _spelt_as_known(tx: Tx, course_id: str, sections: list[str], but: str = "") -> list[str]:
    """So that `monday` does not become a second section beside others' `Monday`."""
    rows = select(Member.sections).where(Member.course_id == course_id, ~Member.dropped)
    lists = tx.db.execute(rows.add_columns(Member.user))
    known = {section for theirs, user in lists if user != but for section in theirs}
    by_key = {name_key(section): section for section in sorted(known)}
    return [
        each if each in known else by_key.get(name_key(each), each) for each in sections if each
    ]


@route("DELETE", "courses/{course_id}/members/{name}", Access.INSTRUCTOR)
async def drop_member(call: Call, course_id: str, name: str) -> None:
    """Drop someone. Their history stays, and so does any role that the hub's groups give them."""

    def work(tx: Tx) -> None:
        course = tx.need(Course, course_id)
        member = tx.member(course_id, name) or tx.member(course_id, tx.settings.login(name))
        if member is None:
            raise Refused(Reason.NOT_ENROLLED, f"{name} is not in this course.", 404)
        call.check_version(members.version(member), f"The enrolment of {member.user}")
        if member.source == members.FROM_HUB and not member.dropped:
            raise _from_hub(f"{name} is in this course through the hub.")
        _check_not_self(call, member.user, None)
        members.drop(tx, course, member.user)

    await call.runner.write(work)


def _from_hub(fact: str) -> Refused:
    return Refused(Reason.FROM_HUB, f"{fact} Take them out of its group there.", 409)


def _check_not_self(call: Call, login: str, role: str | None) -> None:
    if login == call.caller.name and role != Role.INSTRUCTOR and not call.caller.admin:
        raise Refused(
            Reason.OWN_ROLE, "Ask another instructor or an admin to change your role.", 409
        )
