"""Changes who is in which team. A student is in one team of a course at most, and a team pays for
nobody who has left it beyond their notice."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from sqlalchemy import select, update

from fracspawner.rules.causes import Cause
from fracspawner.service.runtime import audit
from fracspawner.store.tables import LIVE, Course, Lease, Member, Team
from fracspawner.store.tables.base import person_ids
from fracspawner.store.transaction import Tx


def move(tx: Tx, course: Course, wanted: Mapping[str, Team | None]) -> None:
    """Put these members in these teams, or in none."""
    if not wanted:
        return
    names = {team.id: team.name for team in tx.all(Team, Team.course_id == course.id)}
    placed = select(Member.user, Member.team_id).where(Member.course_id == course.id)
    before, ids = dict(tx.db.execute(placed).all()), person_ids(tx.db.connection(), wanted)
    after = {login: team.id if team else None for login, team in wanted.items()}
    rows = [{"course_id": course.id, "person_id": ids[x], "team_id": after[x]} for x in after]
    tx.db.execute(update(Member), rows)
    changes = {
        login: ({"team": names.get(before[login] or 0)}, {"team": names.get(after[login] or 0)})
        for login in after
    }
    audit.record_each(tx, "member.team_changed", changes, course=course.id)
    drawing = (Lease.state.in_(LIVE), Lease.course_id == course.id, Lease.team_id.is_not(None))
    for lease in tx.all(Lease, *drawing):
        if lease.user in after:
            _follow_move(tx, lease, left=after[lease.user] != lease.team_id)


def take_out(tx: Tx, course: Course, logins: Collection[str]) -> None:
    """Those of these members who are in a team leave it."""
    if logins:
        placed = select(Member.user).where(
            Member.course_id == course.id, Member.team_id.is_not(None)
        )
        move(tx, course, {login: None for login in tx.run(placed) if login in logins})


def _follow_move(tx: Tx, lease: Lease, left: bool) -> None:
    """A server gets its notice, and a place in the line goes at once. Nobody's own credits are
    spent unless they chose that."""
    if lease.stopped_at is not None or lease.home_id is not None:
        return
    ending = lease.server or lease
    if not left:
        ending.drop_deadlines(Cause.LEFT_TEAM)
    elif ending.deadline(Cause.LEFT_TEAM) is None:
        notice_s = lease.server.notice_s if lease.server else 0
        ending.set_deadline(tx.now + notice_s, Cause.LEFT_TEAM)
