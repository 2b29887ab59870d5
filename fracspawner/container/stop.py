"""A pod's preStop hook: pod_stop.py PORT. It runs by its path, on the user's Python.

It sends SIGTERM to every process of the container, detached ones too, and waits for them, so that
they have the pod's grace period for a checkpoint. It spares the server on PORT and its ancestors,
since the container ends with them; the kubelet signals those next.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

# The hook's Python is isolated, so nothing else puts this copy of the package on its path.
sys.path.append(str(Path(__file__).parents[2]))

from fracspawner import procfs

_LISTENING = "0A"


def _running() -> dict[int, procfs.Stat]:
    found = filter(None, map(procfs.stat, procfs.pids()))
    return {process.pid: process for process in found if not process.has_ended}


def _listening_sockets(port: int) -> set[str]:
    sockets = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
                if row[1].endswith(f":{port:04X}") and row[3] == _LISTENING:
                    sockets.add(f"socket:[{row[9]}]")
    return sockets


def _holds(pid: int, sockets: set[str]) -> bool:
    with suppress(OSError):
        for path in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if os.readlink(path) in sockets:
                    return True
    return False


def stop_others(port: int) -> None:
    processes, sockets = _running(), _listening_sockets(port)
    spared = {1, os.getpid()}
    for pid in [pid for pid in processes if _holds(pid, sockets)]:
        while pid in processes and pid not in spared:
            spared.add(pid)
            pid = processes[pid].parent
    signalled = set()
    for process in processes.values():
        # A terminal's shell ignores the signal, and would make every stop last the whole period.
        if process.pid not in spared and not process.leads_terminal:
            with suppress(OSError):
                os.kill(process.pid, signal.SIGTERM)
                signalled.add((process.pid, process.start_tick))
    while signalled & {(process.pid, process.start_tick) for process in _running().values()}:
        time.sleep(0.1)


if __name__ == "__main__":
    stop_others(int(sys.argv[1]))
