"""`fracspawner admin alerts`."""

from __future__ import annotations

import time
from argparse import Namespace

from fracspawner.cli.admin.actions import Actions, argument, flag, given
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, table

actions = Actions("List alerts and their receivers, and send a test.")
_WAIT_FOR_TEST_S = 180


@actions.add(
    "list", argument("--course", "only this course's"), flag("--all", "include cleared ones")
)
def list_alerts(client: Client, args: Namespace) -> Output:
    """List the alerts that stand, newest first."""
    alerts = client.get_all(["alerts"], standing=not args.all, course=args.course)
    columns = "raised cleared kind message" if args.all else "raised kind message"
    return table(alerts, columns, "There are no alerts.")


@actions.add("receivers", argument("--course", "this course's webhooks and staff"))
def receivers(client: Client, args: Namespace) -> Output:
    """List who is sent alerts, and how that is going."""
    found = client.get(["courses", args.course, "receivers"] if args.course else ["receivers"])
    columns = "id name kind address last_sent waiting given_up problem"
    return table(found, columns, "Alerts are sent to nobody.")


@actions.add("test", argument("receiver", "its id; by default, all of the admins'", nargs="?"))
def test(client: Client, args: Namespace) -> Output:
    """Send a test, and wait to see whether it arrives."""
    found = client.call("POST", ["receivers", "test"], given(args, "receiver"))
    ids, until = {each["id"] for each in found}, time.monotonic() + _WAIT_FOR_TEST_S
    while any(each["testing"] for each in found) and time.monotonic() < until:
        time.sleep(1)
        found = [each for each in client.get(["receivers"]) if each["id"] in ids]
    problems = ["Not sent yet." if each["testing"] else each["problem"] for each in found]
    lines = [f"{each['name']}: {problem or 'Sent.'}" for each, problem in zip(found, problems)]
    return Output(found, lines, failed=any(problems))
