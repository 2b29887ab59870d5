"""Makes teams from a column of a class list. It enrols nobody, and takes nobody out of a team but
to put them in another."""

from __future__ import annotations

import re
from dataclasses import asdict

from fracspawner import roster
from fracspawner.errors import Refused
from fracspawner.messages.console import ClassList, SkippedRow
from fracspawner.messages.reasons import Reason
from fracspawner.messages.teams import MAX_NAME_CHARS, TeamList, TeamListChanges, TeamMove
from fracspawner.roster.headings import key
from fracspawner.service.courses import class_lists, team_moves, teams
from fracspawner.service.courses.spelling import name_key
from fracspawner.service.runtime.versions import version_of
from fracspawner.settings import Settings
from fracspawner.store.tables import Course
from fracspawner.store.transaction import Tx

_TEAM_HEADINGS = (
    re.compile("team|equipe|equipo|squadra"),
    re.compile("group|grupp|grupo|groep"),
)
"""The likeliest first. Many lists call their sections groups."""


def read(given: TeamList, settings: Settings) -> roster.Roster | TeamListChanges:
    """The list, with the teams as its sections; or else a question. It can take seconds."""
    shared = {name: getattr(given, name) for name in ClassList.model_fields.keys() & dict(given)}

    def read_with(column: int | str | None) -> roster.Roster | roster.Question:
        options = ClassList.model_construct(**shared, section_column=column)
        return class_lists.read(options, settings)

    listed = read_with(given.team_column)
    if isinstance(listed, roster.Roster) and given.team_column is None:
        if not listed.columns:
            message = "The list needs a column of logins and a column of teams, with headings."
            raise Refused(Reason.BAD_REQUEST, message)
        if (column := _team_column(listed)) is None:
            return _ask("Which column holds the teams?", listed)
        listed = read_with(column)
    if isinstance(listed, roster.Question):
        return _ask(listed.message, listed)
    if listed.section_column == listed.login_column:
        return _ask("The teams and the logins need a column each. Which holds the teams?", listed)
    return listed


def _team_column(listed: roster.Roster) -> int | None:
    for words in _TEAM_HEADINGS:
        if found := [x.number for x in listed.columns if words.search(key(x.heading))]:
            return found[0] if len(found) == 1 else None
    return None


def _ask(question: str, listed: roster.Roster | roster.Question) -> TeamListChanges:
    login = listed.login_column if isinstance(listed, roster.Roster) else None
    return TeamListChanges(
        question=question,
        columns=[asdict(column) for column in listed.columns],
        login_column=login and login.number,
    )


def preview(tx: Tx, course_id: str, listed: roster.Roster) -> TeamListChanges:
    course = tx.need(Course, course_id)
    now, names = teams.by_student(tx, course), {x.id: x.name for x in teams.of_course(tx, course)}
    changes = TeamListChanges(
        columns=[asdict(column) for column in listed.columns],
        login_column=listed.login_column and listed.login_column.number,
        team_column=listed.section_column and listed.section_column.number,
        skipped=[SkippedRow(**asdict(row)) for row in listed.skipped],
        notices=listed.notices,
    )
    spelt = {name_key(name): name for name in names.values()}
    for student in listed.students:
        if fault := _fault(student, enrolled=student.login in now):
            row = SkippedRow(line=None, who=student.login, reason=fault[0], message=fault[1])
            changes.skipped.append(row)
            continue
        name = " ".join(student.sections[0].split())
        if name_key(name) not in spelt:
            spelt[name_key(name)] = name
            changes.new_teams.append(name)
        name, before = spelt[name_key(name)], names.get(now[student.login] or 0)
        if name == before:
            changes.unchanged += 1
        else:
            changes.moves.append(TeamMove(login=student.login, team=name, team_before=before))
    teams.check_room(tx, course, len(changes.new_teams))
    changes.digest = version_of(changes.new_teams, changes.moves)
    return changes


def _fault(student: roster.Student, enrolled: bool) -> tuple[str, str] | None:
    if not enrolled:
        return "not_enrolled", "they are not a student of this course"
    if not student.sections:
        return "no_team", "the list gives them no team"
    if len(student.sections) > 1:
        return "several_teams", f"the list gives them {len(student.sections)} teams"
    if len(student.sections[0]) > MAX_NAME_CHARS:
        return "bad_team", f"their team's name is longer than {MAX_NAME_CHARS} characters"
    return None


def apply(tx: Tx, course_id: str, listed: roster.Roster, given: TeamList) -> TeamListChanges:
    course, changes = tx.need(Course, course_id), preview(tx, course_id, listed)
    if given.expect not in (None, changes.digest):
        message = "The teams have changed since the preview. Nothing was done: preview it again."
        raise Refused(Reason.CLASS_CHANGED, message, 409)
    teams.add(tx, course, changes.new_teams, given.allowance_micro)
    by_name = {team.name: team for team in teams.of_course(tx, course)}
    team_moves.move(tx, course, {move.login: by_name[move.team] for move in changes.moves})
    return changes
