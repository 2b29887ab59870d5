"""Routes that read the audit. None changes it."""

from __future__ import annotations

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import aliased

from fracspawner.messages.audit import ChangeFilter, ChangeView
from fracspawner.messages.common import moment
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses.permissions import Access
from fracspawner.store.tables import Change, PersonRow
from fracspawner.store.transaction import Tx

_AUTHOR, _ABOUT = aliased(PersonRow), aliased(PersonRow)


@route("GET", "audit", Access.ADMIN)
async def list_changes(call: Call, query: ChangeFilter) -> list[ChangeView]:
    """Who changed what, newest first."""
    return await call.runner.read_slow(_changes, query)


@route("GET", "courses/{course_id}/audit", Access.STAFF)
async def list_course_changes(call: Call, course_id: str, query: ChangeFilter) -> list[ChangeView]:
    """Who changed what in a course, newest first."""

    def work(tx: Tx) -> list[ChangeView]:
        # The record of a deleted course that had the same id is not for this one's staff.
        made = tx.first(
            Change,
            Change.course_id == course_id,
            Change.action == "course.created",
            order=Change.id.desc(),
        )
        since = made.id if made else 0
        return _changes(tx, query, Change.course_id == course_id, Change.id >= since)

    return await call.runner.read_slow(work)


def _changes(tx: Tx, query: ChangeFilter, *where: ColumnElement[bool]) -> list[ChangeView]:
    rows = (
        select(Change, _AUTHOR.login, _ABOUT.login)
        .outerjoin(_AUTHOR, _AUTHOR.id == Change.by_id)
        .outerjoin(_ABOUT, _ABOUT.id == Change.person_id)
        .where(*where)
        .order_by(Change.id.desc())
    )
    if query.user:
        login = tx.settings.login(query.user)
        person = select(PersonRow.id).where(PersonRow.login == login).scalar_subquery()
        rows = rows.where((Change.by_id == person) | (Change.person_id == person))
    if query.action:
        rows = rows.where(Change.action.startswith(query.action, autoescape=True))
    if query.before:
        rows = rows.where(Change.id < query.before)
    return [
        ChangeView(
            id=change.id,
            at=moment(change.at),
            source=change.source,
            by=author or change.by_service,
            action=change.action,
            course=change.course_id,
            user=about,
            subject=change.subject,
            before=change.before,
            after=change.after,
        )
        for change, author, about in tx.db.execute(rows.limit(query.limit).offset(query.offset))
    ]
