"""The keeper (native/keeper) as the hub sees it: its command line and its report.

It is copied into the lease's folder, because users may have no access to the hub's environment.
"""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from fracspawner.errors import UserError

_KEEPER, _REPORT = "keeper", "keeper.report"


def built_keeper() -> Path:
    path = Path(__file__).resolve().parents[2] / "_native" / _KEEPER
    if not path.is_file():
        raise UserError(f"{path} is missing: reinstall fracspawner, or run `make -C native`")
    return path


def command(folder: Path, grace_s: int, *, has_library: bool = True) -> list[str]:
    """The words to put before the server's command, for the lease in `folder`."""
    checks = [f"--slice={folder}"] if has_library else []
    options = [f"--grace={grace_s}", *checks, f"--report={folder / _REPORT}"]
    return [str(folder / _KEEPER), *options, "--"]


def install(folder: Path, owner: tuple[int, int] | None) -> None:
    program, report = folder / _KEEPER, folder / _REPORT
    shutil.copyfile(built_keeper(), program)
    program.chmod(0o555)
    report.touch(0o600)
    if owner is not None:
        os.chown(report, *owner)


@dataclass(frozen=True)
class Report:
    """The user can write this file, so it decides nothing but their own server's fate."""

    started: bool = False
    failure: str | None = None
    exit_status: int | None = None

    @classmethod
    def read(cls, folder: Path) -> Report:
        try:
            with (folder / _REPORT).open(errors="replace") as file:
                lines = dict(line.partition(" ")[::2] for line in file.read(4096).splitlines())
        except OSError:
            return cls()
        ended = lines.get("ended", "")
        status = int(ended) if ended.isdecimal() else None
        return cls("running" in lines, lines.get("failed"), status)
