"""Routes for reports: usage, who will run out, and metrics."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext, suppress

from fracspawner.messages.console import Outlook, Usage, UsageQuery
from fracspawner.service.api.routing import Call, File, route
from fracspawner.service.courses import permissions
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import metrics, outlook, spreadsheet, usage
from fracspawner.store.database import Unavailable
from fracspawner.store.tables import Course
from fracspawner.store.transaction import Tx

ACROSS_COURSES = asyncio.Lock()
"""These can take seconds. One at a time leaves a reporting thread for the live pages."""


@route("GET", "usage", Access.STAFF)
async def read_usage(call: Call, query: UsageQuery) -> list[Usage] | File:
    """Usage of the courses that the caller is staff of, by name or over time."""

    def work(tx: Tx) -> list[Usage] | File:
        ids = None if call.caller.admin else permissions.staffed_courses(tx, call.caller)
        if query.course is not None:
            permissions.check(tx, call.caller, Access.STAFF, query.course)
            ids = [query.course]
        rows = usage.report(tx, query, ids)
        if query.format == "json":
            return rows
        cells = (row.model_dump().values() for row in rows)
        content = spreadsheet.to_csv(Usage.model_fields, cells)
        return csv_file(content, "usage", query.course, "by", query.by, query.start, query.end)

    async with nullcontext() if query.course else ACROSS_COURSES:
        return await call.runner.read_slow(work)


def csv_file(content: bytes, *name_parts: object) -> File:
    name = "-".join(str(part) for part in name_parts if part)
    return File(content=content, content_type=spreadsheet.CONTENT_TYPE, name=f"{name}.csv")


@route("GET", "courses/{course_id}/outlook", Access.STAFF)
async def read_outlook(call: Call, course_id: str) -> Outlook:
    """Who will run out of credits at their present pace, and when the budget will."""
    return await call.runner.read_slow(lambda tx: outlook.outlook(tx, tx.need(Course, course_id)))


@route("GET", "metrics", Access.MONITOR)
async def read_metrics(call: Call) -> File:
    """For Prometheus. They name no user."""
    found = None
    with suppress(Unavailable):
        read = call.runner.read if call.service.waits.is_quick else call.runner.read_slow
        waits = await read(call.service.waits.read)
        found = [*await call.runner.read(metrics.gather, call.service.activity), waits]
    return File(content=metrics.render(found), content_type=metrics.CONTENT_TYPE)
