"""`fracspawner admin grants`."""

from __future__ import annotations

from argparse import Namespace

from fracspawner.cli.admin.actions import COURSE, Actions, argument, flag, given, one_of
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, cell, count, table

actions = Actions("Give students credits, and take them back.")
_WHY = argument("--why", "a few words, which the student sees", required=True)


@actions.add("list", COURSE)
def list_grants(client: Client, args: Namespace) -> Output:
    """List the grants that are neither expired nor withdrawn."""
    grants = client.get_all(["courses", args.course, "grants"])
    return table(grants, "id user team amount left expires by why", "There are no grants.")


@actions.add(
    "add",
    COURSE,
    argument("amount", "credits for each student, or for the team to share"),
    one_of(
        argument("--user", "one student", metavar="LOGIN"),
        argument("--section", "each student of this section"),
        argument("--team", "a team's shared allowance"),
        flag("--everyone", "each student of the course"),
    ),
    _WHY,
    argument("--expires", "its last day, such as 2027-09-15", metavar="DATE"),
)
def add(client: Client, args: Namespace) -> Output:
    """Grant credits."""
    body = given(args, "amount", "user", "section", "team", "everyone", "why", "expires")
    made = client.call("POST", ["courses", args.course, "grants"], body)
    grants = count(len(made["entries"]), "grant")
    return Output(made, f"Made {grants}, of {cell(made['total'])} credits in all.")


@actions.add(
    "withdraw",
    COURSE,
    argument("grant", "its id, from `grants list`", type=int),
    _WHY,
    flag("--everyone", "also from the others who were given it at the same time"),
)
def withdraw(client: Client, args: Namespace) -> Output:
    """Take back what is left of a grant."""
    body = given(args, "grant", "why", "everyone")
    made = client.call("POST", ["courses", args.course, "withdrawals"], body)
    return Output(made, f"Took back {cell(abs(made['total']))} credits.")
