"""Reads what students have left of their quotas and grants, one student or a whole class."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, bindparam, exists, func, select

from fracspawner.rules.wallet import CreditGrant, Wallet
from fracspawner.service.billing import balances
from fracspawner.store.tables import Course, Entry, EntryKind, Member, Payer, Role
from fracspawner.store.tables.base import MOST_PARAMETERS
from fracspawner.store.transaction import Tx

_OTHER = Entry.__table__.alias("other")
_TOTAL = select(func.coalesce(func.sum(_OTHER.c.amount), 0))
OWN_SPENDING = Entry.payer.in_((Payer.USER, Payer.GRANT))
IS_GRANT = (Entry.kind == EntryKind.GRANT) & Entry.corrects_id.is_(None)
WITHDRAWN = exists().where(_OTHER.c.corrects_id == Entry.id)
GRANT_LEFT = (
    Entry.amount
    + _TOTAL.where(_OTHER.c.corrects_id == Entry.id).scalar_subquery()
    - _TOTAL.where(_OTHER.c.grant_id == Entry.id).scalar_subquery()
)
"""A grant's amount, less what was withdrawn and what was spent of it."""

_COURSE = bindparam("course", type_=Entry.course_id.type)
_EXPIRY = func.coalesce(Entry.expires_at, bindparam("last", type_=BigInteger))
_STAFF = select(Member.user).where(
    Member.course_id == _COURSE, Member.role != Role.STUDENT, ~Member.dropped
)
_SPENT = (
    select(Entry.user, func.sum(Entry.amount))
    .where(Entry.course_id == _COURSE, Entry.payer == Payer.USER)
    .where(Entry.counts_at >= bindparam("since"), Entry.counts_at < bindparam("until"))
    .group_by(Entry.person_id)
)
_GRANTS = select(Entry.user, Entry.id, GRANT_LEFT, _EXPIRY).where(
    Entry.course_id == _COURSE, IS_GRANT, bindparam("at", type_=BigInteger) < _EXPIRY
)
_OF_SOME = {
    query: query.where(table.user.in_(bindparam("users")))
    for query, table in ((_STAFF, Member), (_SPENT, Entry), (_GRANTS, Entry))
}


def limits_students(course: Course) -> bool:
    return bool(course.schedule and course.terms.credits)


def has_quota(tx: Tx, course: Course, user: str) -> bool:
    if not limits_students(course):
        return False
    member = tx.member(course.id, user)
    return member is None or member.dropped or member.role == Role.STUDENT


def expiry_of(course: Course, grant: Entry) -> int:
    return grant.expires_at or course.schedule.end


def in_force(course: Course, now: int) -> ColumnElement[bool]:
    """Picks the course's grants that have not expired."""
    expiry = func.coalesce(Entry.expires_at, course.schedule.end)
    return (Entry.course_id == course.id) & IS_GRANT & (expiry > now)


def by_ledger(tx: Tx, course: Course, users: Collection[str], at: int) -> dict[str, Wallet]:
    """By the entries alone, without running leases. Users who have no quota are left out."""
    if not (users and limits_students(course)):
        return {}

    def rows(query: Any, **values: object) -> list[Any]:
        if len(users) <= MOST_PARAMETERS:
            query, values["users"] = _OF_SOME[query], list(users)
        return list(tx.db.execute(query, {"course": course.id, **values}))

    staff = {user for (user,) in rows(_STAFF)}
    found = {user: Wallet(course.schedule, at) for user in users if user not in staff}
    if period := course.schedule.at(at):
        for user, spent in rows(_SPENT, since=period.since, until=period.lapses):
            if user in found:
                found[user].spent = int(spent)
    for user, grant_id, left, expires in rows(_GRANTS, at=at, last=course.schedule.end):
        if user in found:
            found[user].grants.append(CreditGrant(grant_id, int(left), expires))
    return found


def of_users(tx: Tx, course: Course, users: Collection[str]) -> dict[str, Wallet]:
    """As they are now: less what running leases have cost since their last entries."""
    found = by_ledger(tx, course, users, tx.now)
    for user, amount in balances.owed(tx, course, found).items():
        found[user].draw(amount)
    return found


def of_user(tx: Tx, course: Course, user: str) -> Wallet | None:
    return of_users(tx, course, [user]).get(user)
