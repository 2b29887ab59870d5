"""What servers and agents report. It is kept in memory, so the database does not grow with it."""

from __future__ import annotations

from dataclasses import dataclass, field

from fracspawner.messages.agent import AgentReport, SliceReading
from fracspawner.messages.common import Meter
from fracspawner.messages.server import Heartbeat
from fracspawner.rules.overrun import Overrun
from fracspawner.store.tables import Lease
from fracspawner.store.transaction import Tx

FRESH_S = 60
"""A reading older than this is unknown."""
_PAUSE_S = 30
"""GPU work after a pause this long is a new job."""


@dataclass
class Pulse:
    """One lease. Times are by the service's clock."""

    active: float
    job_active: float
    gpu_active: float
    gpu_began: float | None = None
    heard: float | None = None
    """Its last heartbeat."""
    expected_s: float = 5
    """When the next was asked for."""
    vram_used_mib: int | None = None
    vram_peak_mib: int | None = None
    refusals: int = 0
    reading: SliceReading | None = None
    read_at: float = 0
    over_since: float | None = None
    overrun: Overrun | None = None
    """As last found. It stands while `over_since` is set."""
    reclaim_at: int | None = None
    safe: tuple[object, float] = (None, 0)
    """While all but its activity is as the first part says, no stop is due before the second."""
    sampled_s: float = 0
    vram_used_mib_s: float = 0

    def fresh_reading(self, now: float) -> SliceReading | None:
        return self.reading if now - self.read_at < FRESH_S else None

    def meter(self, now: float) -> Meter | None:
        reading = self.fresh_reading(now)
        return reading.meter if reading else None

    def gpu_worked(self, at: float) -> None:
        if at > self.gpu_active:
            if self.gpu_began is None or at - self.gpu_active > _PAUSE_S:
                self.gpu_began = at
            self.gpu_active = at
            self.active, self.job_active = max(self.active, at), max(self.job_active, at)


@dataclass
class CardPulse:
    report: AgentReport
    read_at: float
    noisy_since: float | None = None
    quiet_since: float | None = None


@dataclass
class Activity:
    leases: dict[str, Pulse] = field(default_factory=dict)
    cards: dict[str, CardPulse] = field(default_factory=dict)
    servers: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By lease, its server's token digest and its user, if this run of the service admitted it."""

    def of(self, lease_id: str, now: float) -> Pulse:
        """Clocks start when a lease is first asked about, so they restart with the service."""
        if lease_id not in self.leases:
            self.leases.setdefault(lease_id, Pulse(now, now, now))
        return self.leases[lease_id]

    def restart_clocks(self, now: float) -> None:
        """After an outage or a jump of the clock, silence says nothing about idleness."""
        for pulse in list(self.leases.values()):
            pulse.active = pulse.job_active = pulse.gpu_active = now
            pulse.heard = pulse.over_since = pulse.reclaim_at = None
            pulse.safe = (None, 0)

    def hear(self, lease_id: str, beat: Heartbeat, now: float) -> Pulse:
        pulse = self.of(lease_id, now)
        pulse.active = max(pulse.active, now - beat.idle_s)
        job_idle_s = beat.idle_s if beat.job_idle_s is None else beat.job_idle_s
        pulse.job_active = max(pulse.job_active, now - job_idle_s)
        if beat.gpu_idle_s is not None:
            pulse.gpu_worked(now - beat.gpu_idle_s)
        if beat.vram_used_mib is not None and pulse.heard is not None:
            elapsed_s = min(FRESH_S, max(0, now - pulse.heard))
            pulse.sampled_s += elapsed_s
            pulse.vram_used_mib_s += elapsed_s * beat.vram_used_mib
        pulse.heard, pulse.vram_used_mib = now, beat.vram_used_mib
        if beat.vram_peak_mib is not None:
            pulse.vram_peak_mib = max(pulse.vram_peak_mib or 0, beat.vram_peak_mib)
        pulse.refusals = max(pulse.refusals, beat.refusals or 0)
        return pulse

    def read(self, reading: SliceReading, now: float) -> Pulse:
        pulse = self.of(reading.lease_id, now)
        pulse.reading, pulse.read_at = reading, now
        if reading.gpu_idle_s is not None:
            pulse.gpu_worked(now - max(0, reading.gpu_idle_s))
        return pulse

    def roll_up(self, lease: Lease) -> None:
        """Move a lease's measurements into its row. A server may claim no more than its slice."""
        if pulse := self.leases.get(lease.id):
            if pulse.vram_peak_mib is not None:
                peak_mib = min(lease.vram_mib, pulse.vram_peak_mib)
                lease.vram_peak_mib = max(lease.vram_peak_mib or 0, peak_mib)
            lease.refusals = max(lease.refusals, pulse.refusals)
            sampled_s, used = round(pulse.sampled_s), round(pulse.vram_used_mib_s)
            pulse.sampled_s = pulse.vram_used_mib_s = 0
            lease.sampled_s += sampled_s
            lease.vram_used_mib_s += min(used, sampled_s * lease.vram_mib)

    def roll_up_all(self, tx: Tx, lease_ids: list[str]) -> None:
        over = set(lease_ids)
        for lease in tx.all(Lease, Lease.id.in_(lease_ids)):
            self.roll_up(lease)
            if lease.ended_at is None:
                over.remove(lease.id)
        for lease_id in over:
            self.leases.pop(lease_id, None)
            self.servers.pop(lease_id, None)
