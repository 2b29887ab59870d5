"""Routes about one user."""

from __future__ import annotations

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.common import LineView
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Offer, Options
from fracspawner.service.admission import offer, waiting
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import members, permissions
from fracspawner.service.courses.permissions import Access
from fracspawner.service.leases import line
from fracspawner.service.reporting import views
from fracspawner.store.tables import Course, Lease
from fracspawner.store.transaction import Tx


def user_view(tx: Tx, call: Call, name: str, page: public.LeasePage) -> public.UserView:
    seen = permissions.courses_seen(tx, call.caller, name)
    groups = call.caller.groups if call.caller.name == name else None
    which = [Lease.user == name, *([] if seen is None else [Lease.course_id.in_(seen)])]
    which += [] if page.attachments else [Lease.home_id.is_(None)]
    newest = (
        select(Lease).where(*which).order_by(Lease.number.desc()).options(joinedload(Lease.server))
    )
    place = line.view_for(tx, name)
    return public.UserView(
        name=name,
        balances={
            course.id: views.balance(tx, course, name, role)
            for course, role in members.courses_of(tx, name, groups)
            if seen is None or course.id in seen
        },
        leases=[
            views.lease_view(tx, lease, call.service.activity)
            for lease in tx.db.scalars(newest.limit(page.limit).offset(page.offset))
        ],
        line=place if place and (seen is None or place.course in seen) else None,
    )


@route("GET", "users/{name}", Access.USER)
async def read_user(call: Call, name: str, query: public.LeasePage) -> public.UserView:
    """A user's balances and leases. Staff see the part that is in their own courses."""
    call.note_presence()
    return await call.runner.read(user_view, call, name, query)


@route("GET", "users/{name}/statements/{course_id}", Access.USER)
async def read_statement(call: Call, name: str, course_id: str) -> public.Statement:
    """All that added to a balance or took from it. The course's staff may read it too."""

    def work(tx: Tx) -> public.Statement:
        seen = permissions.courses_seen(tx, call.caller, name)
        if seen is not None and course_id not in seen:
            raise permissions.forbidden("the course's staff")
        groups = call.caller.groups if call.caller.name == name else None
        enrolled = any(course.id == course_id for course, _ in members.courses_of(tx, name, groups))
        if not enrolled and tx.member(course_id, name) is None:
            raise Refused(Reason.NOT_ENROLLED, f"{name} is not in the course {course_id}.", 404)
        return views.statement_of(tx, tx.need(Course, course_id), name)

    return await call.runner.read(work)


@route("GET", "users/{name}/offer", Access.USER)
async def read_offer(call: Call, name: str, query: public.OfferQuery) -> Offer:
    """The profiles that a user can start, with their prices and what is free."""

    def work(tx: Tx) -> Offer:
        person = permissions.as_person(call.caller, name)
        old = permissions.own_lease(tx, call.caller, query.replacing) if query.replacing else None
        return offer.offer_for(tx, person, old)

    call.note_presence()
    return await call.runner.read(work)


@route("POST", "users/{name}/line", Access.USER)
async def join_line(call: Call, name: str, body: Options) -> LineView:
    """Take a place in the waiting line. It replaces any that the user has for another slice."""
    person = permissions.as_person(call.caller, name)
    call.service.activity.presence.note(name, call.service.now)
    return await call.runner.write(waiting.queue, person, body)
