"""Whether merged Helm values give the hub a real login and an admin."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from fracspawner.settings.helm import at, entries_at

_CLASS = "hub.config.JupyterHub.authenticator_class"
_PROVES_NO_NAME = re.compile(
    r"dummy|tmp|shared-password|.*\.(dummy|tmp|sharedpassword)authenticator", re.IGNORECASE
)
_ADMIN_TRAITS = ("admin_users", "admin_groups")


def warnings(values: dict[str, Any]) -> Iterator[str]:
    """What a script or an existing Secret may set is taken on trust."""
    if at(values, "hub.existingSecret"):
        return
    scripts = str([at(values, "hub.extraConfig"), at(values, "hub.extraFiles")])
    login = str(at(values, _CLASS, "dummy"))
    if _PROVES_NO_NAME.fullmatch(login) and "authenticator_class" not in scripts:
        yield (
            f"{_CLASS}: with {login}, people can log in under any name and spend its credits; "
            "set a real login, as in example.yaml"
        )
    if not (_names_an_admin(values) or any(trait in scripts for trait in _ADMIN_TRAITS)):
        yield "hub.config.Authenticator.admin_users: none is given, so nobody can manage the hub"


def _names_an_admin(values: dict[str, Any]) -> bool:
    sections = entries_at(values, "hub.config").values()
    if any(at(section, trait) for section in sections for trait in _ADMIN_TRAITS):
        return True
    return any(
        at(role, "name", key) == "admin" and (at(role, "users") or at(role, "groups"))
        for key, role in entries_at(values, "hub.loadRoles").items()
    )
