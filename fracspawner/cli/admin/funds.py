"""`fracspawner admin funds`."""

from __future__ import annotations

from argparse import Namespace

from fracspawner.cli.admin.actions import Actions, argument
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, cell, table

actions = Actions("List, set and delete the funds that courses share.")
_FUND = argument("fund", "the fund's id")


@actions.add("list")
def list_funds(client: Client, args: Namespace) -> Output:
    """List the funds."""
    columns = "id amount spent booked remaining courses"
    return table(client.get(["funds"]), columns, "There are no funds.")


@actions.add("set", _FUND, argument("amount", "in credits"))
def set_amount(client: Client, args: Namespace) -> Output:
    """Create a fund, or change its amount."""
    fund = client.call("PUT", ["funds", args.fund], {"amount": args.amount})
    amount, left = cell(fund["amount"]), cell(fund["remaining"])
    return Output(fund, f"The fund {fund['id']} has {left} of {amount} credits left.")


@actions.add("delete", _FUND)
def delete(client: Client, args: Namespace) -> Output:
    """Delete a fund that has no courses."""
    client.call("DELETE", ["funds", args.fund])
    return Output(None, f"Deleted the fund {args.fund}.")
