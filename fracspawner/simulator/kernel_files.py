"""Does for simulated AMD cards what a process cannot do for itself, and the kernel would.

It removes the files of a process that has ended, names those of one in another PID namespace, and
sums each card's use. One thread serves all the machines that this process has made, for as long as
it lives. native/sim/kfd/process.c writes the rest.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fracspawner.files import replace_file
from fracspawner.simulator.topology import KFD, Node

ARRIVING = "amd/arriving"
PROCESSES = f"root/{KFD}/proc"
_EVERY_S = 0.05
_LOCK = struct.Struct("hhqqi")
"""struct flock: type, whence, start, length and pid."""

_machines: dict[Path, _KernelFiles] = {}
_lock = threading.Lock()
_thread: threading.Thread | None = None


class _KernelFiles:
    def __init__(self, folder: Path, nodes: Sequence[Node]) -> None:
        self._folder, self._nodes = folder, nodes
        self._shown: dict[tuple[int, str], int] = {}

    def refresh(self) -> None:
        processes = self._folder / PROCESSES
        living = []
        for process in list(processes.iterdir()):
            if _owner(process) is None:
                shutil.rmtree(process, ignore_errors=True)
            else:
                living.append(process)
        for process in list((self._folder / ARRIVING).iterdir()):
            if process.name.startswith("."):
                continue
            if (pid := _owner(process)) is None:
                shutil.rmtree(process, ignore_errors=True)
            elif pid:
                living.append(process.rename(processes / str(pid)))
        for node in self._nodes:
            used = sum(_number(each / f"vram_{node.gpu_id}") for each in living)
            busy = sum(_number(each / f"stats_{node.gpu_id}/cu_occupancy") for each in living)
            self._show(node, "mem_info_vram_used", used)
            self._show(node, "gpu_busy_percent", 100 if busy else 0)

    def _show(self, node: Node, name: str, value: int) -> None:
        if self._shown.get((node.index, name), 0) != value:
            path = node.device_folder(self._folder / "root") / name
            replace_file(path, f"{value}\n".encode(), 0o644)
            self._shown[node.index, name] = value


def keep(folder: Path, nodes: Sequence[Node]) -> None:
    """From now on, and until the folder is gone or `forget` is called."""
    global _thread
    with _lock:
        _machines[folder] = _KernelFiles(folder, nodes)
        if not (_thread and _thread.is_alive()):
            _thread = threading.Thread(target=_run, name="simulated-kfd", daemon=True)
            _thread.start()


def forget(folder: Path) -> None:
    with _lock:
        _machines.pop(folder, None)


def refresh(folder: Path) -> None:
    """At once, without waiting for the thread."""
    with _lock:
        try:
            if folder in _machines:
                _machines[folder].refresh()
        except OSError:  # A process may have ended meanwhile. The next round sees to it.
            if not os.path.exists(folder / PROCESSES):
                del _machines[folder]


def _run() -> None:
    while True:
        time.sleep(_EVERY_S)
        for folder in list(_machines):
            refresh(folder)


def _owner(process: Path) -> int | None:
    """Its pid here, 0 if it cannot be seen from here, or None if it has ended."""
    try:
        with (process / ".alive").open("rb") as file:
            answer = fcntl.fcntl(
                file, fcntl.F_GETLK, _LOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0) + bytes(4)
            )
    except FileNotFoundError:
        return None
    kind, *_, pid = _LOCK.unpack_from(answer)
    return None if kind == fcntl.F_UNLCK else max(int(pid), 0)


def _number(path: Path) -> int:
    with suppress(OSError, ValueError):
        return int(path.read_bytes())
    return 0
