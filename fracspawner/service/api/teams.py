"""Routes for teams."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fracspawner import roster
from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.messages.teams import TeamList, TeamListChanges, TeamTerms, TeamView
from fracspawner.service.api.limits import MAX_UPLOAD_BYTES
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import permissions, team_lists, teams
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting.teams import views
from fracspawner.store.tables import Course, Team
from fracspawner.store.transaction import Tx

_READER = ThreadPoolExecutor(1, "team-lists")


def _unchanged(tx: Tx, call: Call, course_id: str, team_id: str) -> tuple[Course, Team]:
    course = tx.need(Course, course_id)
    team = teams.need(tx, course, team_id)
    call.check_version(teams.version(team, teams.members_of(tx, course, team)), "This team")
    return course, team


@route("GET", "courses/{course_id}/teams", Access.STAFF)
async def list_teams(call: Call, course_id: str) -> list[TeamView]:
    """A course's teams, with what each has left and what each member has spent of it."""

    def work(tx: Tx) -> list[TeamView]:
        course = tx.need(Course, course_id)
        return views(tx, course, teams.of_course(tx, course))

    return await call.runner.read_slow(work)


@route("POST", "courses/{course_id}/teams", Access.INSTRUCTOR, status=201)
async def create_team(call: Call, course_id: str, body: TeamTerms) -> TeamView:
    """Make a team, with an allowance that its members can choose to spend."""

    def work(tx: Tx) -> TeamView:
        course = tx.need(Course, course_id)
        return views(tx, course, [teams.create(tx, course, body)])[0]

    return await call.runner.write(work)


@route("PUT", "courses/{course_id}/teams/{team_id}", Access.INSTRUCTOR)
async def edit_team(call: Call, course_id: str, team_id: str, body: TeamTerms) -> TeamView:
    """Change a team. The servers that it pays for get notice if their users have left it."""

    def work(tx: Tx) -> TeamView:
        course, team = _unchanged(tx, call, course_id, team_id)
        teams.edit(tx, course, team, body)
        return views(tx, course, [team])[0]

    return await call.runner.write(work)


@route("DELETE", "courses/{course_id}/teams/{team_id}", Access.INSTRUCTOR)
async def disband_team(call: Call, course_id: str, team_id: str) -> None:
    """Disband a team. The servers that it pays for get notice, and its entries stay."""
    await call.runner.write(lambda tx: teams.disband(tx, *_unchanged(tx, call, course_id, team_id)))


async def _read(call: Call, given: TeamList) -> roster.Roster | TeamListChanges:
    return await asyncio.wrap_future(_READER.submit(team_lists.read, given, call.service.settings))


@route(
    "POST", "courses/{course_id}/team-list/preview", Access.INSTRUCTOR, max_body=MAX_UPLOAD_BYTES
)
async def preview_team_list(call: Call, course_id: str, body: TeamList) -> TeamListChanges:
    """The teams that a list would make and who would join them, or a question about it."""
    listed = await _read(call, body)
    if isinstance(listed, TeamListChanges):
        return listed
    return await call.runner.read_slow(team_lists.preview, course_id, listed)


@route("PUT", "courses/{course_id}/team-list", Access.INSTRUCTOR, max_body=MAX_UPLOAD_BYTES)
async def apply_team_list(call: Call, course_id: str, body: TeamList) -> TeamListChanges:
    """Make the changes that the preview shows."""
    listed = await _read(call, body)
    if isinstance(listed, TeamListChanges):
        missing = "team_column" if listed.login_column else "login_column"
        raise Refused(Reason.WHICH_COLUMN, f"{listed.question} Give `{missing}`.", 409)
    return await call.runner.write(team_lists.apply, course_id, listed, body)


@route("GET", "users/{name}/teams", Access.USER)
async def list_users_teams(call: Call, name: str) -> list[TeamView]:
    """A user's teams, with what each member has spent. Staff see those of their own courses."""

    def work(tx: Tx) -> list[TeamView]:
        seen = permissions.courses_seen(tx, call.caller, name)
        return [
            views(tx, tx.need(Course, course_id), [team])[0]
            for course_id, team in sorted(teams.of_user(tx, name).items())
            if (seen is None or course_id in seen) and not tx.need(Course, course_id).archived_at
        ]

    return await call.runner.read(work)
