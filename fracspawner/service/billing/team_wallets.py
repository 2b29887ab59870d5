"""Reads what teams have left of their allowances and grants."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import bindparam, func, select

from fracspawner.rules.quota import Schedule
from fracspawner.rules.wallet import ALLOWANCE, CreditGrant, Wallet
from fracspawner.service.billing import balances, wallets
from fracspawner.store.tables import Course, Entry, Payer, Team
from fracspawner.store.transaction import Tx

_NO_QUOTA = Schedule((), "UTC")
_SPENT = select(func.coalesce(func.sum(Entry.amount), 0)).where(
    Entry.team_id == Team.id, Entry.payer == Payer.TEAM, Entry.grant_id.is_(None)
)
_ALLOWANCES = select(Team.id, Team.allowance - _SPENT.scalar_subquery()).where(
    Team.id.in_(bindparam("teams"))
)
_GRANTS = select(Entry.team_id, Entry.id, wallets.GRANT_LEFT, Entry.expires_at).where(
    Entry.team_id.in_(bindparam("teams")), wallets.IS_GRANT
)


def by_ledger(tx: Tx, course: Course, team_ids: Collection[int], at: int) -> dict[int, Wallet]:
    """By the entries alone, without running leases. An allowance lasts as long as the quota."""
    if not team_ids:
        return {}
    last, teams = course.schedule.end, {"teams": list(team_ids)}
    found = {
        team_id: Wallet(_NO_QUOTA, at, grants=[CreditGrant(ALLOWANCE, int(left), last)])
        for team_id, left in tx.db.execute(_ALLOWANCES, teams)
    }
    for team_id, grant_id, left, expires_at in tx.db.execute(_GRANTS, teams):
        found[team_id or 0].grants.append(CreditGrant(grant_id, int(left), expires_at or last))
    return found


def of_teams(tx: Tx, course: Course, team_ids: Collection[int]) -> dict[int, Wallet]:
    """As they are now: less what running leases have cost since their last entries."""
    found = by_ledger(tx, course, team_ids, tx.now)
    for lease in balances.paid_by_teams(tx, team_ids):
        found[lease.team_id or 0].draw(balances.unbilled(lease, course, tx.now))
    return found


def paying(tx: Tx, course: Course, user: str, team_id: int | None) -> Wallet | None:
    """The team's wallet or, with no team, the user's own. None where only the budget limits."""
    if team_id is None or not course.terms.credits:
        return wallets.of_user(tx, course, user)
    return of_teams(tx, course, [team_id])[team_id]
