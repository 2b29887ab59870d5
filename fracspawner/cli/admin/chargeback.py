"""`fracspawner admin chargeback`."""

from __future__ import annotations

from argparse import Namespace

from fracspawner.cli.admin.actions import Actions, argument, given
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, cell, table_lines
from fracspawner.cli.admin.usage import REPORT_ARGUMENTS, as_csv

actions = Actions("Share what the cards cost among departments and courses.")
_COLUMNS = {
    "course": "department course card_hours cost",
    "department": "department card_hours cost",
    "pool": "pool card_hours empty_card_hours unpriced_card_hours cost",
}


@actions.add(
    None,
    argument("--by", "by default, course", choices=list(_COLUMNS), default="course"),
    *REPORT_ARGUMENTS,
)
def report(client: Client, args: Namespace) -> Output:
    query = given(args, "by", "start", "end", "time_zone")
    if args.csv:
        return as_csv(client, args, "chargeback", query)
    bill = client.get(["chargeback"], **query)
    total = f"In all: {cell(bill['cost'])} {bill['currency'] or ''}".rstrip()
    return Output(bill, [*table_lines(bill[f"{args.by}s"], _COLUMNS[args.by]), total])
