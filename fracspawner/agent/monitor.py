"""Combines the driver's samples, the probe's timings and the slices' reports into one report."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Sequence

from fracspawner.agent import memory, wakes
from fracspawner.agent.escapes import EscapeDetector
from fracspawner.agent.owners import ProcessOwners
from fracspawner.agent.prober import ProbeTiming
from fracspawner.agent.readings import CardError, GpuProcess, Sample
from fracspawner.agent.tenants import Tenant, Tenants
from fracspawner.messages.agent import AgentReport, CardReading, SliceOrder, SliceReading
from fracspawner.messages.common import Meter
from fracspawner.units import MIB

_OUTSIDE_ORDERS = 3
"""Memory is reported as outside only after this many orders, since a new lease's comes late."""
_LARGEST_CONTEXT_BYTES = 640 * MIB
_SMALLEST_CONTEXT_BYTES = 48 * MIB
_IN_USE_BYTES = 64 * MIB
_OUTSIDER_REMEMBERED_S = 30
_TIMING_READY_NS = 300_000_000
_TIMING_FRESH_S = 10
_RECONNECTED_S = 3
"""The library tries once a second, so by then a new agent has heard from every process."""
_SELF_TEST_BYTES = 16 * MIB
"""What the parking self-test may take beyond its context."""
_CARD_WORKS_PERCENT = 3
"""More than the probe alone makes the card busy."""
_NO_LIBRARY = "a process uses the GPU without the slice library"


class CardMonitor:
    """Times are on the monotonic clock."""

    def __init__(self, takes_turns: bool = True) -> None:
        self.tenants = Tenants(takes_turns)
        self._owners = ProcessOwners(())
        self.context_bytes: int | None = None
        self.timings: deque[ProbeTiming] = deque(maxlen=8)
        self.elsewhere: list[GpuProcess] = []
        """The processes on the machine's other cards."""
        self._escapes = EscapeDetector()
        self._orders: Sequence[SliceOrder] | None = None
        self._own_pids: bool | None = None
        """Whether NVML's pids are of the agent's namespace. None until the probe has shown it."""
        self._error: CardError | None = None
        self._sample: Sample | None = None
        self._audit = memory.Audit()
        self._outside: deque[int] = deque(maxlen=_OUTSIDE_ORDERS)
        """For each of the last orders, the fewest outside bytes read while it was in force."""
        self._new_orders = False
        self._percent: Counter[str] = Counter()
        self._outsider_percent: int | None = None
        self._outsider_at = self._probed_at = -math.inf
        self._probed = 0
        self._received: dict[str, tuple[float, float]] = {}
        self._measured: dict[str, tuple[float | None, Meter]] = {}
        self._interference: float | None = None
        self._first_orders_at = math.inf
        self._newest, self._newest_at = memory.Audit(), -math.inf
        """Of the last reading of either kind, and when that began."""
        self.self_test_until = -math.inf
        """Infinite while the parking self-test runs, and then the time at which it ended."""

    @property
    def is_readable(self) -> bool:
        return self._sample is not None

    def in_use(self, sees_processes: bool) -> bool:
        """Whether a slice may still be on the card, going by what the agent sees for itself."""
        if self.tenants.clients:
            return True
        if self._orders is None:
            return bool(self._sample and self._sample.used_bytes >= _IN_USE_BYTES)
        return self._owners.any_alive() if sees_processes else bool(self.tenants.placed)

    def apply_orders(self, orders: Sequence[SliceOrder], now: float) -> None:
        self._first_orders_at = min(self._first_orders_at, now)
        self.tenants.context.service_answers = True
        self._orders, self._owners = orders, ProcessOwners(orders)
        self._new_orders = True
        self.tenants.apply_orders(orders)

    def miss_orders(self, silent_s: float, now: float) -> None:
        self.tenants.context.service_answers = False
        for gate in self.tenants.gates:
            gate.miss_orders(silent_s, now)

    def fail(self, error: CardError) -> None:
        self._newest = memory.Audit()
        self._error, self._sample, self._audit = error, None, memory.Audit()
        self._outside.clear()
        self._escapes = EscapeDetector()

    def measure_context(self, before: Sample, after: Sample, pid: int | None) -> None:
        """Sets `context_bytes` from samples taken before and after the probe opened its context."""
        rows, earlier = after.process_bytes or {}, before.process_bytes or {}
        self._own_pids = None if after.process_bytes is None else pid in rows
        new = [size for each, size in rows.items() if each not in earlier]
        if pid is not None and rows.get(pid):
            self.context_bytes = rows[pid]
        elif len(new) == 1 and new[0]:
            self.context_bytes = new[0]
        elif before.used_bytes < _SMALLEST_CONTEXT_BYTES <= after.used_bytes - before.used_bytes:
            # Only on an empty card, where nothing else can have changed its use meanwhile.
            self.context_bytes = after.used_bytes - before.used_bytes

    def read(self, sample: Sample, probe_pid: int | None, began_at: float, now: float) -> None:
        self._error, self._sample = None, sample
        if sample.has_our_pids is not None:
            self._own_pids = sample.has_our_pids
        if self._orders is None:
            return
        placed, owners = self.tenants.placed, self._owners_of(sample)
        self._audit = self._audit_memory(sample, owners, probe_pid, began_at)
        if began_at > self.self_test_until:
            if self._new_orders or not self._outside:
                self._outside.append(self._audit.outside_bytes)
            self._outside[-1] = min(self._outside[-1], self._audit.outside_bytes)
            self._new_orders = False
        for lease_id, tenant in placed.items():
            if tenant.clients and (real_bytes := self._audit.of(lease_id)) is not None:
                tenant.account.reconcile(real_bytes, now)
                tenant.tell(f"unseen {tenant.account.unseen_bytes}")
        self._read_use(sample, owners, probe_pid, now)
        rows = [GpuProcess(pid, size) for pid, size in (sample.process_bytes or {}).items()]
        self._escapes.update(rows + self.elsewhere, owners, placed, self._owners, now)

    def read_memory(
        self,
        sample: Sample | None,
        card: CardReading | None,
        probe_pid: int | None,
        began_at: float,
        now: float,
    ) -> bool:
        """Takes a quick reading, or None if it failed, to free places and to wake processes.
        Returns whether another is wanted soon."""
        free_bytes, gates = None, self.tenants.gates
        if sample is not None and card is not None:
            self._audit_memory(sample, self._owners_of(sample), probe_pid, began_at)
            free_bytes = self._free_bytes(sample, card, probe_pid)
        # A new agent has yet to hear of a restore that the one before it allowed.
        waking = not self.tenants.context.knows_processes or wakes.admit(
            gates, free_bytes, began_at, now
        )
        return waking or any(gate.awaits_release(now) for gate in gates)

    def has_room_for_self_test(self, card: CardReading, probe_pid: int | None) -> bool:
        """Its context takes the place of the probe's."""
        if self._sample is None:
            return False
        return self._free_bytes(self._sample, card, probe_pid) >= _SELF_TEST_BYTES

    def _free_bytes(self, sample: Sample, card: CardReading, probe_pid: int | None) -> int:
        """Less the one context that the agent may open at any moment, unless that is open."""
        free_bytes = card.vram_mib * MIB - sample.used_bytes
        rows = sample.process_bytes if self._own_pids else None
        if probe_pid is None or (rows is not None and probe_pid not in rows):
            free_bytes -= self.context_bytes or 0
        return free_bytes

    def _audit_memory(
        self, sample: Sample, owners: dict[int, str | None], probe_pid: int | None, began_at: float
    ) -> memory.Audit:
        """Also tells each on-demand slice's gate whether the slice has memory on the card."""
        placed, rows = self.tenants.placed, sample.process_bytes
        reported = {lease_id: tenant.reported_use for lease_id, tenant in placed.items()}
        probe_bytes = self.context_bytes or _LARGEST_CONTEXT_BYTES
        audit = memory.audit(sample, owners, reported, probe_pid, probe_bytes)
        if began_at < self._newest_at:
            return audit
        self._newest, self._newest_at = audit, began_at
        are_our_pids = bool(owners or self._own_pids)
        holding = {pid for pid, size in (rows or {}).items() if size != 0 and are_our_pids}
        for pid in holding:
            if tenant := placed.get(owners.get(pid) or ""):
                tenant.gate.pids.add(pid)
        for tenant in placed.values():
            gate = tenant.gate
            gate.pids &= holding | {process.pid for process in gate.processes}
            has_memory = bool(gate.pids & holding) or (False if audit.complete else None)
            if tenant.order.gate is not None:
                gate.see_memory(has_memory, audit.outside_bytes > 0, began_at)
        return audit

    def _owners_of(self, sample: Sample) -> dict[int, str | None]:
        """Each pid's lease, or None. Empty if NVML's pids are not of the agent's namespace, as
        with an older driver in a container, since they could then blame the wrong slice."""
        pids = {*(sample.process_bytes or ()), *(sample.process_percent or ())}
        pids |= {row.pid for row in self.elsewhere}
        there = {pid for pid in pids if self._owners.exists(pid)}
        if not (there == pids if self._own_pids is None else self._own_pids):
            return {}
        peers = {client.pid: client.source.lease_id for client in self.tenants.clients}
        return {pid: self._owners.lease_of(pid) or peers.get(pid) for pid in there}

    def _read_use(
        self, sample: Sample, owners: dict[int, str | None], probe_pid: int | None, now: float
    ) -> None:
        """Notes who ran, and whether any process that does not report its work may have."""
        placed = self.tenants.placed
        rows = Counter(owners.get(pid) for pid in sample.process_bytes or () if pid != probe_pid)
        reporting = {name for name, t in placed.items() if rows[name] <= len(t.clients)}
        self._percent, outsider_percent = Counter(), 0
        for pid, percent in (sample.process_percent or {}).items():
            if pid == probe_pid or pid not in owners:
                continue
            if (lease_id := owners[pid]) in placed:
                self._percent[lease_id] += percent
                # A library that does not time its work cannot say that a kernel still runs.
                if lease_id not in reporting or not self.tenants.takes_turns:
                    placed[lease_id].worked(now)
            if lease_id not in reporting:
                outsider_percent += percent
        if sample.process_percent is None and (sample.busy_percent or 0) >= _CARD_WORKS_PERCENT:
            for tenant in self._may_have_worked(rows, reporting):
                tenant.worked(now)
        exact = self._audit.complete and sample.process_percent is not None
        self._outsider_percent = outsider_percent if exact else None
        suspect = self._audit.unexplained_bytes >= _SMALLEST_CONTEXT_BYTES
        if outsider_percent or (not exact and (suspect or len(reporting) < len(placed))):
            self._outsider_at = now

    def _may_have_worked(self, rows: Counter[str | None], reporting: set[str]) -> list[Tenant]:
        """On a busy card whose driver does not say who ran: the leases for which nothing else
        would show it. The idle rule must not stop work that it cannot see."""
        present = {name: tenant for name, tenant in self.tenants.placed.items() if rows[name]}
        if self.tenants.takes_turns:
            return [tenant for tenant in present.values() if tenant.has_whole_cards]
        if len(present) == 1:
            return list(present.values())
        return [tenant for name, tenant in present.items() if name not in reporting]

    def tick(self, now_ns: int) -> None:
        self.tenants.context.knows_processes = now_ns / 1e9 > self._first_orders_at + _RECONNECTED_S
        while self.timings and now_ns - self.timings[0].end_ns > _TIMING_READY_NS:
            timing = self.timings.popleft()
            known = self.tenants.timeline.ahead(*timing)
            # A slice that came or went during the probe blurs the count, so it is slow to change.
            if abs(timing.ahead - known - self._probed) > (0.7 if known else 0.5):
                self._probed = max(0, round(timing.ahead - known))
            self._probed_at = now_ns / 1e9
        speed = self._sample.speed if self._sample else 1
        self.tenants.tick(now_ns, self._outsiders(now_ns / 1e9), speed)

    def _outsiders(self, now: float) -> float | None:
        """How many processes that report nothing have work on the card. NVML says whether there
        can be any, and the probe how many, or failing that NVML's rough share."""
        if self.is_readable and now - self._outsider_at > _OUTSIDER_REMEMBERED_S:
            return 0
        if now - self._probed_at < _TIMING_FRESH_S:
            return self._probed
        if self.is_readable and self._outsider_percent is not None:
            return min(1.0, self._outsider_percent / 50)
        return None

    def measure(self, now: float) -> None:
        """Works out the slices' use of time, which is slow, for the reports that follow."""
        throttled = bool(self._sample and self._sample.throttled)
        self._interference = self.tenants.interference(now, throttled)
        before, self._received = self._received, {}
        self._measured = {
            lease_id: (
                self._gpu_percent(tenant, before.get(lease_id), now),
                tenant.meter(now) if self.tenants.takes_turns else Meter(),
            )
            for lease_id, tenant in self.tenants.attached.items()
        }

    def _gpu_percent(
        self, tenant: Tenant, before: tuple[float, float] | None, now: float
    ) -> float | None:
        lease_id = tenant.order.lease_id
        received_s = self.tenants.timeline.received_ns[lease_id] / 1e9
        self._received[lease_id] = now, received_s
        is_timed = bool(self.tenants.takes_turns and tenant.clients)
        if before and now > before[0] and (is_timed or received_s > before[1]):
            part = (received_s - before[1]) / (now - before[0])
            return round(100 * min(1.0, max(0.0, part)), 1)
        if self.is_readable and self._outsider_percent is not None:
            return min(100, self._percent[lease_id])
        return None

    def report(self, card: CardReading | None, now: float) -> AgentReport:
        report = AgentReport(card=card, context_mib=_mib(self.context_bytes))
        if self._error is not None:
            report.error, report.lost = str(self._error)[:2000], self._error.lost
        if (sample := self._sample) is not None:
            report.used_mib = _mib(sample.used_bytes)
            report.busy_percent, report.throttled = sample.busy_percent, sample.throttled
        if len(self._outside) == _OUTSIDE_ORDERS:
            report.outside_mib = _mib(min(self._outside))
        report.interference_percent = self._interference
        for gate in (tenant.gate for tenant in self.tenants.moved.values()):
            gate.demand(now)
        for order in self._orders or ():
            # A slice that is reported as given back must not show the memory that it had before.
            vram_mib = _mib((self._newest if order.gate else self._audit).of(order.lease_id))
            if tenant := self.tenants.placed.get(order.lease_id):
                report.slices.append(self._describe(tenant, vram_mib, now))
            elif vram_mib:
                report.slices.append(SliceReading(lease_id=order.lease_id, vram_mib=vram_mib))
        return report

    def _describe(self, tenant: Tenant, vram_mib: int | None, now: float) -> SliceReading:
        lease_id, worked_at = tenant.order.lease_id, tenant.worked_at
        measured = self._measured.get(lease_id) if tenant.gate.has_place else None
        gpu_percent, meter = measured or (None, None)
        without_library = self._escapes.by_lease.get(lease_id, [])
        demand = tenant.gate.demand(now) if tenant.order.gate else None
        if demand and demand.holds and without_library:
            demand.declines = demand.declines or _NO_LIBRARY
        return SliceReading(
            lease_id=lease_id,
            vram_mib=vram_mib,
            counted_mib=_mib(tenant.reported_use.counted_bytes),
            without_library=without_library,
            connecting=self._escapes.may_yet_connect(lease_id),
            gpu_percent=gpu_percent,
            gpu_idle_s=None if worked_at is None else round(max(0.0, now - worked_at), 1),
            meter=meter,
            demand=demand,
        )


def _mib(size_bytes: int | None) -> int | None:
    return None if size_bytes is None else min(2**31 - 1, -(-size_bytes // MIB))
