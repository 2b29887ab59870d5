"""Keeps a running server open to its owner after the hub has renamed them.

The hub tells a server whose it is once, by login, as it starts. From a rename on, it describes the
owner's rights by the new login, and the server would refuse them.
"""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import quote


def follow_login(server: Any, login: str | None) -> None:
    """`server` is Jupyter's application, and `login` its owner's as the service now has it."""
    old = os.environ.get("JUPYTERHUB_USER")
    if not old or not login or login == old:
        return
    os.environ["JUPYTERHUB_USER"] = login
    server.log.info("fracspawner: this server's owner was renamed from %s to %s", old, login)
    extensions = [app for apps in server.extension_manager.extension_apps.values() for app in apps]
    for part in (server, server.identity_provider, *extensions):
        if auth := getattr(part, "hub_auth", None):
            auth.access_scopes = {_renamed(scope, old, login) for scope in auth.access_scopes}
            auth.cache.clear()
        if url := getattr(part, "hub_activity_url", None):
            part.hub_activity_url = f"{url.rpartition('/users/')[0]}/users/{quote(login)}/activity"


def _renamed(scope: str, old: str, new: str) -> str:
    """Such as `access:servers!user=ada` or `access:servers!server=ada/`."""
    name, _, target = scope.partition("=")
    user, slash, server_name = target.partition("/")
    is_theirs = name.endswith(("!user", "!server")) and user == old
    return f"{name}={new}{slash}{server_name}" if is_theirs else scope
