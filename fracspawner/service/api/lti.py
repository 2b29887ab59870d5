"""Routes for the learning platform: its launches, and the links from its courses to ours."""

from __future__ import annotations

import asyncio

from sqlalchemy import select
from tornado import web

from fracspawner.lti.tool_key import ToolKey
from fracspawner.messages.lti import CourseLink, Launch, PlatformCourseView
from fracspawner.messages.public import Page
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import archived, launches, platform_courses
from fracspawner.service.courses.permissions import Access
from fracspawner.store.tables import PlatformCourse
from fracspawner.store.transaction import Tx


class KeySetHandler(web.RequestHandler):
    """The public half of the service's key. The platform reads it, and has no token."""

    async def get(self) -> None:
        state_dir = self.settings["service"].settings.service.state_dir
        key = await asyncio.to_thread(ToolKey.load, state_dir)
        self.finish({"keys": [key.public_jwk]})


@route("POST", "spawner/launch", Access.SPAWNER)
async def take_launch(call: Call, body: Launch) -> None:
    """Someone has logged in from a course of the learning platform."""
    # Or a new account with a deleted person's login would be enrolled as them, and then dropped.
    await call.service.follower.try_to_confirm([body.user])
    await call.runner.write(launches.take, body)
    call.service.review_wanted.set()


@route("GET", "platform-courses", Access.ADMIN)
async def list_platform_courses(call: Call, query: Page) -> list[PlatformCourseView]:
    """The learning platform's courses that anyone has launched from, newest first."""
    newest = select(PlatformCourse).order_by(PlatformCourse.id.desc())
    page = newest.limit(query.limit).offset(query.offset)
    return await call.runner.read(lambda tx: platform_courses.views(tx, tx.run(page)))


@route("GET", "courses/{course_id}/platform-courses", Access.INSTRUCTOR)
async def list_linked_courses(call: Call, course_id: str) -> list[PlatformCourseView]:
    """The learning platform's courses that are linked to this one."""
    return await call.runner.read(
        lambda tx: platform_courses.views(tx, platform_courses.linked_to(tx, course_id))
    )


@route("PUT", "platform-courses/{platform_course_id}/link", Access.ADMIN)
async def link_course(call: Call, platform_course_id: str, body: CourseLink) -> PlatformCourseView:
    """Have its launches enrol people in this course from now on."""
    return await call.runner.write(_link, call, platform_course_id, body.course)


@route("DELETE", "platform-courses/{platform_course_id}/link", Access.ADMIN)
async def unlink_course(call: Call, platform_course_id: str) -> PlatformCourseView:
    """Have its launches enrol nobody. Those who are in the course stay."""
    return await call.runner.write(_link, call, platform_course_id, None)


def _link(tx: Tx, call: Call, platform_course_id: str, course_id: str | None) -> PlatformCourseView:
    row, course = platform_courses.find(tx, platform_course_id), tx.course(course_id)
    call.check_version(platform_courses.version(row), "This link")
    archived.check_open(course)
    platform_courses.link(tx, row, course)
    return platform_courses.views(tx, [row])[0]
