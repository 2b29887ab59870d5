"""`fracspawner admin courses`."""

from __future__ import annotations

from argparse import Namespace

from fracspawner.cli.admin.actions import COURSE, YES, Actions, argument, flag, given, setting
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, fields, table, table_lines
from fracspawner.errors import UserError

actions = Actions("List, create, change, archive, copy and delete courses.")
_SETTING = "a key of the course's settings, such as budget=500. The value may be JSON"


@actions.add("list", flag("--archived", "list archived courses instead"))
def list_courses(client: Client, args: Namespace) -> Output:
    """List the courses that you are staff of; for an admin, all."""
    courses = client.get(["courses"], **given(args, "archived"))
    return table(courses, "id name students spent booked remaining", "There are no courses.")


@actions.add("show", COURSE)
def show(client: Client, args: Namespace) -> Output:
    """Show a course's totals and settings."""
    course = client.get(["courses", args.course])
    totals = {key: course[key] for key in ("id", "students", "spent", "booked", "remaining")}
    return Output(course, fields({**totals, **course["settings"]}))


@actions.add(
    "create",
    COURSE,
    argument("settings", _SETTING, nargs="*", type=setting, metavar="KEY=VALUE"),
    argument("--instructor", "may be repeated", action="append", default=[], metavar="LOGIN"),
    flag("--close-automatic", 'stop the automatic "Everyone" course from taking everyone'),
)
def create(client: Client, args: Namespace) -> Output:
    """Create a course."""
    body = {"instructors": args.instructor, **dict(args.settings), **given(args, "close_automatic")}
    course = client.call("POST", ["courses"], {**body, "id": args.course})
    return Output(course, f"Created the course {course['id']}.")


@actions.add(
    "set", COURSE, argument("settings", _SETTING, nargs="+", type=setting, metavar="KEY=VALUE")
)
def change(client: Client, args: Namespace) -> Output:
    """Change the settings given, and no others. KEY=null puts one back to its default."""
    changes = dict(args.settings)
    course = client.call("PATCH", ["courses", args.course], changes)
    return Output(course, fields({key: course["settings"].get(key) for key in changes}))


@actions.add("archive", COURSE, flag("--preview", "say what it would end, and change nothing"))
def archive(client: Client, args: Namespace) -> Output:
    """Close a course and keep its history. Its servers stop, and its labs are cancelled."""
    closing = client.call("GET" if args.preview else "POST", ["courses", args.course, "archive"])
    ended = {x: closing[x] for x in ("servers", "places_in_line", "labs_to_cancel", "labs_to_end")}
    first = "Archiving would end these." if args.preview else f"Archived the course {args.course}."
    return Output(closing, [first, *fields(ended)])


@actions.add("reopen", COURSE)
def reopen(client: Client, args: Namespace) -> Output:
    """Reopen an archived course. Its cancelled labs stay cancelled."""
    client.call("DELETE", ["courses", args.course, "archive"])
    return Output(None, f"The course {args.course} is open.")


@actions.add(
    "copy",
    COURSE,
    argument("id", "the new course's id", metavar="NEW"),
    argument("--name", "its title; by default, the original's"),
    argument("--weeks", "how much later every date is; by default, 52", type=int),
    flag("--no-labs", "leave the labs out"),
    flag("--preview", "say what it would have, and make nothing"),
)
def copy(client: Client, args: Namespace) -> Output:
    """Make next term's course, with the same settings, staff and labs, and no students."""
    route = ["courses", args.course, "copy", *(["preview"] if args.preview else [])]
    body = {**given(args, "id", "name", "weeks"), "labs": not args.no_labs}
    made = client.call("POST", route, body)
    lines = [f"{'Would create' if args.preview else 'Created'} the course {made['id']}."]
    if made["quota"]:
        lines.append(f"Its quota ends on {made['quota'][-1]['after']}.")
    if made["labs"]:
        lines += table_lines(made["labs"], "start title left_out")
    return Output(made, [*lines, *made["notes"]])


@actions.add("delete", COURSE, YES)
def delete(client: Client, args: Namespace) -> Output:
    """Delete a course that was never used."""
    if not args.yes:
        raise UserError("This deletes the course's settings and members. To go ahead, add --yes.")
    client.call("DELETE", ["courses", args.course])
    return Output(None, f"Deleted the course {args.course}.")
