"""Finds the lease that owns a process: by its pod, its cgroup or its keeper. Also names it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from fracspawner import procfs
from fracspawner.messages.agent import SliceOrder


class ProcessOwners:
    def __init__(self, orders: Iterable[SliceOrder], proc: Path = procfs.ROOT) -> None:
        self._proc = proc
        self._roots: dict[int, str] = {}
        self._cgroups: dict[str, str] = {}
        for order in orders:
            if order.root_pid is not None and order.root_pid > 1:
                self._roots[order.root_pid] = order.lease_id
            if cgroup := (order.cgroup or "").removeprefix("/sys/fs/cgroup").strip("/"):
                # A container's id is in a path such as /docker/ID, /../ID or /docker-ID.scope.
                is_container = re.fullmatch("[0-9a-f]{64}", cgroup)
                self._cgroups[cgroup if is_container else f"/{cgroup}/"] = order.lease_id
            if order.pod_uid:
                # The kubelet's systemd driver writes the dashes as underscores.
                for uid in (order.pod_uid, order.pod_uid.replace("-", "_")):
                    self._cgroups[f"pod{uid}"] = order.lease_id

    def exists(self, pid: int) -> bool:
        return (self._proc / str(pid)).exists()

    def lease_of(self, pid: int) -> str | None:
        if self._cgroups:
            paths = self._read(pid, "cgroup").replace("\n", "/\n")
            for mark, lease_id in self._cgroups.items():
                if mark in paths:
                    return lease_id
        line = procfs.lineage(pid, self._proc) if self._roots else ()
        return next((self._roots[each.pid] for each in line if each.pid in self._roots), None)

    def name(self, pid: int) -> str:
        """As `ps` and `top` show it. Reading its command line instead could wait for the process,
        and show its user's secrets to staff."""
        return self._read(pid, "comm").removesuffix("\n")[:64]

    def own_pid(self, pid: int) -> int:
        """What the process, in its container, takes its pid to be."""
        found = re.search(r"^NSpid:.*\t(\d+)$", self._read(pid, "status"), re.MULTILINE)
        return int(found[1]) if found else pid

    def any_alive(self) -> bool:
        return any(map(self.lease_of, procfs.pids(self._proc)))

    def _read(self, pid: int, name: str) -> str:
        return procfs.read(pid, name, self._proc).decode(errors="replace")
