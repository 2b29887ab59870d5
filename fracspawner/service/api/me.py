"""The route that tells callers who they are, and what the hub has."""

from __future__ import annotations

from fracspawner.messages.console import Me, ProfileView, Standing
from fracspawner.service.api.routing import Call, route
from fracspawner.service.cards import inventory
from fracspawner.service.courses import members
from fracspawner.service.courses.permissions import Access, Caller
from fracspawner.settings.resources import Profile
from fracspawner.store.tables import Card, Course
from fracspawner.store.transaction import Tx
from fracspawner.units import format_size, parse_size_mib


def _ranges(profile: Profile) -> dict[str, dict[str, str | float]]:
    written = profile.model_dump()
    keys = ("vram", "compute", "cpu", "ram")
    return {
        key: {part: _in_gib(value) for part, value in written[key].items()}
        for key in keys
        if isinstance(written[key], dict)
    }


def _in_gib(value: str | float) -> str | float:
    """A size, where that loses nothing."""
    if isinstance(value, str) and (mib := parse_size_mib(value)) % 256 == 0:
        return format_size(mib)
    return value


def me_view(tx: Tx, caller: Caller) -> Me:
    own = members.courses_of(tx, caller.name, caller.groups, archived_too=True)
    roles = {course.id: role.value for course, role in own}
    courses = tx.all(Course, order=Course.id) if caller.admin else [course for course, _ in own]
    standing = {x: Standing(id=x.id, name=x.name, role=roles.get(x.id)) for x in courses}
    return Me(
        name=caller.name,
        admin=caller.admin,
        courses=[standing[each] for each in courses if each.archived_at is None],
        archived_courses=[standing[each] for each in courses if each.archived_at is not None],
        simulated=tx.first(Card, inventory.HELD, Card.simulated.is_(True)) is not None,
        profiles=[
            ProfileView(
                id=key,
                name=profile.name or key,
                has_slice=profile.has_slice,
                restricted=profile.restricted,
                included=profile.included,
                ranges=_ranges(profile),
            )
            for key, profile in tx.settings.profiles.items()
        ],
        autostop=tx.settings.autostop.model_dump(),
    )


@route("GET", "me", Access.USER)
async def read_me(call: Call) -> Me:
    """The caller's name and courses, and the hub's profiles."""
    return await call.runner.read(me_view, call.caller)
