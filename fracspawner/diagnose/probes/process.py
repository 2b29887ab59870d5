"""Ways for a worker to end that do not answer. `Worker.wait` gives the exit status."""

from __future__ import annotations

import os
import sys


def execute(command: list[str], folder: str) -> None:
    try:
        os.chdir(folder)
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error}")


def leave() -> None:
    sys.exit(0)
