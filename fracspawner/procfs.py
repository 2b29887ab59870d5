"""Reads processes in /proc. One that has ended, or may not be read, gives nothing and no error.

It runs on a user's Python too, so it needs only the standard library.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/proc")
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_MAX_DEPTH = 256


class Stat(NamedTuple):
    pid: int
    name: str
    has_ended: bool
    """True if it only waits for its parent to collect its status."""
    parent: int
    leads_terminal: bool
    own_cpu_s: float
    reaped_cpu_s: float
    """The CPU time of its children that have ended."""
    start_tick: int
    """Counted from the boot. It tells the process from another that had the same pid."""


def pids(root: Path = ROOT) -> list[int]:
    return [int(name) for name in os.listdir(root) if name.isdecimal()]


def read(pid: int, name: str, root: Path = ROOT) -> bytes:
    try:
        with open(f"{root}/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def stat(pid: int, root: Path = ROOT) -> Stat | None:
    # The name comes before the last bracket, and is the process's to choose.
    head, _, tail = read(pid, "stat", root).rpartition(b")")
    if len(fields := tail.split()) < 20:
        return None
    user, system, reaped_user, reaped_system = (int(n) / _TICKS_PER_S for n in fields[11:15])
    return Stat(
        pid=pid,
        name=head.partition(b"(")[2].decode(errors="replace"),
        has_ended=fields[0] in (b"Z", b"X"),
        parent=int(fields[1]),
        leads_terminal=int(fields[3]) == pid and fields[4] != b"0",
        own_cpu_s=user + system,
        reaped_cpu_s=reaped_user + reaped_system,
        start_tick=int(fields[19]),
    )


def lineage(pid: int, root: Path = ROOT) -> Iterator[Stat]:
    """A process, then its parent, and so on."""
    for _ in range(_MAX_DEPTH):
        if (process := stat(pid, root)) is None:
            return
        yield process
        pid = process.parent


def has_variable(pid: int, assignment: str) -> bool:
    """True if the process was started with this NAME=VALUE in its environment."""
    return os.fsencode(assignment) in read(pid, "environ").split(b"\0")
