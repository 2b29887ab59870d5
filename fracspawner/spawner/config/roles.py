"""The hub's permissions for the service, for people and for their servers: the fewest that work.

Everything is added to what the admin has already granted.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import jupyterhub
from jupyterhub.roles import get_default_roles
from traitlets.config import Config

from fracspawner.messages.common import METRICS_SCOPE, SERVICE_NAME, STAFF_SCOPE
from fracspawner.settings import Settings
from fracspawner.spawner.config.reading import sections_of, setting

ACCESS_SCOPE = f"access:services!service={SERVICE_NAME}"


def service_scopes(settings: Settings) -> list[str]:
    return [
        "list:users",
        "read:users",  # For an account's creation time, by which a rename is told.
        "read:servers",
        "admin:server_state",
        "delete:servers",
        "start:servers" if jupyterhub.version_info >= (6,) else "servers",
        "list:groups",
        "read:groups",
        *(["admin:users"] if settings.service.create_users else []),
    ]


def grant(c: Config, settings: Settings, spawner: type) -> None:
    c.JupyterHub.custom_scopes = {
        **setting(c, "JupyterHub", "custom_scopes", {}),
        STAFF_SCOPE: {"description": "Use your role in a course, if you have one."},
        METRICS_SCOPE: {"description": "Read fracspawner's metrics."},
    }
    roles = [dict(role) for role in setting(c, "JupyterHub", "load_roles", [])]
    for_people = [ACCESS_SCOPE, STAFF_SCOPE]
    if jupyterhub.version_info >= (6,) and not any(_sets_scopes(role, "user") for role in roles):
        extra = setting(c, "JupyterHub", "extra_user_scopes", set())
        c.JupyterHub.extra_user_scopes = {*extra, *for_people}
    else:
        _extend(roles, "user", for_people)
    _extend(roles, "server", [ACCESS_SCOPE])
    scopes = service_scopes(settings)
    roles.append({"name": SERVICE_NAME, "scopes": scopes, "services": [SERVICE_NAME]})
    c.JupyterHub.load_roles = roles
    # These take the place of the `server` role wherever they are set.
    for section in sections_of(spawner):
        if own := setting(c, section, "server_token_scopes", []):
            c[section].server_token_scopes = _with_access(own)


def _sets_scopes(role: dict[str, Any], name: str) -> bool:
    return role.get("name") == name and "scopes" in role


def _extend(roles: list[dict[str, Any]], name: str, scopes: list[str]) -> None:
    role = next((role for role in roles if role.get("name") == name), None)
    if role is None:
        roles.append(role := {"name": name})
    stock = next(role["scopes"] for role in get_default_roles() if role["name"] == name)
    role["scopes"] = _joined(role.get("scopes", stock), scopes)


def _with_access(own: Any) -> Any:
    if not callable(own):
        return _joined(own, [ACCESS_SCOPE])

    async def server_token_scopes(spawner: Any) -> list[str]:
        scopes = own(spawner)
        scopes = await scopes if inspect.isawaitable(scopes) else scopes
        return _joined(scopes, [ACCESS_SCOPE]) if scopes else []

    return server_token_scopes


def _joined(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
