"""Makes, changes and disbands teams."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import bindparam, select

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.messages.teams import MAX_TEAMS, TeamTerms
from fracspawner.service.billing import balances, ledger
from fracspawner.service.courses import members, team_moves
from fracspawner.service.courses.spelling import name_key
from fracspawner.service.runtime import audit
from fracspawner.service.runtime.versions import version_of
from fracspawner.store.tables import Course, Member, Role, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, shown

_OF_USER = (
    select(Team)
    .join(Member, Member.team_id == Team.id)
    .where(Member.user == bindparam("user"), Member.role == Role.STUDENT, ~Member.dropped)
)


def of_user(tx: Tx, user: str) -> dict[str, Team]:
    """By their courses' ids."""
    return {team.course_id: team for team in tx.run(_OF_USER, user=user)}


def of_course(tx: Tx, course: Course) -> list[Team]:
    return tx.all(Team, Team.course_id == course.id, Team.disbanded_at.is_(None), order=Team.id)


def named(tx: Tx, course: Course, name: str) -> Team | None:
    return next((x for x in of_course(tx, course) if name_key(x.name) == name_key(name)), None)


def need(tx: Tx, course: Course, team_id: str) -> Team:
    if team := next((x for x in of_course(tx, course) if str(x.id) == team_id), None):
        return team
    raise Refused(Reason.NO_SUCH_TEAM, f"{course.name} has no team {shown(team_id)}.", 404)


def by_student(tx: Tx, course: Course) -> dict[str, int | None]:
    """The id of each student's team."""
    rows = select(Member.user, Member.team_id).where(members.is_student_of(course))
    return dict(tx.db.execute(rows).all())


def members_of(tx: Tx, course: Course, team: Team) -> list[str]:
    theirs = select(Member.user).where(members.is_student_of(course), Member.team_id == team.id)
    return sorted(tx.run(theirs))


def version(team: Team, logins: Collection[str]) -> str:
    return version_of(team.name, team.allowance, sorted(logins))


def check_room(tx: Tx, course: Course, more: int) -> None:
    if len(of_course(tx, course)) + more > MAX_TEAMS:
        raise Refused(Reason.BAD_REQUEST, f"A course can have at most {MAX_TEAMS:,} teams.")


def add(tx: Tx, course: Course, names: Collection[str], allowance: int) -> list[Team]:
    """With no members yet. The names must be free."""
    made = [Team(course_id=course.id, name=name, allowance=allowance) for name in names]
    tx.db.add_all(made)
    tx.db.flush()
    for team in made:
        _record(tx, "team.created", team, None, _values(team))
    return made


def create(tx: Tx, course: Course, terms: TeamTerms) -> Team:
    check_room(tx, course, 1)
    _check_name_is_free(tx, course, terms.name)
    [team] = add(tx, course, [terms.name], terms.allowance_micro)
    _set_members(tx, course, team, terms.members)
    return team


def edit(tx: Tx, course: Course, team: Team, terms: TeamTerms) -> None:
    """An allowance that is lowered below what was spent leaves nothing, and nothing is owed."""
    if name_key(terms.name) != name_key(team.name):
        _check_name_is_free(tx, course, terms.name)
    running = [lease.user for lease in balances.paid_by_teams(tx, [team.id])]
    ledger.settle(tx, course, running)
    before = _values(team)
    team.name, team.allowance = terms.name, terms.allowance_micro
    _record(tx, "team.edited", team, before, _values(team))
    ledger.forecast(tx, course, running)
    _set_members(tx, course, team, terms.members)


def disband(tx: Tx, course: Course, team: Team) -> None:
    """What it spent stays in the ledger."""
    logins = tx.run(select(Member.user).where(Member.team_id == team.id))
    team_moves.move(tx, course, dict.fromkeys(logins))
    team.disbanded_at = tx.now
    _record(tx, "team.disbanded", team, _values(team), None)


def _set_members(tx: Tx, course: Course, team: Team, given: Collection[str]) -> None:
    logins, now = {tx.settings.login(name) for name in given}, by_student(tx, course)
    if strangers := sorted(logins - now.keys()):
        message = f"members: {strangers[0]} is not a student of this course."
        raise Refused(Reason.NOT_ENROLLED, message, 404)
    for login in sorted(logins):
        if now[login] not in (None, team.id):
            other = tx.need(Team, now[login]).name
            message = f"members: {login} is in the team {other}. Take them out of that first."
            raise Refused(Reason.IN_A_TEAM, message, 409)
    present = {login for login, team_id in now.items() if team_id == team.id}
    team_moves.move(
        tx, course, {x: team if x in logins else None for x in sorted(logins ^ present)}
    )


def _check_name_is_free(tx: Tx, course: Course, name: str) -> None:
    if taken := named(tx, course, name):
        raise Refused(Reason.EXISTS, f"There is already a team {taken.name}.", 409)


def _values(team: Team) -> audit.Values:
    return {"name": team.name, "allowance": team.allowance / MICRO}


def _record(tx: Tx, action: str, team: Team, before: audit.Values, after: audit.Values) -> None:
    subject = f"team {team.name}"
    audit.record(tx, action, course=team.course_id, subject=subject, before=before, after=after)
