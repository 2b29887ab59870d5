"""What servers and agents report. It is kept in memory, so the database does not grow with it."""

from __future__ import annotations

from dataclasses import dataclass, field

from fracspawner.messages.agent import AgentReport, Demand, SliceReading
from fracspawner.messages.common import Meter
from fracspawner.messages.server import Heartbeat
from fracspawner.rules.overrun import Overrun
from fracspawner.service.leases.presence import Presence
from fracspawner.store.tables import Lease
from fracspawner.store.transaction import Tx

FRESH_S = 60
"""A reading older than this is unknown."""
SILENT_S = 180
"""A server that has sent no heartbeat for this long does not report."""
_PAUSE_S = 30
"""GPU work after a pause this long is a new job."""


@dataclass
class LeaseActivity:
    """What was lately reported of one lease. Times are by the service's clock."""

    active: float
    job_active: float
    gpu_active: float
    gpu_began: float | None = None
    heartbeat_at: float | None = None
    """Its last heartbeat."""
    expected_s: float = 5
    """How soon the server was told to send its next heartbeat."""
    vram_used_mib: int | None = None
    vram_peak_mib: int | None = None
    refusals: int = 0
    reading: SliceReading | None = None
    read_at: float = 0
    over_since: float | None = None
    overrun: Overrun | None = None
    """As last found. It stands while `over_since` is set."""
    reclaim_at: int | None = None
    nothing_due: tuple[object, float] = (None, 0)
    """A cache, (facts, time): while the lease's facts are these, no stop is due before then."""
    sampled_s: float = 0
    vram_used_mib_s: float = 0
    # For an on-demand server.
    held_at: int | None = None
    """When its agent last said that it holds its slice."""
    moved_at: int | None = None
    attach_refused: bool = False
    """It was refused its slice when it last asked."""
    refusal_logged: bool = False
    """The request that its agent goes on repeating has been refused, and the log says so."""

    def demand(self, now: float) -> Demand:
        """What an on-demand server's agent last said of it, or else that nothing is known."""
        reading = self.fresh_reading(now)
        return (reading.demand if reading else None) or Demand()

    def needed_mib(self, now: float) -> int:
        """The VRAM that an on-demand server's processes have, on the card or parked."""
        reading = self.fresh_reading(now)
        if reading is None or reading.demand is None:
            return 0
        return (reading.counted_mib or 0) + reading.demand.parked_mib

    def fresh_reading(self, now: float) -> SliceReading | None:
        return self.reading if now - self.read_at < FRESH_S else None

    def reports(self, now: float) -> bool:
        return self.heartbeat_at is not None and now - self.heartbeat_at < SILENT_S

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
class CardActivity:
    report: AgentReport
    read_at: float
    noisy_since: float | None = None
    quiet_since: float | None = None


@dataclass
class Activity:
    leases: dict[str, LeaseActivity] = field(default_factory=dict)
    cards: dict[str, CardActivity] = field(default_factory=dict)
    servers: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For leases admitted or heard from since the service started:
    the server's token digest, and its user."""
    presence: Presence = field(default_factory=Presence)

    def of(self, lease_id: str, now: float) -> LeaseActivity:
        """A lease's record, made on first use. Its idle time therefore restarts with the
        service."""
        if lease_id not in self.leases:
            self.leases.setdefault(lease_id, LeaseActivity(now, now, now))
        return self.leases[lease_id]

    def parks(self, tx: Tx, card_id: str | None) -> bool:
        """Whether parking is turned on, and has passed its self-test on this card."""
        watch = self.cards.get(card_id or "")
        return tx.settings.parking.enabled and bool(watch and watch.report.parks)

    def restart_clocks(self, now: float) -> None:
        """Count every lease as active now. After an outage, silence does not mean idleness."""
        self.presence.watching_since = now
        for recent in list(self.leases.values()):
            recent.active = recent.job_active = recent.gpu_active = now
            recent.heartbeat_at = recent.over_since = recent.reclaim_at = None
            recent.nothing_due = (None, 0)

    def note_heartbeat(self, lease_id: str, beat: Heartbeat, now: float) -> LeaseActivity:
        recent = self.of(lease_id, now)
        recent.active = max(recent.active, now - beat.idle_s)
        job_idle_s = beat.idle_s if beat.job_idle_s is None else beat.job_idle_s
        recent.job_active = max(recent.job_active, now - job_idle_s)
        if beat.gpu_idle_s is not None:
            recent.gpu_worked(now - beat.gpu_idle_s)
        if beat.vram_used_mib is not None and recent.heartbeat_at is not None:
            elapsed_s = min(FRESH_S, max(0, now - recent.heartbeat_at))
            recent.sampled_s += elapsed_s
            recent.vram_used_mib_s += elapsed_s * beat.vram_used_mib
        recent.heartbeat_at, recent.vram_used_mib = now, beat.vram_used_mib
        if beat.vram_peak_mib is not None:
            recent.vram_peak_mib = max(recent.vram_peak_mib or 0, beat.vram_peak_mib)
        recent.refusals = max(recent.refusals, beat.refusals or 0)
        return recent

    def note_tab(self, user: str, beat: Heartbeat, now: float) -> None:
        """A server of an earlier release does not say if Lab is open, so its activity counts."""
        if beat.tab_open is not False:
            self.presence.note(user, now if beat.tab_open else now - beat.idle_s)

    def note_hub_activity(self, lease_id: str, idle_s: float, now: float) -> None:
        """It counts only for a server that does not report, since the hub takes an open tab for
        activity."""
        if (recent := self.leases.get(lease_id)) and not recent.reports(now):
            recent.active = max(recent.active, now - idle_s)

    def read(self, reading: SliceReading, now: float) -> LeaseActivity:
        recent = self.of(reading.lease_id, now)
        recent.reading, recent.read_at = reading, now
        if reading.gpu_idle_s is not None:
            recent.gpu_worked(now - max(0, reading.gpu_idle_s))
        if reading.demand is not None and reading.demand.wants:
            recent.active = recent.job_active = now
        return recent

    def roll_up(self, lease: Lease) -> None:
        """Move a lease's measurements into its row. A server may claim no more than its slice."""
        if recent := self.leases.get(lease.id):
            if recent.vram_peak_mib is not None:
                peak_mib = min(lease.vram_mib, recent.vram_peak_mib)
                lease.vram_peak_mib = max(lease.vram_peak_mib or 0, peak_mib)
            lease.refusals = max(lease.refusals, recent.refusals)
            sampled_s, used = round(recent.sampled_s), round(recent.vram_used_mib_s)
            recent.sampled_s = recent.vram_used_mib_s = 0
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
