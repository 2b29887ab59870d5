"""A whole class's balances and grants, and who will run out at their present pace."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection

from sqlalchemy import Float, case, cast, func, select

from fracspawner.messages.common import moment
from fracspawner.messages.console import Forecast, Outlook
from fracspawner.messages.public import GrantView, MemberView, Page
from fracspawner.rules.causes import Cause
from fracspawner.rules.wallet import Wallet
from fracspawner.service.billing import balances, team_wallets, wallets
from fracspawner.service.courses import members
from fracspawner.store.tables import Course, Entry, EntryKind, Lease, Member, Payer, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import DAY_S, MICRO

_PACE_S = 7 * DAY_S


def member_views(tx: Tx, course: Course, people: Collection[Member]) -> list[MemberView]:
    users = [each.user for each in people]
    owed, own = balances.owed(tx, course, users), wallets.of_users(tx, course, users)
    sums = select(Entry.user, func.sum(Entry.amount)).group_by(Entry.person_id)
    sums = sums.where(Entry.course_id == course.id, wallets.OWN_SPENDING, Entry.user.in_(users))
    spent = Counter({user: int(total) for user, total in tx.db.execute(sums)})
    return [
        MemberView(
            name=each.user,
            role=each.role,
            sections=each.sections,
            dropped=each.dropped,
            remaining=own[each.user].left / MICRO if each.user in own else None,
            spent=(spent[each.user] + owed[each.user]) / MICRO,
        )
        for each in people
    ]


def outlook(tx: Tx, course: Course) -> Outlook:
    owed, period = balances.owed(tx, course), course.schedule.at(tx.now)
    opens = course.schedule.opens(tx.now)
    own, all_told = _daily(tx, course, owed)
    found = []
    for user, wallet in wallets.of_users(tx, course, members.students(tx, course)).items():
        if period and (at := _runs_out(wallet, own[user])) is not None and at < period.lapses:
            pace, left = round(own[user]) / MICRO, wallet.left / MICRO
            found.append(Forecast(name=user, remaining=left, daily=pace, runs_out=moment(at)))
    left_micro, ends = balances.course_left(tx, course), None
    if left_micro is not None and left_micro <= all_told * 366:
        ends = tx.now + (left_micro / all_told * DAY_S if left_micro else 0)
    return Outlook(
        until=moment(period.lapses) if period and course.terms.credits else None,
        opens=moment(opens),
        students=[] if opens else sorted(found, key=lambda each: (each.runs_out, each.name)),
        daily=round(all_told) / MICRO,
        budget_runs_out=moment(ends),
        fund=balances.limiting_fund(tx, course),
    )


def _runs_out(wallet: Wallet, daily: float) -> int | None:
    if not wallet.left:
        return wallet.now
    if (hourly := round(daily / 24)) <= 0:
        return None
    at, why = wallet.runs_out(hourly, through_reset=False)
    return at if why == Cause.CREDITS else None


def grant_views(tx: Tx, course: Course, page: Page) -> list[GrantView]:
    """The grants in force, newest first."""
    # One that was withdrawn is shown again if something has been refunded to it since.
    shown = wallets.in_force(course, tx.now) & (~wallets.WITHDRAWN | (wallets.GRANT_LEFT != 0))
    standing = select(Team.id, Team.name).where(
        Team.course_id == course.id, Team.disbanded_at.is_(None)
    )
    teams = dict(tx.db.execute(standing).all())
    of_teams = Entry.team_id.in_(teams)
    shown &= of_teams | Entry.team_id.is_(None) if wallets.limits_students(course) else of_teams
    rows = select(Entry).where(shown).order_by(Entry.id.desc())
    grants = tx.run(rows.limit(page.limit).offset(page.offset))
    own = [
        *wallets.of_users(tx, course, {x.user for x in grants if x.team_id is None}).values(),
        *team_wallets.of_teams(tx, course, {x.team_id for x in grants if x.team_id}).values(),
    ]
    ids = [grant.id for grant in grants]
    left = dict(tx.db.execute(select(Entry.id, wallets.GRANT_LEFT).where(Entry.id.in_(ids))).all())
    left |= {unspent.id: unspent.left for wallet in own for unspent in wallet.grants}
    return [
        GrantView(
            id=grant.id,
            at=moment(grant.written_at),
            user=grant.user,
            team=teams.get(grant.team_id or 0),
            amount=grant.amount / MICRO,
            left=int(left[grant.id]) / MICRO,
            expires=moment(grant.expires_at or (course.schedule.end if course.schedule else None)),
            by=grant.by,
            why=grant.why,
        )
        for grant in grants
    ]


def _daily(tx: Tx, course: Course, owed: Counter[str]) -> tuple[dict[str, float], float]:
    """Each user's own spending a day, and the course's. A young course has a day at least."""
    since = tx.now - _PACE_S
    began = tx.db.scalar(select(func.min(Lease.ready_at)).where(Lease.course_id == course.id))
    days = max(DAY_S, min(_PACE_S, tx.now - (began or tx.now))) / DAY_S
    part = cast(Entry.end_at - since, Float) / (Entry.end_at - Entry.start_at)
    straddles = (Entry.start_at < since) & (Entry.end_at > since)
    amount = func.sum(Entry.amount * case((straddles, part), else_=1.0))
    rows = select(Entry.user, Entry.payer, amount).group_by(Entry.person_id, Entry.payer)
    recent = (Entry.course_id == course.id, Entry.counts_at >= since, Entry.kind != EntryKind.GRANT)
    own = defaultdict[str, float](float, {user: micro / days for user, micro in owed.items()})
    of_teams = balances.paid_by_teams(tx, balances.teams_drawn_on(tx, course))
    all_told = sum(own.values())
    all_told += sum(balances.unbilled(lease, course, tx.now) for lease in of_teams) / days
    for user, payer, micro in tx.db.execute(rows.where(*recent)):
        all_told += micro / days
        if user is not None and payer in (Payer.USER, Payer.GRANT):
            own[user] += micro / days
    return own, max(0.0, all_told)
