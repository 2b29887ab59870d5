"""Notices typing in Jupyter's terminals, and writes the notice of a stop to every terminal."""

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
    """Tells each terminal once of a coming stop, and again if it was put off and comes back.

    It writes to the device, as `wall` does, so it reaches the terminals of code-server, RStudio
    and tmux as well as Jupyter's, and no program reads the notice as input.
    """

    def __init__(self, lease_pids: Callable[[], Iterable[int]]) -> None:
        self._lease_pids = lease_pids
        self._told: set[tuple[int, int, str]] = set()

    def tell(self, status: dict[str, Any]) -> None:
        stop = status.get("stop") or {}
        if not stop.get("warn"):
            self._told.clear()
            return
        for process in filter(None, map(procfs.stat, self._lease_pids())):
            key = process.pid, process.start_tick, stop["reason"]
            if process.leads_terminal and key not in self._told:
                self._told.add(key)
                _write_to_terminal(process.pid, _notice(stop, status["now"]))


def _notice(stop: dict[str, Any], now: str) -> str:
    left_s = math.ceil((_parse_time(stop["at"]) - _parse_time(now)).total_seconds())
    left = f"{round(left_s / 60)} min" if left_s >= 120 else f"{max(left_s, 0)} s"
    # A member of staff may have written the message, and it must not control the terminal.
    message = "".join(letter if letter.isprintable() else " " for letter in stop["message"])
    return f"Your server stops in {left}. {message} Save your work."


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
