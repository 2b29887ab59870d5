"""Finds a lease's processes in /proc, detached ones too, and adds up their CPU time.

A process is judged once, when it is first seen, so a scan reads only new processes and our own.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_MAX_DEPTH = 256
_REMEMBERED_LINEAGES = 512


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    parent: int
    own_cpu_s: float
    reaped_cpu_s: float
    """Of its children that have ended, which is how jobs shorter than a scan are counted."""


def read(pid: int) -> Process | None:
    head, _, tail = _contents(pid, "stat").rpartition(b") ")
    fields = tail.split()
    if len(fields) < 15:
        return None
    user, system, reaped_user, reaped_system = (int(n) / _TICKS_PER_S for n in fields[11:15])
    name = head.partition(b"(")[2].decode(errors="replace")
    return Process(pid, name, int(fields[1]), user + system, reaped_user + reaped_system)


def lineage(pid: int) -> Iterator[Process]:
    """A process, then its parent, and so on."""
    for _ in range(_MAX_DEPTH):
        if pid <= 0 or (process := read(pid)) is None:
            return
        yield process
        pid = process.parent


class Family:
    """The server, every process with `mark` in its environment, and all their descendants.

    The keeper or a pod's first process has the mark too, and adopts whatever detaches.
    """

    def __init__(self, mark: str, server_pid: int) -> None:
        self._mark = os.fsencode(mark)
        self._server_pid = server_pid
        self._members = {server_pid}
        self._seen: set[tuple[int, int]] = set()
        self._lineages: dict[int, list[Process]] = {}

    def lineage(self, pid: int) -> list[Process]:
        """A member and its ancestors. For one that has ended, as a scan first found them."""
        return list(lineage(pid)) or self._lineages.get(pid, [])

    def cpu_s(self) -> float:
        """Used so far. The server's own time is left out, since answering polls is not work."""
        self._scan()
        processes = filter(None, map(read, self._members))
        return sum(p.reaped_cpu_s + p.own_cpu_s * (p.pid != self._server_pid) for p in processes)

    def _scan(self) -> None:
        with os.scandir("/proc") as entries:
            # The inode tells a process from an earlier one with the same pid.
            present = {(int(e.name), e.inode()) for e in entries if e.name.isdigit()}
        self._members &= {pid for pid, _ in present}
        for pid, _ in present - self._seen:
            line = list(lineage(pid))
            if any(p.pid in self._members or self._is_marked(p.pid) for p in line):
                self._members.add(pid)
                self._lineages[pid] = line
        self._seen = present
        ended = [pid for pid in self._lineages if pid not in self._members]
        for pid in ended[:-_REMEMBERED_LINEAGES]:
            del self._lineages[pid]

    def _is_marked(self, pid: int) -> bool:
        return self._mark in _contents(pid, "environ").split(b"\0")


def _contents(pid: int, name: str) -> bytes:
    """Empty for a process that has ended or is somebody else's."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""
