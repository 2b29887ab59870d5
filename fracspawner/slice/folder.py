"""A slice's folder: a copy of the library, and beside it the limits that this copy enforces.

Every file appears whole or not at all, and preparing a folder again keeps its counters.
"""

from __future__ import annotations

import ctypes
import os
import re
import tempfile
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from fracspawner.files import replace_file
from fracspawner.slice import counters
from fracspawner.slice.counters import Usage
from fracspawner.slice.limits import Limits, SliceError, parse, render

LIBRARY_NAME = "libfracspawner.so"
LIBRARY_NAMES = {"nvidia": LIBRARY_NAME, "amd": "libfracspawner-hip.so"}
LIMITS_NAME = "limits"
KEY_NAME = "agent.key"
COUNTERS_NAME = "counters"
PRELOAD_NAME = "ld.so.preload"
_UNLOADABLE = re.compile(r"[\s:$]")


@dataclass(frozen=True)
class Slice:
    folder: Path
    limits: Limits
    """Without the agent's key."""
    counters: Path

    @classmethod
    def open(cls, folder: str | PathLike[str]) -> Slice:
        path = Path(folder) / LIMITS_NAME
        try:
            limits, counters_path = parse(os.fsdecode(path.read_bytes()))
        except (OSError, SliceError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise SliceError(f"cannot read the slice's limits {path}: {reason}") from None
        return cls(path.parent, limits, path.parent / counters_path)

    @property
    def library(self) -> Path:
        return self.folder / LIBRARY_NAMES[self.limits.vendor]

    def usage(self) -> Usage:
        return counters.read(self.counters)


def built_library(vendor: str = "nvidia") -> Path:
    path = Path(__file__).resolve().parent.parent / "_native" / LIBRARY_NAMES[vendor]
    if not path.is_file():
        raise SliceError(f"{path} is missing: reinstall fracspawner, or run `make -C native`")
    return path


def can_preload_from(folder: Path) -> bool:
    """Where it cannot, the loader only warns, and the program runs outside its slice."""
    usable_name = folder.is_absolute() and not _UNLOADABLE.search(str(folder))
    return usable_name and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def preload_place() -> str:
    """A folder for temporary slices. From one that is noexec, a command would have no ceiling."""
    places = [tempfile.gettempdir(), os.environ.get("XDG_RUNTIME_DIR"), "/tmp", "/var/tmp"]
    for place in [*places, os.environ.get("HOME")]:
        if place and os.access(place, os.W_OK | os.X_OK) and can_preload_from(Path(place)):
            return place
    raise SliceError("set TMPDIR to a folder that allows programs and has no space in its path")


def prepare(
    folder: str | PathLike[str],
    limits: Limits,
    *,
    owner: tuple[int, int] | None = None,
    mounted_at: str | PathLike[str] | None = None,
    counters_dir: str | PathLike[str] | None = None,
    library: str | PathLike[str] | None = None,
) -> Slice:
    """Write a slice into `folder`, which is made if need be.

    On a machine, `owner` is the uid and gid of the slice's user, if that is not the caller. Only
    they can open the counters and the key, and they cannot change the limits.

    In a pod, `mounted_at` is where the user's container mounts the folder, and `counters_dir` a
    folder that it can write. Any uid may then read the key, since the pod is the user's alone,
    and the file `ld.so.preload` is there to be mounted in /etc.
    """
    folder = Path(folder).absolute()
    seen_at = Path(mounted_at or folder)
    if not seen_at.is_absolute() or _UNLOADABLE.search(str(seen_at)):
        raise SliceError(
            f"the loader cannot preload from {str(seen_at)!r}: "
            "choose an absolute path with no space, colon or dollar sign"
        )
    counters_path = Path(counters_dir or "") / COUNTERS_NAME
    code, name = Path(library or built_library(limits.vendor)), LIBRARY_NAMES[limits.vendor]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if mounted_at is None:
            if not can_preload_from(folder):
                raise SliceError(f"the loader cannot preload from {folder}: it is mounted noexec")
            folder.chmod(0o755)
        else:
            replace_file(folder / PRELOAD_NAME, os.fsencode(f"{seen_at / name}\n"), 0o444)
        if mounted_at is None and not (folder / counters_path).exists():
            replace_file(folder / counters_path, b"", 0o600, owner)
        if limits.agent_key is not None:
            mode = 0o400 if mounted_at is None else 0o444
            replace_file(folder / KEY_NAME, limits.agent_key.encode(), mode, owner)
        replace_file(folder / LIMITS_NAME, os.fsencode(render(limits, str(counters_path))), 0o444)
        replace_file(folder / name, code.read_bytes(), 0o555)
    except OSError as error:
        raise SliceError(f"cannot prepare a slice in {folder}: {error}") from None
    return Slice(folder, replace(limits, agent_key=None), folder / counters_path)


def current() -> Slice | None:
    """The slice that this process is in. Raises SliceError if it is in one that is broken."""
    process = ctypes.CDLL(None)
    try:
        folder, problem = process.fracspawner_slice, process.fracspawner_problem
    except AttributeError:
        return None
    folder.restype = problem.restype = ctypes.c_char_p
    if (path := folder()) is None:
        raise SliceError(os.fsdecode(problem()))
    return Slice.open(os.fsdecode(path))
