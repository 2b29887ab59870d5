"""Reads what a `jupyterhub_config.py` has set so far, without changing it."""

from __future__ import annotations

import copy
from importlib.metadata import entry_points
from typing import Any

from jupyterhub.spawner import LocalProcessSpawner, Spawner
from traitlets.config import Config
from traitlets.config.loader import LazyConfigValue
from traitlets.utils.importstring import import_item

from fracspawner.errors import UserError
from fracspawner.units import shown


def setting(c: Config, section: str, name: str, default: Any = None) -> Any:
    """Its value, also where it was built up with `append` or `update` on an unset name."""
    if section not in c or name not in c[section]:
        return default
    value = c[section][name]
    if isinstance(value, LazyConfigValue):
        # It remembers the first answer that it gives, so ask a copy.
        return default if default is None else copy.copy(value).get_value(default)
    return value


def class_setting(c: Config, cls: type, name: str, default: Any = None) -> Any:
    """As an instance of `cls` will see it: the section of a subclass wins over its bases'."""
    for section in reversed(sections_of(cls)):
        default = setting(c, section, name, default)
    return default


def spawner_setting(c: Config, name: str, default: Any = None) -> Any:
    return class_setting(c, spawner_class(c), name, default)


def sections_of(spawner: type) -> list[str]:
    """The names under which a class can be configured: its own first, and then its bases'."""
    return [base.__name__ for base in spawner.__mro__ if base.__name__[0].isupper()]


def spawner_class(c: Config) -> type:
    given = chosen = setting(c, "JupyterHub", "spawner_class", LocalProcessSpawner)
    if isinstance(given, str):
        named = {point.name.lower(): point for point in entry_points(group="jupyterhub.spawners")}
        try:
            chosen = named[given.lower()].load() if given.lower() in named else import_item(given)
        except ImportError as error:
            raise UserError(f"c.JupyterHub.spawner_class: cannot load {given!r}: {error}") from None
    if not (isinstance(chosen, type) and issubclass(chosen, Spawner)):
        raise UserError(f"c.JupyterHub.spawner_class: got {shown(given)}; expected a Spawner")
    return chosen
