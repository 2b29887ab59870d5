"""`fracspawner admin members`."""

from __future__ import annotations

import base64
from argparse import Namespace
from typing import Any

from fracspawner.cli.admin.actions import COURSE, LOGIN, Actions, argument, flag, given
from fracspawner.cli.admin.client import Client, read_file
from fracspawner.cli.admin.output import Output, cell, count, table
from fracspawner.errors import Refused

actions = Actions("List, add and drop a course's students and staff.")


@actions.add("list", COURSE, flag("--dropped", "include those who were dropped"))
def list_members(client: Client, args: Namespace) -> Output:
    """List a course's people, with what each has spent and has left."""
    everyone = client.get_all(["courses", args.course, "members"])
    members = [each for each in everyone if args.dropped or not each["dropped"]]
    columns = "name role sections spent remaining" + (" dropped" if args.dropped else "")
    return table(members, columns, "The course has nobody in it.")


@actions.add(
    "add",
    COURSE,
    LOGIN,
    argument(
        "--role",
        "by default the role that they have, or else student",
        choices=["student", "assistant", "instructor"],
    ),
    argument("--section", "may be repeated; replaces theirs", action="append", dest="sections"),
)
def add(client: Client, args: Namespace) -> Output:
    """Add someone to a course, or change their role or sections."""
    route = ["courses", args.course, "members", args.login]
    member = client.call("PUT", route, given(args, "role", "sections"))
    return Output(member, f"{member['name']} is in {args.course}, as {member['role']}.")


@actions.add("drop", COURSE, LOGIN)
def drop(client: Client, args: Namespace) -> Output:
    """Drop someone from a course. Their history stays."""
    client.call("DELETE", ["courses", args.course, "members", args.login])
    return Output(None, f"{args.login} is dropped from {args.course}.")


@actions.add(
    "import",
    COURSE,
    argument("file", "a class list, as a platform or a spreadsheet saved it"),
    flag("--apply", "make the changes; without it they are only shown"),
    flag("--add-only", "the list is a part of the class, and drops nobody"),
    flag("--drop-domain", "read student1@example.edu as student1"),
    argument("--login-column", "a heading, or a number from 1", metavar="COLUMN"),
    argument("--section-column", "a heading, or a number from 1", metavar="COLUMN"),
)
def import_list(client: Client, args: Namespace) -> Output:
    """Show whom a class list would add, drop and move, or with --apply do that."""
    body = given(args, "add_only", "drop_domain")
    for key, column in given(args, "login_column", "section_column").items():
        body[key] = int(column) if column.isdecimal() else column
    body["file"] = base64.b64encode(read_file(args.file)).decode()
    route = ["courses", args.course, "class-list"]
    changes = client.call("POST", [*route, "preview"], body)
    if changes["question"]:
        columns = ", ".join(f"{x['number']} ({x['heading']})" for x in changes["candidates"])
        raise Refused("which_column", f"{changes['question']} Give --login-column: {columns}.")
    if args.apply:
        changes = client.call("PUT", route, body)
    end = "These changes are made." if args.apply else "Nothing was changed. To do it, add --apply."
    return Output(changes, [*_change_lines(changes), end])


def _change_lines(changes: dict[str, Any]) -> list[str]:
    lines = [
        f"{verb:5} {student['login']}"
        + (f" ({cell(student['sections'])})" if student["sections"] else "")
        for verb, key in (("add", "added"), ("drop", "removed"), ("move", "moved"))
        for student in changes[key]
    ]
    lines += [f"skip  {row['who']}: {row['message']}" for row in changes["skipped"]]
    unchanged = f"{count(changes['unchanged'], 'student')} unchanged."
    return [*lines, unchanged, *changes["notices"], *changes["warnings"]]
