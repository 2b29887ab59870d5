"""What `configure` does differently in The Littlest JupyterHub (TLJH).

TLJH gives each file of `jupyterhub_config.d` an empty `c`, and merges it into the hub's afterwards.
The spawner, the services and the roles are only in the hub's, which the plugin hands over.
"""

from __future__ import annotations

import subprocess
import sys
import traceback
from pathlib import Path

from traitlets.config import Config

from fracspawner.errors import UserError

_hubs_config: Config | None = None


def remember(c: Config) -> None:
    global _hubs_config
    _hubs_config = c


def calling_file() -> Path | None:
    """The file of TLJH's `jupyterhub_config.d` that is being run. None on any other hub."""
    if "tljh.config" not in sys.modules:
        return None
    folder = Path(sys.modules["tljh.config"].CONFIG_DIR, "jupyterhub_config.d").absolute()
    running = (Path(frame.filename) for frame in traceback.extract_stack())
    return next((file for file in running if file.parent == folder), None)


def whole_config(c: Config, file: Path) -> Config:
    """The hub's configuration, with what `file` has set on its own `c` moved into it."""
    if _hubs_config is None:
        raise UserError(
            "TLJH has not loaded fracspawner's plugin. Install fracspawner into the hub's "
            f"environment again: `sudo {sys.executable} -m pip install '.[tljh]'`."
        )
    # TLJH passes over hidden files, as a shell does.
    last = max(each.name for each in file.parent.glob("[!.]*.py"))
    if last > file.name:
        raise UserError(
            f"{file} calls fracspawner.configure, but {last} is read after it and could undo it. "
            f"Rename one of them, so that {file.name} comes last in alphabetical order."
        )
    _hubs_config.merge(c)
    c.clear()  # TLJH would merge it once more, over what `configure` adds.
    return _hubs_config


def settings_path(given: Path, file: Path) -> Path:
    """A relative path is in TLJH's `config` folder, unless the hub's working directory has it."""
    return given if given.exists() else file.parent.parent / given


def check_devices() -> None:
    """The agents are children of the hub, and see only the devices that its unit does."""
    command = ["systemctl", "show", "--property=PrivateDevices", "--value", "jupyterhub"]
    try:
        private = subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return
    if private.strip() == "yes":
        raise UserError(
            "the hub's unit has PrivateDevices=yes, which hides the cards. Run `sudo systemctl "
            "edit jupyterhub`, add the lines `[Service]` and `PrivateDevices=no`, and restart it."
        )
