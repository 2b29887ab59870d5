"""Tells from the hub's request who asked for a start, and whether they chose its options."""

from __future__ import annotations

import json
from typing import Any

from jupyterhub import orm
from jupyterhub.apihandlers.base import APIHandler
from jupyterhub.user import User

from fracspawner.messages.common import SERVICE_NAME


def reuses_anothers_options(handler: Any, owner: str) -> bool:
    """True if someone other than `owner` starts the server and gives no options, as with an admin's
    Start Server. The hub then fills in the owner's last ones. Our service's starts do not count."""
    if not isinstance(handler, APIHandler):
        return False  # The spawn page always sends a choice.
    requester = handler.current_user
    if requester.name == (SERVICE_NAME if isinstance(requester, orm.Service) else owner):
        return False
    body = json.loads(handler.request.body.strip() or "null")
    if isinstance(body, dict) and body.keys() <= {"user_options", "display_name"}:
        return not body.get("user_options")
    return not body


def is_a_guests(handler: Any, server: orm.Spawner | None) -> bool:
    """True if the start is asked for by someone with whom the owner has shared the server."""
    requester = getattr(handler, "current_user", None)
    if not isinstance(requester, User) or requester.admin:
        return False
    shares = requester.all_shared_with_me
    return any(each.spawner is server and each.owner.id != requester.id for each in shares)
