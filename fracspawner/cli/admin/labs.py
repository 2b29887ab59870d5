"""`fracspawner admin labs`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from fracspawner.cli.admin.actions import COURSE, Actions, argument, flag, given
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, cell, count, table, table_lines

actions = Actions("List, schedule, extend, end and cancel labs.")
_LAB = argument("lab", "its id, from `labs list`", type=int)
_COLUMNS = "id course start minutes state seats cost title"
_NEW_LAB = (
    "start minutes profile title section notebook weekly_until skip exam course_pays hub_wide"
)


def _route(args: Namespace, *rest: str) -> list[object]:
    return ["courses", args.course, "labs", args.lab, *rest]


@actions.add(
    "list",
    argument("course", "by default, all your courses", nargs="?"),
    argument("--when", "by default, coming", choices=["coming", "past", "all"]),
)
def list_labs(client: Client, args: Namespace) -> Output:
    """List labs."""
    route = ["labs"] if args.course is None else ["courses", args.course, "labs"]
    return table(client.get_all(route, when=args.when), _COLUMNS, "There are no such labs.")


@actions.add("seats", COURSE, _LAB)
def seats(client: Client, args: Namespace) -> Output:
    """Show how each seat of a lab stands."""
    live = client.get(_route(args, "seats"))
    pool = " pool" if live["lab"].get("split") else ""
    return Output(live, table_lines(live["seats"], f"user state{pool} start end charged"))


@actions.add(
    "schedule",
    COURSE,
    argument("--start", "now, or such as 2027-09-16T10:05 in the course's zone", required=True),
    argument("--minutes", "its length", type=int, required=True),
    argument("--profile", "the profile's id", required=True),
    argument("--title", "what students see it as"),
    argument("--section", "only the students of this section"),
    argument("--notebook", "the file to open"),
    argument("--weekly-until", "repeat it each week up to this day", metavar="DATE"),
    argument("--skip", "a day with no lab; may be repeated", action="append", metavar="DATE"),
    flag("--exam", "move every student's server onto its seat"),
    flag("--course-pays", "seats do not count against students' quotas"),
    flag("--hub-wide", "for every user of the hub"),
    flag("--preview", "say what it would take, and book nothing"),
)
def schedule(client: Client, args: Namespace) -> Output:
    """Schedule a lab, once or weekly."""
    route = ["courses", args.course, "labs", *(["preview"] if args.preview else [])]
    lab = client.call("POST", route, given(args, *_NEW_LAB.split()))
    takes = (
        f"{count(lab['seats'], 'seat')} on {count(len(lab['dates']), 'date')}, "
        f"for at most {cell(lab['cost'])} credits"
    )
    if not args.preview:
        return Output(lab, [f"Scheduled lab {cell(lab['ids'])}: {takes}.", *_split_lines(lab)])
    verdict = lab["refusal"]["message"] if lab["refusal"] else "It can be booked."
    lines = [f"It would take {takes}. {verdict}", *_split_lines(lab)]
    return Output(lab, lines, failed=bool(lab["refusal"]))


def _split_lines(preview: dict[str, Any]) -> list[str]:
    rows = [
        {**part, "start": date["start"], "device": part["device"]["name"]}
        for date in preview["dates"]
        for part in date.get("split", ())
    ]
    return table_lines(rows, "start pool device seats cards") if rows else []


@actions.add("extend", COURSE, _LAB, argument("minutes", "how many more", type=int))
def extend(client: Client, args: Namespace) -> Output:
    """Make a lab longer."""
    lab = client.call("POST", _route(args, "extend"), given(args, "minutes"))
    return Output(lab, f"Lab {lab['id']} now ends at {cell(lab['end'])}.")


@actions.add(
    "end",
    COURSE,
    _LAB,
    flag("--keep-windows", "let students within a window of their own go on"),
    flag("--cancel-later-windows", "also take away the windows that have not begun"),
)
def end(client: Client, args: Namespace) -> Output:
    """Stop a lab's servers now."""
    body = given(args, "keep_windows", "cancel_later_windows")
    lab = client.call("POST", _route(args, "end"), body)
    return Output(lab, table_lines([lab], _COLUMNS))


@actions.add("cancel", COURSE, _LAB, flag("--following", "the later dates of a weekly lab too"))
def cancel(client: Client, args: Namespace) -> Output:
    """Cancel a lab that has not started."""
    client.call("DELETE", _route(args), **given(args, "following"))
    later = ", with its later dates" if args.following else ""
    return Output(None, f"Lab {args.lab} is cancelled{later}.")
