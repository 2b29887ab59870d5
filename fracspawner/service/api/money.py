"""Routes for the ledger: grants, refunds and funds."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, and_, select, true

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.reasons import Reason
from fracspawner.rules.quota import day_end
from fracspawner.rules.wallet import NEVER
from fracspawner.service.api.routing import Call, route
from fracspawner.service.billing import grants, ledger, wallets
from fracspawner.service.courses import catalog, members
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import outlook, views
from fracspawner.settings import Fund as FundSettings
from fracspawner.settings.values import Id
from fracspawner.store.tables import Course, Entry, EntryKind, Fund, Lease, Member, PersonRow, Role
from fracspawner.store.tables.base import person_ids
from fracspawner.store.transaction import Tx


def _course_with_quota(tx: Tx, course_id: str) -> Course:
    course = tx.need(Course, course_id)
    if not wallets.limits_students(course):
        message = "This course has no quota, so grants have no effect: only its budget limits."
        raise Refused(Reason.NO_QUOTA, message, 409)
    return course


def grant(tx: Tx, course_id: str, wish: public.NewGrant, by: str) -> ColumnElement[bool]:
    course = _course_with_quota(tx, course_id)
    if wish.everyone == (wish.user is not None):
        raise Refused(Reason.BAD_REQUEST, "Name one student as `user`, or give `everyone: true`.")
    whom: ColumnElement[bool]
    whom = PersonRow.id.in_(select(Member.person_id).where(members.is_student_of(course)))
    if wish.user is not None:
        user = tx.settings.login(wish.user)
        if (course, Role.STUDENT) not in members.courses_of(tx, user):
            raise Refused(Reason.NOT_ENROLLED, f"{wish.user} is not a student of this course.", 404)
        whom = PersonRow.id == person_ids(tx.db.connection(), [user])[user]
    expires_at = None
    if isinstance(wish.expires, datetime):
        expires_at = int(wish.expires.timestamp())
    elif wish.expires is not None:
        expires_at = day_end(wish.expires, course.terms.time_zone)
    if (expires_at or course.schedule.periods[-1].end) <= tx.now:
        raise Refused(
            Reason.BAD_REQUEST, "The grant would have expired already. Give a later `expires`."
        )
    return grants.grant(tx, course, whom, wish.amount_micro, expires_at, by, wish.why, wish.key)


def withdraw(tx: Tx, course_id: str, wish: public.NewWithdrawal, by: str) -> ColumnElement[bool]:
    is_grant = (Entry.course_id == course_id) & (Entry.kind == EntryKind.GRANT) & (Entry.amount > 0)
    if not (named := tx.first(Entry, is_grant, Entry.id == wish.grant)):
        raise Refused(Reason.NOT_FOUND, f"This course has no grant with the id {wish.grant}.", 404)
    course, given = _course_with_quota(tx, course_id), Entry.id == named.id
    if wish.everyone:
        columns = (Entry.written_at, Entry.amount, Entry.expires_at, Entry.by, Entry.why)
        alike = (column == getattr(named, column.key) for column in columns)
        given = and_(*alike)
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
            which |= Entry.seat_id == lease.seat_id
    elif wish.start is None or wish.end is None:
        raise Refused(Reason.BAD_REQUEST, "Name a `lease`, or give an outage's `start` and `end`.")
    start = int(wish.start.timestamp()) if wish.start else 0
    end = int(wish.end.timestamp()) if wish.end else NEVER
    if end <= start:
        raise Refused(Reason.BAD_REQUEST, "The `end` must be after the `start`.")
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
    """Give credits to one student or to all. The budget still caps what they spend."""
    return await _enter(call, grant, course_id, body)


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
    """Create a fund, or change its amount."""
    try:
        TypeAdapter(Id).validate_python(fund_id)
    except ValidationError:
        message = "A fund's name has up to 63 letters, digits, dots, dashes or underscores."
        raise Refused(Reason.BAD_REQUEST, message) from None
    return await call.runner.write(
        lambda tx: views.fund_view(tx, catalog.set_fund(tx, fund_id, body.amount_micro))
    )
