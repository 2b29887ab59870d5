"""Reads what students, courses and funds have left, counting the leases that are running."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import BigInteger, ColumnElement, Float, Text, bindparam, case, cast, func, select

from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.rules.prices import cost
from fracspawner.rules.wallet import CreditGrant, Wallet
from fracspawner.store.tables import Course, Entry, EntryKind, Fund, Lease, Member, Payer, Role
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S

PAYING = (Lease.state == LeaseState.RUNNING) & (Lease.rate > 0)

_COURSE, _USER = bindparam("course", type_=Text), bindparam("user", type_=Text)
_AT = bindparam("at", type_=BigInteger)
_THEIRS = (Entry.course_id == _COURSE) & (Entry.user == _USER)
_GRANTS = select(Entry).where(_THEIRS, Entry.kind == EntryKind.GRANT)
_QUOTA_SPENT = select(func.sum(Entry.amount)).where(
    _THEIRS,
    Entry.counts_at >= bindparam("since"),
    Entry.counts_at < bindparam("until"),
    Entry.payer == Payer.USER,
)
_PAYING_LEASES = select(Lease).where(PAYING, Lease.course_id == _COURSE, Lease.user == _USER)
_SHARERS = select(Course.id, Course.booked).where(Course.fund_id == bindparam("fund"))
_RUNS = Lease.state == LeaseState.RUNNING
_OWED = cast(Lease.rate, Float) * (_AT - Lease.billed_until)
_DRAWING = select(
    func.sum(case((_RUNS & (Lease.billed_until < _AT), _OWED))),
    func.sum(case((_RUNS, Lease.rate))),
    func.sum(case((~_RUNS, Lease.rate))),
).where(
    Lease.state.in_((LeaseState.STARTING, LeaseState.RUNNING)),
    Lease.course_id.in_(bindparam("courses", expanding=True)),
)


def has_quota(tx: Tx, course: Course, user: str) -> bool:
    if not (course.schedule and course.terms.credits):
        return False
    member = tx.db.get(Member, (course.id, user))
    return member is None or member.dropped or member.role == Role.STUDENT


def total(tx: Tx, *where: ColumnElement[bool]) -> int:
    return int(tx.db.scalar(select(func.sum(Entry.amount)).where(*where)) or 0)


def expiry_of(course: Course, grant: Entry) -> int:
    return grant.expires_at or course.schedule.periods[-1].end


def granted(entries: Sequence[Entry]) -> list[tuple[Entry, int]]:
    """Each grant among these entries, with its amount less what was withdrawn of it."""
    grants, amounts = [entry for entry in entries if entry.kind == EntryKind.GRANT], Counter[int]()
    for entry in grants:
        amounts[entry.corrects_id or entry.id] += entry.amount
    return [(grant, amounts[grant.id]) for grant in grants if grant.corrects_id is None]


def wallet(tx: Tx, course: Course, user: str, at: int) -> Wallet | None:
    """A user's wallet by the ledger alone, without running leases. None if they have no quota."""
    if not has_quota(tx, course, user):
        return None
    found = Wallet(course.schedule, at)
    if period := course.schedule.at(at):
        within = {"since": period.since, "until": period.lapses}
        found.spent = int(tx.run(_QUOTA_SPENT, course=course.id, user=user, **within)[0] or 0)
    for grant, amount in granted(tx.run(_GRANTS, course=course.id, user=user)):
        if (expires := expiry_of(course, grant)) > at:
            left = amount - total(tx, Entry.grant_id == grant.id)
            found.grants.append(CreditGrant(grant.id, left, expires))
    return found


def paid_until(lease: Lease, course: Course | None) -> tuple[int, EndReason] | None:
    """When a running lease's quota, budget or fund runs out."""
    if not lease.rate or course is None:
        return None
    limits = []
    if lease.quota_until is not None and lease.quota_reason is not None:
        limits.append((lease.quota_until, EndReason(lease.quota_reason)))
    if course.budget_until is not None:
        limits.append((course.budget_until, EndReason.BUDGET))
    return min(limits, key=lambda limit: limit[0], default=None)


def unbilled(lease: Lease, course: Course | None, at: int) -> int:
    """What a running lease has cost since its last entry."""
    if lease.state != LeaseState.RUNNING or lease.ready_at is None or lease.billed_until is None:
        return 0
    limit = paid_until(lease, course)
    return cost(lease.rate, lease.ready_at, lease.billed_until, min(at, limit[0]) if limit else at)


def paying_leases(tx: Tx, course: Course, user: str) -> list[Lease]:
    return tx.run(_PAYING_LEASES, course=course.id, user=user)


def wallet_now(tx: Tx, course: Course, user: str) -> Wallet | None:
    """A user's wallet, less what their running leases have cost since their last entries."""
    found = wallet(tx, course, user, tx.now)
    if found is not None:
        found.draw(
            sum(unbilled(lease, course, tx.now) for lease in paying_leases(tx, course, user))
        )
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


def caps(tx: Tx, course: Course) -> list[tuple[int, list[str]]]:
    """For the budget and the fund: what is neither spent nor booked, and the courses using it."""
    found = []
    if (budget := course.terms.budget_micro) is not None:
        found.append((budget - course.spent - course.booked, [course.id]))
    if course.fund_id is not None:
        fund = tx.need(Fund, course.fund_id)
        sharers = tx.db.execute(_SHARERS, {"fund": fund.id}).all()
        booked = sum(sharer.booked for sharer in sharers)
        found.append((fund.amount - fund.spent - booked, [sharer.id for sharer in sharers]))
    return found


def shared_balance(tx: Tx, unspent: int, course_ids: list[str], at: int) -> SharedBalance:
    accrued, rate, starting_rate = tx.db.execute(_DRAWING, {"courses": course_ids, "at": at}).one()
    return SharedBalance(unspent, (accrued or 0) / HOUR_S, int(rate or 0), int(starting_rate or 0))


def shared_balances(tx: Tx, course: Course) -> list[SharedBalance]:
    if not course.terms.credits:
        return []
    return [shared_balance(tx, unspent, ids, tx.now) for unspent, ids in caps(tx, course)]


def course_left(tx: Tx, course: Course) -> int | None:
    """What the course can still spend or book. None for no limit."""
    return min((each.left for each in shared_balances(tx, course)), default=None)


def spendable(tx: Tx, course: Course, user: str) -> int | None:
    """The least of what the user's quota, the budget and the fund have left."""
    own = wallet_now(tx, course, user)
    limits = [own.left if own else None, course_left(tx, course)]
    return min((limit for limit in limits if limit is not None), default=None)


def spent(tx: Tx, course: Course, user: str) -> int:
    """All that a user has spent in a course, of their quota and their grants."""
    theirs = (Entry.course_id == course.id) & (Entry.user == user)
    written = total(tx, theirs, Entry.payer.in_((Payer.USER, Payer.GRANT)))
    return written + sum(unbilled(each, course, tx.now) for each in paying_leases(tx, course, user))
