"""`fracspawner admin teams`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from fracspawner.cli.admin.actions import COURSE, Actions, argument, given
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, table_lines
from fracspawner.errors import Refused
from fracspawner.units import shown

actions = Actions("List, make, change and disband a course's teams.")
_TEAM = argument("team", "the team's name")


def _lines(teams: list[Any]) -> list[str]:
    rows = [{**team, "members": _members(team)} for team in teams]
    return table_lines(rows, "name allowance spent remaining members")


def _members(team: Any) -> list[str]:
    return [member["name"] for member in team["members"] if not member["former"]]


def _find(client: Client, args: Namespace) -> Any:
    for team in client.get(["courses", args.course, "teams"]):
        if team["name"].casefold() == args.team.casefold():
            return team
    raise Refused("no_such_team", f"The course {args.course} has no team {shown(args.team)}.")


@actions.add("list", COURSE)
def list_teams(client: Client, args: Namespace) -> Output:
    """List the teams, with what each has left."""
    teams = client.get(["courses", args.course, "teams"])
    return Output(teams, _lines(teams) if teams else "There are no teams.")


@actions.add(
    "create",
    COURSE,
    _TEAM,
    argument("allowance", "the credits that its members share"),
    argument("members", "its students", nargs="*", metavar="LOGIN"),
)
def create(client: Client, args: Namespace) -> Output:
    """Make a team."""
    body = {"name": args.team, **given(args, "allowance", "members")}
    team = client.call("POST", ["courses", args.course, "teams"], body)
    return Output(team, _lines([team]))


@actions.add(
    "set",
    COURSE,
    _TEAM,
    argument("--name", "a new name"),
    argument("--allowance", "the credits that its members share"),
    argument("--members", "all its students, in place of today's", nargs="*", metavar="LOGIN"),
)
def change(client: Client, args: Namespace) -> Output:
    """Change what is given, and nothing else."""
    team = _find(client, args)
    body = {"name": team["name"], "allowance": team["allowance"], "members": _members(team)}
    body |= given(args, "name", "allowance", "members")
    route = ["courses", args.course, "teams", team["id"]]
    team = client.expecting(team["version"]).call("PUT", route, body)
    return Output(team, _lines([team]))


@actions.add("disband", COURSE, _TEAM)
def disband(client: Client, args: Namespace) -> Output:
    """Disband a team. What it spent stays in the ledger."""
    team = _find(client, args)
    client.call("DELETE", ["courses", args.course, "teams", team["id"]])
    return Output(None, f"The team {team['name']} is disbanded.")
