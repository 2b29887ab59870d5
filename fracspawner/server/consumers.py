"""Finds the consumers of a slice's VRAM: the notebook or terminal behind each process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fracspawner import procfs
from fracspawner.units import MIB


@dataclass(frozen=True)
class Consumer:
    kind: Literal["kernel", "terminal", "process"]
    id: str
    """The kernel's id, the terminal's name or the pid."""
    name: str
    path: str | None = None
    """The notebook, if the kernel has one."""

    @property
    def key(self) -> str:
        """Short, since every point of the history repeats it."""
        return self.kind[0] + self.id[:8]


def kernels(app: Any) -> dict[str, Any]:
    manager = app.kernel_manager
    return {kernel_id: manager.get_kernel(kernel_id) for kernel_id in manager.list_kernel_ids()}


async def roots(app: Any) -> dict[int, Consumer]:
    """The server's kernels and terminals, by pid."""
    sessions = {s["kernel"]["id"]: s for s in await app.session_manager.list_sessions()}
    found = {}
    for kernel_id, kernel in kernels(app).items():
        if pid := getattr(getattr(kernel, "provisioner", None), "pid", None):
            session = sessions.get(kernel_id, {})
            path = session.get("path") if session.get("type") == "notebook" else None
            name = path or session.get("name") or kernel.kernel_name
            found[pid] = Consumer("kernel", kernel_id, name, path)
    manager = app.web_app.settings.get("terminal_manager")
    for name, terminal in getattr(manager, "terminals", {}).items():
        found[terminal.ptyproc.pid] = Consumer("terminal", name, name)
    return found


def consumer_of(
    pid: int, known: Mapping[int, Consumer], lineage: Iterable[procfs.Stat] = ()
) -> Consumer:
    """The kernel or terminal that the process descends from, or else the process itself.

    Give the `lineage` of a process that may have ended, since /proc no longer has it.
    """
    line = list(lineage or procfs.lineage(pid))
    for process in line:
        if process.pid in known:
            return known[process.pid]
    return Consumer("process", str(pid), line[0].name if line else "")


def tally(bytes_by_pid: Mapping[int, int], known: Mapping[int, Consumer]) -> list[dict[str, Any]]:
    """Each consumer with the MiB that it holds, largest first."""
    totals: dict[Consumer, int] = {}
    for pid, size_bytes in bytes_by_pid.items():
        consumer = consumer_of(pid, known)
        totals[consumer] = totals.get(consumer, 0) + size_bytes
    ranked = sorted(totals.items(), key=lambda item: (-item[1], item[0].name))
    return [
        {**vars(consumer), "key": consumer.key, "mib": -(-size_bytes // MIB)}
        for consumer, size_bytes in ranked
    ]
