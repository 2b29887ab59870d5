"""GPU slices for JupyterHub.

Every user's server imports this package, so it imports nothing heavy until asked to.
"""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from traitlets.config import Config

__version__ = "0.1.0"


def configure(c: Config, settings: str | PathLike[str] | Mapping[str, Any] | None = None) -> None:
    """Wrap the spawner that `c` names, and add the service and its roles.

    Call it last in `jupyterhub_config.py`. `settings` is a YAML file or a dict.
    """
    from fracspawner.spawner.configure import configure as configure_hub

    configure_hub(c, settings)


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    from fracspawner.server.app import FracspawnerApp

    return [{"module": "fracspawner.server.app", "app": FracspawnerApp}]
