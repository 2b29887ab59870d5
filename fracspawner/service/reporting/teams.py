"""Teams as their members and their course's staff see them: what is left, and who spent what."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import func, select

from fracspawner.messages.common import moment
from fracspawner.messages.teams import TeamMember, TeamView
from fracspawner.rules.wallet import ALLOWANCE
from fracspawner.service.billing import balances, team_wallets
from fracspawner.service.courses import members, teams
from fracspawner.store.tables import Course, Entry, Member, Payer, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO


def views(tx: Tx, course: Course, shown: Sequence[Team]) -> list[TeamView]:
    """The same few queries for one team as for all."""
    ids = [team.id for team in shown]
    logins = defaultdict[int | None, list[str]](list)
    rows = select(Member.team_id, Member.user).where(members.is_student_of(course))
    for team_id, login in tx.db.execute(rows.where(Member.team_id.in_(ids))):
        logins[team_id].append(login)
    spent, rates = (defaultdict[int | None, Counter[str]](Counter) for _ in range(2))
    sums = select(Entry.team_id, Entry.user, func.sum(Entry.amount))
    sums = sums.where(Entry.team_id.in_(ids), Entry.payer == Payer.TEAM)
    for team_id, login, amount in tx.db.execute(sums.group_by(Entry.team_id, Entry.person_id)):
        spent[team_id][login] += int(amount)
    wallets = team_wallets.by_ledger(tx, course, ids, tx.now)
    for lease in balances.paid_by_teams(tx, ids):
        parts = wallets[lease.team_id or 0].draw(balances.unbilled(lease, course, tx.now))
        spent[lease.team_id][lease.user] += sum(part for _, part in parts)
        rates[lease.team_id][lease.user] += lease.rate

    def view(team: Team) -> TeamView:
        wallet, present, used = wallets[team.id], logins[team.id], spent[team.id]
        granted = (x.left for x in wallet.grants if x.id != ALLOWANCE and x.expires > tx.now)
        return TeamView(
            id=team.id,
            course=course.id,
            name=team.name,
            allowance=team.allowance / MICRO,
            spent=used.total() / MICRO,
            remaining=wallet.left / MICRO,
            granted=sum(granted) / MICRO,
            until=moment(course.schedule.end) if course.schedule else None,
            members=[
                TeamMember(
                    name=login,
                    spent=used[login] / MICRO,
                    price=rates[team.id][login] / MICRO,
                    former=login not in present,
                )
                for login in sorted({*present, *+used})
            ],
            version=teams.version(team, present),
        )

    return [view(team) for team in shown]
