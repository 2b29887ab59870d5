"""Finds the processes of a lease that use a GPU without the slice library.

The library connects each process that uses the card to the agent. So a process that the driver
shows, and that has no connection, runs without it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from fracspawner.agent.owners import ProcessOwners
from fracspawner.agent.readings import GpuProcess
from fracspawner.agent.tenants import Tenant
from fracspawner.messages.agent import MAX_PROCESSES, ProcessReading
from fracspawner.units import MIB

CONNECTS_WITHIN_S = 4
"""The library tries once a second, so a new process, or a new agent, needs a moment."""


class EscapeDetector:
    def __init__(self) -> None:
        self._since: dict[str, float] = {}
        self.by_lease: dict[str, list[ProcessReading]] = {}
        """Each lease's escaped processes: those on other cards first, and then the largest."""

    def may_yet_connect(self, lease_id: str) -> bool:
        """Whether the lease has a process that may yet connect."""
        return lease_id in self._since and lease_id not in self.by_lease

    def update(
        self,
        rows: Iterable[GpuProcess],
        leases: Mapping[int, str | None],
        placed: Mapping[str, Tenant],
        owners: ProcessOwners,
        now: float,
    ) -> None:
        """`leases` has each pid's lease. The wait is timed by lease and not by process, so that
        a run of short processes is found too."""
        found: dict[str, list[GpuProcess]] = {}
        for row in sorted(rows, key=lambda row: (not row.on_other_card, -(row.size_bytes or 0))):
            tenant = placed.get(leases.get(row.pid) or "")
            if tenant and _has_escaped(row, tenant, owners):
                found.setdefault(tenant.order.lease_id, []).append(row)
        self._since = {lease_id: self._since.get(lease_id, now) for lease_id in found}
        self.by_lease = {
            lease_id: [_describe(row, owners) for row in found[lease_id][:MAX_PROCESSES]]
            for lease_id, since in self._since.items()
            if now - since >= CONNECTS_WITHIN_S
        }


def _has_escaped(row: GpuProcess, tenant: Tenant, owners: ProcessOwners) -> bool:
    if tenant.has_whole_cards:
        return row.on_other_card and row.other_card not in tenant.order.card_uuids
    return row.on_other_card or not _is_connected(row.pid, tenant, owners)


def _is_connected(pid: int, tenant: Tenant, owners: ProcessOwners) -> bool:
    """Over TCP the kernel does not give a client's pid, so the one in its hello is trusted."""
    return any(
        client.pid == pid if client.pid else client.own_pid == owners.own_pid(pid)
        for client in tenant.clients
    )


def _describe(row: GpuProcess, owners: ProcessOwners) -> ProcessReading:
    return ProcessReading(
        pid=owners.own_pid(row.pid),
        name=owners.name(row.pid),
        vram_mib=None if row.size_bytes is None else min(2**31 - 1, row.size_bytes // MIB),
        on_other_card=row.on_other_card,
    )
