"""`configure`'s part for a hub whose servers run on its own machine."""

from __future__ import annotations

import os
import re
import stat
import tempfile
from pathlib import Path

from traitlets.config import Config

from fracspawner.backends.local.keeper import built_keeper
from fracspawner.errors import UserError
from fracspawner.settings import Settings
from fracspawner.slice import built_library
from fracspawner.spawner.config.reading import spawner_class, spawner_setting
from fracspawner.spawner.deployment import with_service
from fracspawner.spawner.mixin import FracMixin

# An agent's socket goes inside, and a socket's whole path may have 107 bytes.
_LONGEST_RUN_DIR = 60


def wire(c: Config, settings: Settings) -> tuple[Settings, dict[str, str]]:
    if settings.fleet not in (None, "local"):
        raise UserError(f"fleet: got {settings.fleet!r}; expected local, with this hub's spawner")
    # An admin's own subclass of ours may have another way to find the account.
    ours = issubclass(spawner_class(c), FracMixin)
    if not ours and spawner_setting(c, "dynamic_users"):
        raise UserError(
            "c.SystemdSpawner.dynamic_users: got True; expected False, since a slice's files "
            "must belong to an account that exists before the server starts"
        )
    return with_run_dir(settings).model_copy(update={"fleet": "local"}), {}


def with_run_dir(settings: Settings) -> Settings:
    """Check that slices can be made on this machine, and make the folder for them."""
    for key, pool in settings.pools.items():
        if not pool.measured:
            raise UserError(
                f"pools.{key}.places: expected no such key, since only Kubernetes gives out "
                "devices by their resource"
            )
    for vendor in {"nvidia", *(pool.vendor for pool in settings.pools.values())}:
        built_library(vendor)
    built_keeper()
    run_dir = (settings.service.run_dir or _default_run_dir(settings.service.port)).absolute()
    try:
        _prepare(run_dir)
    except OSError as error:
        raise UserError(f"service.run_dir: cannot use {run_dir}: {error.strerror}") from None
    return with_service(settings, run_dir=run_dir)


def _default_run_dir(port: int) -> Path:
    # Not /run, which is usually mounted noexec, nor /tmp, which a unit may have to itself.
    if os.geteuid() == 0:
        return Path(f"/var/lib/fracspawner-run/{port}")
    return Path(tempfile.gettempdir(), f"fracspawner-{os.geteuid()}-{port}")


def _prepare(run_dir: Path) -> None:
    def wrong(expected: str) -> UserError:
        return UserError(f"service.run_dir: got {str(run_dir)!r}; expected {expected}")

    if re.search(r"[\s:${}%]", str(run_dir)) or len(os.fsencode(run_dir)) > _LONGEST_RUN_DIR:
        raise wrong(f"a path of at most {_LONGEST_RUN_DIR} bytes with no space or any of :${{}}%")
    for folder in (*reversed(run_dir.parents), run_dir, run_dir / "leases"):
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)  # Whatever the hub's umask.
    for found in (run_dir.lstat(), (run_dir / "leases").lstat()):
        others_write = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or others_write:
            raise wrong("a folder, not a link, that only the hub's user can write to")
    if os.statvfs(run_dir).f_flag & os.ST_NOEXEC:
        raise wrong("a file system that is not mounted noexec: the slice library loads from there")
