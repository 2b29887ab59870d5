"""Routes for class lists."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fracspawner import roster
from fracspawner.errors import Refused
from fracspawner.messages.console import ClassList, ListChanges
from fracspawner.messages.reasons import Reason
from fracspawner.service.api.limits import MAX_UPLOAD_BYTES
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import class_lists, platform_lists
from fracspawner.service.courses.permissions import Access
from fracspawner.service.runtime.hub import HubUnavailable
from fracspawner.units import shown

_READER = ThreadPoolExecutor(1, "class-lists")
_HUB_AWAY = (Reason.HUB_AWAY, "The hub did not answer. Try again soon.", 503)


async def _read(call: Call, course_id: str, given: ClassList) -> roster.Roster | roster.Question:
    if given.platform:
        sources = await call.runner.read_slow(platform_lists.sources_of, course_id)
        return await platform_lists.fetch(sources, given, call.service.settings)
    if given.group is None:
        return await asyncio.wrap_future(
            _READER.submit(class_lists.read, given, call.service.settings)
        )
    try:
        logins = await call.service.hub.group_members(given.group) if given.group else None
    except HubUnavailable:
        raise Refused(*_HUB_AWAY) from None
    if logins is None:
        raise Refused(Reason.NO_SUCH_GROUP, f"The hub has no group {shown(given.group)}.", 404)
    if not logins:
        raise Refused(Reason.EMPTY_GROUP, f"The hub's group {shown(given.group)} has nobody in it.")
    return roster.Roster.from_group(sorted(logins))


@route(
    "POST", "courses/{course_id}/class-list/preview", Access.INSTRUCTOR, max_body=MAX_UPLOAD_BYTES
)
async def preview_list(call: Call, course_id: str, body: ClassList) -> ListChanges:
    """Who a class list would add, remove, move and skip; or a question about its columns."""
    listed = await _read(call, course_id, body)
    if isinstance(listed, roster.Question):
        return class_lists.ask(listed)
    return await call.runner.read_slow(class_lists.preview, course_id, listed, body.add_only)


@route("PUT", "courses/{course_id}/class-list", Access.INSTRUCTOR, max_body=MAX_UPLOAD_BYTES)
async def apply_list(call: Call, course_id: str, body: ClassList) -> ListChanges:
    """Make the changes that the preview shows. Dropped students keep their history."""
    listed = await _read(call, course_id, body)
    if isinstance(listed, roster.Question):
        raise Refused(Reason.WHICH_COLUMN, f"{listed.message} Give `login_column`.", 409)
    changes = await call.runner.write(class_lists.apply, course_id, listed, body)
    call.service.wake.set()
    return changes


@route("GET", "courses/{course_id}/hub-groups", Access.INSTRUCTOR)
async def list_groups(call: Call, course_id: str) -> list[str]:
    """The names of the hub's groups, any of which can be a class list."""
    try:
        return sorted(await call.service.hub.group_names())
    except HubUnavailable:
        raise Refused(*_HUB_AWAY) from None
