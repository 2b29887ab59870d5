"""Reads what the hub's configuration says of logins: how they are spelt, and when they expire."""

from __future__ import annotations

from importlib.metadata import entry_points

import jupyterhub
from jupyterhub.auth import Authenticator
from traitlets.config import Config
from traitlets.utils.importstring import import_item

from fracspawner.spawner.config.reading import class_setting, sections_of, setting


def starts_need_fresh_login(c: Config) -> bool:
    """True if the hub refuses to start a server, such as a lab's seat, for a user whose login it
    cannot refresh."""
    authenticator = authenticator_class(c)
    sections = sections_of(authenticator)

    def is_on(name: str, default: bool) -> bool:
        if isinstance(fixed := getattr(authenticator, name, None), bool):
            return fixed
        return bool(class_setting(c, authenticator, name, default))

    oauth_with_state = "OAuthenticator" in sections and is_on("enable_auth_state", False)
    strict = jupyterhub.version_info < (6, 1) or is_on("auth_refresh_strict", False)
    return strict and is_on("refresh_pre_spawn", oauth_with_state)


def username_map(c: Config) -> dict[str, str]:
    return dict(class_setting(c, authenticator_class(c), "username_map", {}))


def authenticator_class(c: Config) -> type:
    """The base class if the one that is set cannot be loaded, which the hub will report itself."""
    chosen = setting(c, "JupyterHub", "authenticator_class", "default")
    if isinstance(chosen, str):
        named = {
            each.name.lower(): each for each in entry_points(group="jupyterhub.authenticators")
        }
        try:
            chosen = (
                named[chosen.lower()].load() if chosen.lower() in named else import_item(chosen)
            )
        except ImportError:
            return Authenticator  # type: ignore[no-any-return]
    return chosen if isinstance(chosen, type) else Authenticator
