"""`fracspawner admin people`."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import Any

from fracspawner.cli.admin.actions import LOGIN, YES, Actions, argument
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, table_lines

actions = Actions("Find people, merge two logins, and export or erase a person's data.")
_NOT_DONE = "Nothing was changed. To go ahead, add --yes. It cannot be undone."


def _lines(people: list[Any]) -> list[str]:
    """The courses that someone was dropped from, where they have no role, are left out."""
    rows = [
        {**each, "courses": [x["course"] for x in each["courses"] if x["role"]]} for each in people
    ]
    return table_lines(rows, "name state former_logins courses")


@actions.add("list", argument("search", "a part of a login, present or former", nargs="?"))
def list_people(client: Client, args: Namespace) -> Output:
    """List everyone on whom anything is held."""
    people = client.get_all(["people"], search=args.search)
    return Output(people, _lines(people) if people else "There is nobody by that name.")


@actions.add("export", LOGIN)
def export(client: Client, args: Namespace) -> Output:
    """Print all that is held on a person, as JSON."""
    content = client.send("GET", ["people", args.login, "export"], None, {})
    return Output(json.loads(content), content)


@actions.add("merge", LOGIN, argument("into", "the login that stays"), YES)
def merge(client: Client, args: Namespace) -> Output:
    """Give a login's courses, history and credits to another. Without --yes, only show that."""
    route = ["people", args.login, "merge"]
    if args.yes:
        person = client.call("POST", route, {"into": args.into})
        return Output(person, _lines([person]))
    preview = client.get(route, into=args.into)
    lines = _lines([preview["source"], preview["target"]])
    return Output(preview, [*lines, *preview["warnings"], _NOT_DONE], failed=True)


@actions.add("erase", LOGIN, YES)
def erase(client: Client, args: Namespace) -> Output:
    """Take a person's name out of every table. Without --yes, only show what that does."""
    erasure = client.call("POST" if args.yes else "GET", ["people", args.login, "erase"])
    if args.yes:
        lines = [f"Erased. Their spending stays in the totals as {erasure['becomes']}."]
        return Output(erasure, [*lines, *erasure["warnings"]])
    lines = [*_lines([erasure["person"]]), *erasure["warnings"], _NOT_DONE]
    return Output(erasure, lines, failed=True)
