"""The plugin that The Littlest JupyterHub (TLJH) finds through the entry point `tljh`.

TLJH's installer imports it too, on whichever Python the system has, so it imports little.
"""

from __future__ import annotations

import sys
from importlib import metadata, resources
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from traitlets.config import Config

_OLDEST_PYTHON = (3, 11)


@pluggy.HookimplMarker("tljh")
def tljh_custom_jupyterhub_config(c: Config) -> None:
    """Keep the hub's real configuration for `fracspawner.configure`, and change nothing in it.

    TLJH calls this before it reads `jupyterhub_config.d`, whose files may still replace the
    spawner, the services or the roles. So the last of those files calls `configure`.
    """
    if problem := _wrong_python() or _wrong_jupyterhub():
        raise SystemExit(f"fracspawner: {problem}")
    from fracspawner.spawner.config import tljh

    tljh.remember(c)


def _wrong_python() -> str | None:
    if sys.version_info >= _OLDEST_PYTHON:
        return None
    return (
        "this hub runs on Python {}.{}, and needs {}.{} or newer. ".format(
            *sys.version_info[:2], *_OLDEST_PYTHON
        )
        + "Install TLJH on Ubuntu 24.04 or Debian 12, or remove fracspawner with "
        f"`sudo {sys.executable} -m pip uninstall fracspawner`."
    )


def _wrong_jupyterhub() -> str | None:
    """TLJH starts its hub with `--upgrade-db`, so this is the last moment to keep the database."""
    from packaging.requirements import Requirement

    pins = resources.files("tljh") / "requirements-hub-env.txt"
    installed = metadata.version("jupyterhub")
    for line in pins.read_text().splitlines() if pins.is_file() else []:
        if line.startswith(("jupyterhub>", "jupyterhub<", "jupyterhub=")):
            pin = line.partition("#")[0].strip()
            if not Requirement(pin).specifier.contains(installed, prereleases=True):
                return (
                    f"JupyterHub {installed} is installed, but this TLJH needs {pin}. The hub has "
                    "stopped before upgrading its database. Install fracspawner again with the "
                    f"extra `tljh`: `sudo {sys.executable} -m pip install '.[tljh]'`."
                )
    return None
