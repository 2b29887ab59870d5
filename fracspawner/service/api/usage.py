"""Routes for reports: usage, who will run out, and metrics."""

from __future__ import annotations

import asyncio
import csv
import io
from contextlib import nullcontext, suppress

from fracspawner.messages.console import Outlook, Usage, UsageQuery
from fracspawner.service.api.routing import Call, File, route
from fracspawner.service.courses import permissions
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import metrics, outlook, usage
from fracspawner.store.database import Unavailable
from fracspawner.store.tables import Course
from fracspawner.store.transaction import Tx

_ACROSS_COURSES = asyncio.Lock()
"""These can take seconds. One at a time leaves a reporting thread for the live pages."""
_FORMULA_MARKS = tuple("=+-@＝＋－＠")


@route("GET", "usage", Access.STAFF)
async def read_usage(call: Call, query: UsageQuery) -> list[Usage] | File:
    """Usage by user, course, department or day, of the courses that the caller is staff of."""

    def work(tx: Tx) -> list[Usage] | File:
        ids = None if call.caller.admin else permissions.staffed_courses(tx, call.caller)
        if query.course is not None:
            permissions.check(tx, call.caller, Access.STAFF, query.course)
            ids = [query.course]
        rows = usage.report(tx, query, ids)
        if query.format == "json":
            return rows
        parts = ("usage", query.course, "by", query.by, query.start, query.end)
        name = "-".join(str(part) for part in parts if part)
        return File(content=_csv(rows), content_type="text/csv; charset=utf-8", name=f"{name}.csv")

    async with nullcontext() if query.course else _ACROSS_COURSES:
        return await call.runner.read_slow(work)


def _csv(rows: list[Usage]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Usage.model_fields)
    for row in rows:
        name, *numbers = row.model_dump().values()
        figures = ("" if x is None else f"{x:.6f}".rstrip("0").rstrip(".") for x in numbers)
        writer.writerow([_as_text(name), *figures])
    # Without a byte order mark Excel garbles all but ASCII; with one, simple readers trip.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _as_text(name: str) -> str:
    """No spreadsheet must find a formula in it, even one that splits at semicolons or tabs."""
    marked, opens_cell = [], True
    for char in name:
        marked.append(f"'{char}" if opens_cell and char in _FORMULA_MARKS else char)
        opens_cell = char in ";\t\r\n" or (opens_cell and (char.isspace() or char == '"'))
    return "".join(marked)


@route("GET", "courses/{course_id}/outlook", Access.STAFF)
async def read_outlook(call: Call, course_id: str) -> Outlook:
    """Who will run out of credits at their present pace, and when the budget will."""
    return await call.runner.read_slow(lambda tx: outlook.outlook(tx, tx.need(Course, course_id)))


@route("GET", "metrics", Access.MONITOR)
async def read_metrics(call: Call) -> File:
    """For Prometheus. They name no user."""
    found = None
    with suppress(Unavailable):
        found = await call.runner.read(metrics.gather, call.service.activity)
    return File(content=metrics.render(found), content_type=metrics.CONTENT_TYPE)
