"""Whether merged Helm values give the hub a real login and an admin."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from fracspawner.settings.helm import at, entries_at, leaves

_CLASS = "hub.config.JupyterHub.authenticator_class"
_PROVES_NO_NAME = re.compile(
    r"dummy|tmp|shared-password|(.*\.)?(dummy|tmp|sharedpassword)authenticator", re.IGNORECASE
)
_ADMIN_TRAITS = ("admin_users", "admin_groups")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_SETS_LOGIN = re.compile(r"""authenticator_class\s*=\s*["']?([\w.-]*)""")


def warnings(values: dict[str, Any]) -> Iterator[str]:
    """What a script computes, and what an existing Secret may set, is taken on trust."""
    files = [at(values, "hub.extraConfig"), at(values, "hub.extraFiles")]
    scripts = _COMMENT.sub("", "\n".join(str(text) for _, text in leaves(files)))
    has_secret = bool(at(values, "hub.existingSecret"))
    in_values = at(values, _CLASS, "" if has_secret else "dummy")
    login = str([in_values, *_SETS_LOGIN.findall(scripts)][-1])
    if _PROVES_NO_NAME.fullmatch(login):
        yield (
            f"{_CLASS}: with {login}, people can log in under any name and spend its credits; "
            "set a real login, as in example.yaml"
        )
    in_scripts = any(trait in scripts for trait in _ADMIN_TRAITS)
    if not (has_secret or in_scripts or _names_an_admin(values)):
        yield "hub.config.Authenticator.admin_users: none is given, so nobody can manage the hub"


def _names_an_admin(values: dict[str, Any]) -> bool:
    """One who is named for a login that proves no name is of no use under a real one."""
    config = entries_at(values, "hub.config")
    sections = [each for name, each in config.items() if not _PROVES_NO_NAME.fullmatch(name)]
    if any(at(section, trait) for section in sections for trait in _ADMIN_TRAITS):
        return True
    return any(
        at(role, "name", key) == "admin" and (at(role, "users") or at(role, "groups"))
        for key, role in entries_at(values, "hub.loadRoles").items()
    )
