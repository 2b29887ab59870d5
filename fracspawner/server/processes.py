"""Finds a lease's processes in /proc, detached ones too, and adds up their CPU time.

Whether a process belongs to the lease is decided once, so a scan reads only new ones and members.
"""

from __future__ import annotations

import os
import threading

from fracspawner import procfs
from fracspawner.procfs import Stat

_REMEMBERED_LINEAGES = 512


class LeaseProcesses:
    """The server, every process whose environment has `mark`, and all their descendants.

    The keeper or a pod's first process has the mark too, and adopts whatever detaches.
    """

    def __init__(self, mark: str, server_pid: int) -> None:
        self._mark = mark
        self._server_pid = server_pid
        self._members = {server_pid}
        self._seen: set[tuple[int, int]] = set()
        self._lineages: dict[int, list[Stat]] = {}
        self._scanning = threading.Lock()

    def pids(self) -> set[int]:
        """The members, as the last scan found them."""
        return self._members.copy()

    def lineage(self, pid: int) -> list[Stat]:
        """A member and its ancestors. For one that has ended, as a scan first found them."""
        return list(procfs.lineage(pid)) or self._lineages.get(pid, [])

    def cpu_s(self) -> float:
        """Their CPU time so far, without the server's own, since answering polls is not work."""
        self.scan()
        processes = filter(None, map(procfs.stat, self.pids()))
        return sum(p.reaped_cpu_s + p.own_cpu_s * (p.pid != self._server_pid) for p in processes)

    def scan(self) -> None:
        """From any thread."""
        with self._scanning:
            self._scan()

    def _scan(self) -> None:
        with os.scandir("/proc") as entries:
            # The inode tells a process from an earlier one with the same pid.
            present = {(int(e.name), e.inode()) for e in entries if e.name.isdigit()}
        self._members &= {pid for pid, _ in present}
        for pid, _ in present - self._seen:
            line = list(procfs.lineage(pid))
            if any(p.pid in self._members or procfs.has_variable(p.pid, self._mark) for p in line):
                self._members.add(pid)
                self._lineages[pid] = line
        self._seen = present
        ended = [pid for pid in self._lineages if pid not in self._members]
        for pid in ended[:-_REMEMBERED_LINEAGES]:
            del self._lineages[pid]
