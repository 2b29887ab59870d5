"""Notices typing in Jupyter's terminals, and writes notices of a stop or release to them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any
from weakref import WeakSet

from fracspawner import procfs
from fracspawner.units import format_duration

_AUTOMATIC_REPLY = re.compile(
    r"\x1b\[[?>=]?[\d;]*(?:[Rcnt]|\$y)"  # the cursor's position, attributes, status, size, modes
    r"|\x1b\[[IO]"  # the window gained or lost focus
    r"|\x1b[\]P].*?(?:\x07|\x1b\\)",  # colours and capabilities
    re.DOTALL,
)
"""What a terminal emulator sends with nobody at it, when a program such as tmux asks."""


class TypingWatcher:
    """Calls `on_typing` for each key sent to a terminal of Jupyter's, from any thread."""

    def __init__(self, app: Any, on_typing: Callable[[], object]) -> None:
        self._app, self._on_typing = app, on_typing
        self._watched: WeakSet[Any] = WeakSet()

    def watch_new_terminals(self) -> None:
        manager = self._app.web_app.settings.get("terminal_manager")
        for terminal in getattr(manager, "terminals", {}).values():
            if terminal not in self._watched:
                self._watched.add(terminal)
                self._watch(terminal.ptyproc)

    def _watch(self, pty: Any) -> None:
        # Jupyter's own `last_activity` cannot be used, since a program's output moves it too.
        write = pty.write

        def write_and_notice(text: str) -> Any:
            if _AUTOMATIC_REPLY.sub("", text):
                self._on_typing()
            return write(text)

        pty.write = write_and_notice


class StopNotices:
    """Tells each terminal once of a coming stop or release, and again if it goes and comes back.

    It writes to the device, as `wall` does, so it reaches the terminals of code-server, RStudio
    and tmux as well as Jupyter's, and no program reads the notice as input.
    """

    def __init__(self, lease_pids: Callable[[], Iterable[int]]) -> None:
        self._lease_pids = lease_pids
        self._told: dict[tuple[str, str], set[tuple[int, int]]] = {}
        """For each notice that stands, the processes whose terminals have had it."""

    def tell(self, status: dict[str, Any]) -> None:
        notices = _notices(status)
        self._told = {subject: self._told.get(subject, set()) for subject in notices}
        for subject, told in self._told.items():
            for process in filter(None, map(procfs.stat, self._lease_pids())):
                if process.leads_terminal and (process.pid, process.start_tick) not in told:
                    told.add((process.pid, process.start_tick))
                    _write_to_terminal(process.pid, notices[subject])


def _notices(status: dict[str, Any]) -> dict[tuple[str, str], str]:
    """Each line to show, by what is coming and its reason."""
    notices = {}
    if (stop := status.get("stop")) and stop.get("warn"):
        when = when_and_why(stop, status["now"])
        notices["stop", stop["reason"]] = f"Your server stops {when} Save your work."
    if (release := (status.get("on_demand") or {}).get("release")) and release.get("warn"):
        when = when_and_why(release, status["now"])
        then = (
            "What is on it will be parked, and your server stays."
            if release["parks"]
            else "Programs that use it will be ended, so save their work. Your server stays."
        )
        notices["release", release["reason"]] = f"You lose the GPU {when} {then}"
    return notices


def when_and_why(coming: dict[str, Any], now: str) -> str:
    """For a stop or a release, such as "in 5 min. It is idle."."""
    left_s = math.ceil((_parse_time(coming["at"]) - _parse_time(now)).total_seconds())
    left = format_duration(round(left_s / 60) * 60) if left_s >= 120 else f"{max(left_s, 0)} s"
    return f"in {left}. {printable(coming['message'])}"


def printable(text: str) -> str:
    """A member of staff may have written it, and it must not control the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _parse_time(text: str) -> datetime:
    # Before Python 3.11, `fromisoformat` does not know the Z.
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def _write_to_terminal(pid: int, line: str) -> None:
    """Never waits: a terminal that is paused or gone goes without."""
    with suppress(OSError):
        device = os.readlink(f"{procfs.ROOT}/{pid}/fd/0")
        if device.startswith("/dev/pts/"):
            descriptor = os.open(device, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                os.write(descriptor, f"\r\n\x1b[1;7m{line}\x1b[0m\r\n".encode())
            finally:
                os.close(descriptor)
