"""Reads what running leases owe, and what courses and funds have left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import BigInteger, ColumnElement, Float, bindparam, case, cast, func, select
from sqlalchemy.orm import joinedload

from fracspawner.messages.common import LeaseState
from fracspawner.rules.autostop import ComingStop
from fracspawner.rules.causes import QUOTA_CAUSES, Cause
from fracspawner.rules.prices import cost
from fracspawner.store.tables import SERVING, Course, Entry, Fund, Lease
from fracspawner.store.tables.base import MOST_PARAMETERS
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S

PAYING = (Lease.state == LeaseState.RUNNING) & (Lease.rate > 0)
ALL_PAYING = select(Lease).where(PAYING).options(joinedload(Lease.deadlines))

_IN_COURSE = ALL_PAYING.where(Lease.course_id == bindparam("course"))
_OF_USERS = _IN_COURSE.where(Lease.user.in_(bindparam("users")))
_OF_TEAMS = ALL_PAYING.where(Lease.team_id.in_(bindparam("teams"))).order_by(Lease.number)
_TEAMS_DRAWN_ON = select(Lease.team_id).where(
    Lease.state.in_(SERVING), Lease.course_id == bindparam("course"), Lease.team_id.is_not(None)
)
_TEAMS_OF_USERS = _TEAMS_DRAWN_ON.where(Lease.user.in_(bindparam("users")))
_SHARES_FUND = Course.fund_id == bindparam("id")
_BOOKED = select(func.sum(Course.booked)).where(_SHARES_FUND)
_AT = bindparam("at", type_=BigInteger)
_RUNS = Lease.state == LeaseState.RUNNING
_OWED = cast(Lease.rate, Float) * (_AT - Lease.billed_until)
_DRAWING = select(
    func.sum(case((_RUNS & (Lease.billed_until < _AT), _OWED))),
    func.sum(case((_RUNS, Lease.rate))),
    func.sum(case((~_RUNS, Lease.rate))),
).where(Lease.state.in_((LeaseState.STARTING, LeaseState.RUNNING)))
_DRAWING_ON = {
    Course: _DRAWING.where(Lease.course_id == bindparam("id")),
    Fund: _DRAWING.where(Lease.course_id.in_(select(Course.id).where(_SHARES_FUND))),
}


def total(tx: Tx, *where: ColumnElement[bool]) -> int:
    return int(tx.db.scalar(select(func.sum(Entry.amount)).where(*where)) or 0)


def paid_until(lease: Lease, course: Course | None) -> ComingStop | None:
    """When a running lease's quota, budget or fund runs out."""
    if not lease.rate or course is None:
        return None
    own = lease.deadline(*QUOTA_CAUSES)
    fund_until = course.fund.runs_out_at if course.fund else None
    shared = ((course.budget_until, Cause.BUDGET), (fund_until, Cause.FUND))
    limits = [ComingStop(own.at, Cause(own.cause))] if own else []
    limits += [ComingStop(at, cause) for at, cause in shared if at is not None]
    return min(limits, key=lambda limit: limit.at, default=None)


def unbilled(lease: Lease, course: Course | None, at: int) -> int:
    """What a running lease has cost since its last entry."""
    if lease.state != LeaseState.RUNNING or lease.ready_at is None or lease.billed_until is None:
        return 0
    limit = paid_until(lease, course)
    return cost(lease.rate, lease.ready_at, lease.billed_until, min(at, limit.at) if limit else at)


def paying_leases(tx: Tx, course: Course, users: Collection[str] | None = None) -> list[Lease]:
    """Of these users, or else of all. Oldest first."""
    if users is not None and len(users) <= MOST_PARAMETERS:
        found = tx.run(_OF_USERS, course=course.id, users=list(users)) if users else []
    else:
        wanted, found = set(users or ()), tx.run(_IN_COURSE, course=course.id)
        found = [lease for lease in found if users is None or lease.user in wanted]
    return sorted(found, key=lambda lease: lease.number)


def paid_by_teams(tx: Tx, team_ids: Collection[int]) -> list[Lease]:
    """The running leases that these teams pay for. Oldest first."""
    return tx.run(_OF_TEAMS, teams=list(team_ids)) if team_ids else []


def teams_drawn_on(tx: Tx, course: Course, users: Collection[str] | None = None) -> list[int]:
    """By the leases of these users, or else of all. Those that have just stopped count too."""
    if users is None or len(users) > MOST_PARAMETERS:
        return tx.run(_TEAMS_DRAWN_ON, course=course.id)
    return tx.run(_TEAMS_OF_USERS, course=course.id, users=list(users)) if users else []


def courses_drawn_on(tx: Tx, *where: ColumnElement[bool]) -> list[Course]:
    return tx.all(Course, Course.id.in_(select(Lease.course_id).where(PAYING)), *where)


def owed(tx: Tx, course: Course, users: Collection[str] | None = None) -> Counter[str]:
    """By user, what running leases have cost since their last entries. Not what teams pay."""
    found = Counter[str]()
    for lease in paying_leases(tx, course, users):
        if lease.team_id is None:
            found[lease.user] += unbilled(lease, course, tx.now)
    return found


@dataclass(frozen=True)
class SharedBalance:
    """What is left of a course's budget or of a fund, and how fast it is being spent."""

    unspent: int
    """The limit, less the ledger's entries and what is booked for labs."""
    accrued: float
    """What running leases have cost since their last entries."""
    rate: int
    starting_rate: int
    """The hourly rate of leases that are still starting, and so are not charged yet."""

    @property
    def left(self) -> int:
        return max(0, round(self.unspent - self.accrued))


def limits_of(course: Course) -> list[Course | Fund]:
    """What caps the course's spending: its own budget, its fund, both or neither."""
    budget = course if course.terms.budget_micro is not None else None
    return [limit for limit in (budget, course.fund) if limit is not None]


def unspent(tx: Tx, limit: Course | Fund) -> int:
    """What is neither spent nor booked of a course's budget, or of a fund."""
    if isinstance(limit, Course):
        return (limit.terms.budget_micro or 0) - limit.spent - limit.booked
    return limit.amount - limit.spent - int(tx.run_first(_BOOKED, id=limit.id) or 0)


def shared_balance(tx: Tx, limit: Course | Fund) -> SharedBalance:
    drawing = tx.db.execute(_DRAWING_ON[type(limit)], {"id": limit.id, "at": tx.now})
    accrued, rate, starting_rate = (amount or 0 for amount in drawing.one())
    return SharedBalance(unspent(tx, limit), accrued / HOUR_S, int(rate), int(starting_rate))


def shared_balances(tx: Tx, course: Course) -> list[SharedBalance]:
    return [shared_balance(tx, limit) for limit in limits_of(course) if course.terms.credits]


def limiting_fund(tx: Tx, course: Course) -> str | None:
    """The course's fund, if that has less left than its budget, and so is the one to raise."""
    if course.fund is None or not course.terms.credits:
        return None
    least = min(limits_of(course), key=lambda limit: shared_balance(tx, limit).left)
    return course.fund_id if least is course.fund else None


def course_left(tx: Tx, course: Course) -> int | None:
    """What the course can still spend or book. None for no limit."""
    return min((each.left for each in shared_balances(tx, course)), default=None)
