"""A course's class list, as the learning platform has it."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass

from fracspawner import roster
from fracspawner.errors import Refused
from fracspawner.lti import claims
from fracspawner.lti.platform import Member, PlatformClient
from fracspawner.lti.tool_key import ToolKey
from fracspawner.messages.console import ClassList
from fracspawner.messages.lti import MembersService
from fracspawner.messages.reasons import Reason
from fracspawner.roster.enrol import Enrolment
from fracspawner.service.courses import enrolments, platform_courses
from fracspawner.settings import Settings
from fracspawner.store.transaction import Tx

_NO_LINE = 0
"""A member is on no line of a file."""
_UNNAMED = (
    "The platform gives no login for some students. If they are in the course already, they are "
    "among those to be removed."
)


@dataclass(frozen=True)
class Sources:
    services: list[MembersService]
    enrolled: frozenset[str]
    """The logins of the course's present members."""


@dataclass(frozen=True)
class _PlatformRoster(roster.Roster):
    with_sections: frozenset[str] = frozenset()

    def gives_sections_of(self, login: str) -> bool:
        return login in self.with_sections


def sources_of(tx: Tx, course_id: str) -> Sources:
    """Refused unless every linked course can be asked, since its students would be removed."""
    rows = platform_courses.linked_to(tx, course_id)
    if not rows:
        message = "The course is not linked to a course of the learning platform."
        raise Refused(Reason.CANNOT_SYNCHRONISE, message, 409)
    for row in rows:
        if why := platform_courses.why_not_synchronised(tx, row):
            raise Refused(Reason.CANNOT_SYNCHRONISE, f"{row.title}: {why}", 409)
    services = [
        MembersService(
            url=row.members_url,
            client_id=row.client_id,
            resource_link=row.resource_link,
            login_claim=row.login_claim,
        )
        for row in rows
    ]
    enrolled = (user for user, each in enrolments.read(tx, course_id).items() if each.role)
    return Sources(services, frozenset(enrolled))


async def fetch(sources: Sources, given: ClassList, settings: Settings) -> roster.Roster:
    key = await asyncio.to_thread(ToolKey.load, settings.service.state_dir)
    with closing(PlatformClient(settings.lti, key)) as client:
        listed = [
            (member, service.login_claim)
            for service in sources.services
            for member in await client.members(service)
        ]
    options = roster.Options(
        ignore_sections=given.ignore_sections,
        drop_domain=given.drop_domain,
        lowercase=settings.service.lowercase_logins,
    )
    names = settings.lti.username_map
    return await asyncio.to_thread(as_roster, listed, sources.enrolled, options, names)


def as_roster(
    listed: list[tuple[Member, str]],
    enrolled: Collection[str],
    options: roster.Options,
    username_map: Mapping[str, str],
) -> roster.Roster:
    """`listed` has each member with the claim that holds their login."""
    found = Enrolment(options, repeats_expected=True)
    with_sections = Enrolment(options, repeats_expected=True)
    for member, login_claim in listed:
        if login := claims.login_of(member, login_claim):
            login = username_map.get(login.lower(), login)
        else:
            login = _known_id(member, enrolled, options, username_map)
        name, role = claims.plain_text(member.get("name")), claims.role_from(member["roles"])
        status = claims.plain_text(member.get("status") or "Active").lower()
        if status != "active":
            found.skip(_NO_LINE, "inactive", f"their status is {status}", login or name)
        elif role is None:
            found.skip(_NO_LINE, "not_student", "they are neither student nor staff", login or name)
        elif role != "student":
            found.skip(_NO_LINE, "staff", "staff join by their own launch", login or name)
        elif login is None:
            found.skip(
                _NO_LINE, "no_login", f"the platform does not give their {login_claim}", name
            )
        else:
            custom = {} if options.ignore_sections else claims.custom_fields_of(member)
            sections = claims.sections_from(custom)
            found.add(_NO_LINE, login, name, tuple(sections or ()))
            if sections is not None:
                with_sections.add(_NO_LINE, login)
    if not found.students:
        why = "".join(f" {each.who}: {each.message}." for each in found.skipped[-3:])
        message = f"The platform lists no students with a login, so nothing was changed.{why}"
        raise Refused(Reason.CANNOT_SYNCHRONISE, message, 409)
    told = frozenset(student.login for student in with_sections.students)
    return _PlatformRoster(
        "platform",
        tuple(sorted(found.students, key=lambda student: student.login)),
        tuple(found.skipped),
        (_UNNAMED,) if any(each.reason == "no_login" for each in found.skipped) else (),
        with_sections=told,
    )


def _known_id(
    member: Member, enrolled: Collection[str], options: roster.Options, names: Mapping[str, str]
) -> str | None:
    """The authenticator logs someone who lacks the claim in under the platform's id for them."""
    user_id = claims.plain_text(member["user_id"])
    user_id = names.get(user_id.lower(), user_id)
    return user_id if (user_id.lower() if options.lowercase else user_id) in enrolled else None
