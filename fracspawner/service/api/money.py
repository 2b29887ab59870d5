"""Routes for the ledger: grants, refunds and funds."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, and_, select, true

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.reasons import Reason
from fracspawner.messages.teams import GrantLimit
from fracspawner.rules.quota import NEVER, day_end
from fracspawner.service.api.routing import Call, route
from fracspawner.service.billing import grants, ledger, wallets
from fracspawner.service.courses import catalog, members, teams
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import outlook, views
from fracspawner.settings import Fund as FundSettings
from fracspawner.settings.values import Id
from fracspawner.store.tables import Course, Entry, EntryKind, Fund, Lease, Member, PersonRow, Role
from fracspawner.store.tables.base import person_ids
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_credits, shown


def _check_has_quota(course: Course) -> None:
    if not wallets.limits_students(course):
        message = "This course has no quota, so grants have no effect: only its budget limits."
        raise Refused(Reason.NO_QUOTA, message, 409)


def grant(
    tx: Tx, course_id: str, wish: public.NewGrant, by: str, *, admin: bool = False
) -> ColumnElement[bool]:
    """An assistant's limit is on the sum of all their grants, so many small ones gain nothing."""
    course = tx.need(Course, course_id)
    if (limit := None if admin else _limit_of(tx, course, by)) is None:
        return _give(tx, course, wish, by)
    before = grants.granted_by(tx, course, by)
    given = _give(tx, course, wish, by)
    if (after := grants.granted_by(tx, course, by)) > max(limit, before):
        amounts = (after - before, limit, max(0, limit - before))
        asked, most, left = (format_credits(amount / MICRO) for amount in amounts)
        message = (
            f"That is {asked} credits in all. An assistant may grant {most} in this course, and "
            f"you have {left} of that left. An instructor can make the grant, or raise the limit."
        )
        raise Refused(Reason.GRANT_LIMIT, message, 403)
    return given


def _limit_of(tx: Tx, course: Course, by: str) -> int | None:
    limit = course.terms.assistant_grant_limit_micro
    assists = limit is not None and members.role_in(tx, course.id, by) == Role.ASSISTANT
    return limit if assists else None


def _give(tx: Tx, course: Course, wish: public.NewGrant, by: str) -> ColumnElement[bool]:
    if wish.team is None:
        _check_has_quota(course)
    if wish.everyone + sum(x is not None for x in (wish.user, wish.section, wish.team)) != 1:
        message = "Name one student as `user`, a `section` or a `team`, or give `everyone: true`."
        raise Refused(Reason.BAD_REQUEST, message)
    terms = (wish.amount_micro, _expiry(tx, course, wish), by, wish.why, wish.key)
    if wish.team is None:
        return grants.grant(tx, course, _students(tx, course, wish), *terms)
    if (team := teams.named(tx, course, wish.team)) is None:
        raise Refused(Reason.NO_SUCH_TEAM, f"This course has no team {shown(wish.team)}.", 404)
    return grants.grant_to_team(tx, course, team, *terms)


def _students(tx: Tx, course: Course, wish: public.NewGrant) -> ColumnElement[bool]:
    if wish.user is not None:
        user = tx.settings.login(wish.user)
        if (course, Role.STUDENT) not in members.courses_of(tx, user):
            raise Refused(Reason.NOT_ENROLLED, f"{wish.user} is not a student of this course.", 404)
        return PersonRow.id == person_ids(tx.db.connection(), [user])[user]
    if wish.section is None:
        return PersonRow.id.in_(select(Member.person_id).where(members.is_student_of(course)))
    if not (logins := members.students(tx, course, wish.section)):
        message = f"No student of this course is in the section {shown(wish.section)}."
        raise Refused(Reason.NO_STUDENTS, message, 404)
    return PersonRow.login.in_(logins)


def _expiry(tx: Tx, course: Course, wish: public.NewGrant) -> int | None:
    expires_at = None
    if isinstance(wish.expires, datetime):
        expires_at = int(wish.expires.timestamp())
    elif wish.expires is not None:
        expires_at = day_end(wish.expires, course.terms.time_zone)
    if (expires_at or course.schedule.end) <= tx.now:
        message = "expires: the grant would have expired already. Choose a later day."
        raise Refused(Reason.BAD_REQUEST, message)
    return expires_at


def withdraw(tx: Tx, course_id: str, wish: public.NewWithdrawal, by: str) -> ColumnElement[bool]:
    is_grant = (Entry.course_id == course_id) & (Entry.kind == EntryKind.GRANT) & (Entry.amount > 0)
    if not (named := tx.first(Entry, is_grant, Entry.id == wish.grant)):
        raise Refused(Reason.NOT_FOUND, f"This course has no grant with the id {wish.grant}.", 404)
    course, given = tx.need(Course, course_id), Entry.id == named.id
    if named.team_id is None:
        _check_has_quota(course)
    if wish.everyone:
        columns = (Entry.written_at, Entry.amount, Entry.expires_at, Entry.by, Entry.why)
        alike = (column == getattr(named, column.key) for column in columns)
        given = and_(Entry.team_id == named.team_id, *alike)
    return grants.withdraw(tx, course, given, by, wish.why)


def refund(tx: Tx, course_id: str, wish: public.NewRefund, by: str) -> ColumnElement[bool]:
    course = tx.need(Course, course_id)
    which: ColumnElement[bool] = true()
    users = None
    if wish.lease is not None:
        lease = catalog.lease_in(tx, course_id, wish.lease)
        which, users = Entry.lease_id == lease.id, [lease.user]
        if lease.on_demand:
            which |= Entry.lease_id.in_(select(Lease.id).where(Lease.home_id == lease.id))
        if lease.seat_id is not None:
            which |= (Entry.seat_id == lease.seat_id) & (Entry.kind == EntryKind.SEAT)
    elif wish.start is None or wish.end is None:
        raise Refused(Reason.BAD_REQUEST, "Name a `lease`, or give an outage's `start` and `end`.")
    start = int(wish.start.timestamp()) if wish.start else 0
    end = int(wish.end.timestamp()) if wish.end else NEVER
    if end <= start:
        raise Refused(Reason.BAD_REQUEST, "end: expected a time after the start.")
    ledger.settle(tx, course, users)
    return grants.give_back(tx, course, which, (start, end), by, wish.why)


def written(tx: Tx, which: ColumnElement[bool]) -> public.Entries:
    return views.entries_view(tx, select(Entry).where(which).order_by(Entry.id))


async def _enter(
    call: Call, step: Callable[..., ColumnElement[bool]], course_id: str, wish: object
) -> public.Entries:
    """The answer is put together after the write, so that no start waits for that."""
    which = await call.runner.write(step, course_id, wish, call.caller.name)
    return await call.runner.read_slow(written, which)


@route("POST", "courses/{course_id}/grants", Access.STAFF, status=201)
async def add_grant(call: Call, course_id: str, body: public.NewGrant) -> public.Entries:
    """Give credits to a student, a section, a team or all. The budget still caps their use."""
    return await _enter(call, partial(grant, admin=call.caller.admin), course_id, body)


@route("GET", "courses/{course_id}/grant-limit", Access.STAFF)
async def read_grant_limit(call: Call, course_id: str) -> GrantLimit:
    """How much the caller may grant in the course, and has granted."""

    def work(tx: Tx) -> GrantLimit:
        course, by = tx.need(Course, course_id), call.caller.name
        limit = None if call.caller.admin else _limit_of(tx, course, by)
        granted = grants.granted_by(tx, course, by)
        return GrantLimit(limit=views.credits(limit), granted=granted / MICRO)

    return await call.runner.read_slow(work)


@route("GET", "courses/{course_id}/grants", Access.STAFF)
async def list_grants(call: Call, course_id: str, query: public.Page) -> list[public.GrantView]:
    """The grants that are neither expired nor withdrawn, with what is left. Newest first."""
    return await call.runner.read_slow(
        lambda tx: outlook.grant_views(tx, tx.need(Course, course_id), query)
    )


@route("POST", "courses/{course_id}/withdrawals", Access.STAFF, status=201)
async def add_withdrawal(call: Call, course_id: str, body: public.NewWithdrawal) -> public.Entries:
    """Take back what is left of a grant. What was spent of it stays spent."""
    return await _enter(call, withdraw, course_id, body)


@route("POST", "courses/{course_id}/refunds", Access.STAFF, status=201)
async def add_refund(call: Call, course_id: str, body: public.NewRefund) -> public.Entries:
    """Refund a lease, or all that ran during an outage. No second is refunded twice."""
    return await _enter(call, refund, course_id, body)


@route("GET", "courses/{course_id}/entries", Access.STAFF)
async def list_entries(call: Call, course_id: str, query: public.Page) -> public.Entries:
    """A course's ledger, newest first."""
    rows = select(Entry).where(Entry.course_id == course_id).order_by(Entry.id.desc())
    page = rows.limit(query.limit).offset(query.offset)
    return await call.runner.read_slow(views.entries_view, page)


@route("GET", "funds", Access.ADMIN)
async def list_funds(call: Call) -> list[public.FundView]:
    """The funds that courses share."""
    return await call.runner.read(
        lambda tx: [views.fund_view(tx, fund) for fund in tx.all(Fund, order=Fund.id)]
    )


@route("PUT", "funds/{fund_id}", Access.ADMIN)
async def put_fund(call: Call, fund_id: str, body: FundSettings) -> public.FundView:
    """Create a fund, or change its amount. With `If-None-Match: *`, it only creates."""
    try:
        TypeAdapter(Id).validate_python(fund_id)
    except ValidationError:
        message = "A fund's name has up to 63 letters, digits, dots, dashes or underscores."
        raise Refused(Reason.BAD_REQUEST, message) from None

    def work(tx: Tx) -> public.FundView:
        old = tx.db.get(Fund, fund_id)
        call.check_version(views.fund_view(tx, old).version if old else None, f"The fund {fund_id}")
        return views.fund_view(tx, catalog.set_fund(tx, fund_id, body.amount_micro))

    return await call.runner.write(work)
