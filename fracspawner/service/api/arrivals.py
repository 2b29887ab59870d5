"""Before a route runs: makes sure that its caller's login means the person whose account it is."""

from __future__ import annotations

from contextlib import suppress

from fracspawner.keys import token_digest
from fracspawner.service.api.routing import Route
from fracspawner.service.courses.permissions import Access, Caller
from fracspawner.service.parts import Service
from fracspawner.service.people import accounts
from fracspawner.store.database import Unavailable
from fracspawner.store.transaction import SERVICE_PREFIX

_BY_ROLE = (Access.USER, Access.STAFF, Access.INSTRUCTOR, Access.ADMIN)


async def settle(
    service: Service, route: Route, caller: Caller, token: str | None, path: dict[str, str]
) -> dict[str, str]:
    """Gives the path's values. A running server knows its user by the login that they had when it
    started, for which it is given their present one."""
    if route.access not in _BY_ROLE or not token or caller.name.startswith(SERVICE_PREFIX):
        return path
    with suppress(Unavailable):  # A route that needs the database says so itself.
        await service.follower.arrive_with_token(caller.name, caller.groups, token_digest(token))
    name = path.get("name", caller.name)
    if caller.in_person or name == caller.name:
        return path
    renamed = await service.runner.read(accounts.is_former_login, name, caller.name)
    return {**path, "name": caller.name} if renamed else path
