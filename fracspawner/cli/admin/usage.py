"""`fracspawner admin usage`."""

from __future__ import annotations

from argparse import Namespace

from fracspawner.cli.admin.actions import Actions, argument, flag, given
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, table
from fracspawner.errors import UserError

actions = Actions("Report credits, slice-hours and card-hours.")
_GROUPINGS = ["user", "course", "department", "pool", "profile", "hour", "day", "month"]
REPORT_ARGUMENTS = (
    argument("--start", "the first day, such as 2027-09-01", metavar="DATE"),
    argument("--end", "the last day; by default, today", metavar="DATE"),
    argument("--time-zone", "where days end, such as Europe/Berlin", metavar="ZONE"),
    flag("--csv", "print every column, for a spreadsheet"),
)


def as_csv(client: Client, args: Namespace, route: str, query: dict[str, object]) -> Output:
    if args.json:
        raise UserError("Give --csv or --json, not both.")
    return Output(None, client.send("GET", [route], None, {**query, "format": "csv"}))


@actions.add(
    None,
    argument("--by", "by default, course", choices=_GROUPINGS),
    argument("--course", "only this course"),
    *REPORT_ARGUMENTS,
)
def report(client: Client, args: Namespace) -> Output:
    query = given(args, "by", "course", "start", "end", "time_zone")
    if args.csv:
        return as_csv(client, args, "usage", query)
    columns = "name credits slice_hours card_hours card_hours_saved"
    return table(client.get(["usage"], **query), columns, "Nothing was used.")
