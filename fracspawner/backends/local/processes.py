"""Finds, checks and ends a lease's processes on this machine. A reused pid is never mistaken."""

from __future__ import annotations

import asyncio
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fracspawner import procfs


@dataclass(frozen=True)
class Process:
    pid: int
    birth: str
    """The boot and the tick at which it started."""

    @classmethod
    def find(cls, pid: int) -> Process | None:
        birth = _birth(pid)
        return None if birth is None else cls(pid, birth)

    @property
    def alive(self) -> bool:
        return _birth(self.pid) == self.birth

    def send(self, number: signal.Signals) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.alive and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        return not self.alive

    def descendants(self) -> list[psutil.Process]:
        try:
            return psutil.Process(self.pid).children(recursive=True) if self.alive else []
        except psutil.Error:
            return []


def _birth(pid: int) -> str | None:
    if (found := procfs.stat(pid)) is None or found.has_ended:
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{found.start_tick}"


def _listens(connection: Any, port: int) -> bool:
    return bool(connection.status == psutil.CONN_LISTEN and connection.laddr.port == port)


def _listener(root: Process, port: int) -> psutil.Process | None:
    for process in root.descendants():
        with suppress(psutil.Error, OSError):
            if any(_listens(connection, port) for connection in process.net_connections("tcp")):
                return process
    return None


def listens_without(root: Process, port: int, library: Path) -> bool:
    """Whether the descendant that serves `port` is seen to lack the library."""
    maps = procfs.read(process.pid, "maps") if (process := _listener(root, port)) else b""
    return bool(maps) and os.fsencode(library.resolve()) not in maps


def stranger_listens(root: Process, port: int) -> bool:
    """Whether `port` is seen to be served by a process that is no descendant."""
    with suppress(psutil.Error, OSError):
        if _listener(root, port) is None:
            return any(c.pid and _listens(c, port) for c in psutil.net_connections("tcp"))
    return False


def marked(variable: str, value: str) -> list[psutil.Process]:
    """The processes that were started with this variable and value in their environment."""
    found = []
    for pid in procfs.pids():
        with suppress(psutil.Error, OSError):
            if procfs.has_variable(pid, f"{variable}={value}"):
                found.append(psutil.Process(pid))
    return found


async def end_marked(variable: str, value: str, grace_s: float) -> bool:
    """End what a keeper that was killed has left behind. Says whether all are gone."""
    kill_at = time.monotonic() + grace_s
    asked: set[psutil.Process] = set()
    while left := await asyncio.to_thread(marked, variable, value):
        if time.monotonic() > kill_at + 10:
            return False
        for process in left:
            with suppress(psutil.Error):
                if time.monotonic() >= kill_at:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(left)
        await asyncio.sleep(0.2)
    return True
