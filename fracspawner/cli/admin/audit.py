"""`fracspawner admin audit`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from fracspawner.cli.admin.actions import Actions, argument
from fracspawner.cli.admin.client import MOST_IN_A_PAGE, Client
from fracspawner.cli.admin.output import Output, cell, table_lines

actions = Actions("List who changed what, newest first.")


@actions.add(
    None,
    argument("--course", "only this course's; staff must give one"),
    argument("--user", "only changes by or about this person", metavar="LOGIN"),
    argument("--action", "only actions that begin so, such as lab", dest="begins", metavar="WORD"),
    argument("--limit", "how many to list; by default, 50", type=int, default=50),
)
def list_changes(client: Client, args: Namespace) -> Output:
    route = ["audit"] if args.course is None else ["courses", args.course, "audit"]
    changes: list[Any] = []
    while True:
        limit = min(args.limit - len(changes), MOST_IN_A_PAGE)
        before = changes[-1]["id"] if changes else None
        page = client.get(route, user=args.user, action=args.begins, limit=limit, before=before)
        changes += page
        if len(page) < limit or len(changes) == args.limit:
            break
    rows = [{**x, "by": x["by"] or f"({x['source']})", "change": _from_and_to(x)} for x in changes]
    lines = table_lines(rows, "at by action course user subject change")
    return Output(changes, lines if rows else "There are no such changes.")


def _from_and_to(change: dict[str, Any]) -> str:
    before, after = change["before"] or {}, change["after"] or {}
    return "; ".join(
        f"{key}: {cell(before.get(key))} -> {cell(after.get(key))}" for key in {**before, **after}
    )
