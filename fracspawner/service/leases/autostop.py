"""Applies the auto-stop rules to running leases."""

from __future__ import annotations

from collections import Counter
from math import inf
from typing import Any

from sqlalchemy import select

from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.rules.autostop import Clocks, Deadline, deadlines
from fracspawner.service.leases import lifecycle
from fracspawner.service.leases.activity import Activity, Pulse
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import SERVING, Alert, Lease
from fracspawner.store.transaction import Tx

_MISSED_BEATS = 3
_LEAST_SILENCE_S = 10
_COLUMNS = (
    *(Lease.id, Lease.pool, Lease.rate, Lease.ready_at, Lease.notice_s, Lease.idle_s),
    *(Lease.max_runtime_s, Lease.gpu_idle_s, Lease.job_end_asked_at),
    *(Lease.stop_at, Lease.stop_reason, Lease.stop_detail),
    *(Lease.lab_stop_at, Lease.lab_stop_reason, Lease.lab_stop_detail),
)


def foreseen(
    tx: Tx, lease: Any, pulse: Pulse, paid_until: tuple[int, EndReason] | None = None
) -> list[Deadline]:
    """For a running lease, or a row of its `_COLUMNS`."""
    fixed = [Deadline.fixed(*paid_until)] if paid_until else []
    if lease.stop_at is not None:
        fixed.append(Deadline.fixed(lease.stop_at, EndReason(lease.stop_reason), lease.stop_detail))
    if lease.lab_stop_at is not None:
        reason = EndReason(lease.lab_stop_reason)
        fixed.append(Deadline.fixed(lease.lab_stop_at, reason, lease.lab_stop_detail))
    if pulse.over_since is not None and (overrun := pulse.overrun):
        at = int(pulse.over_since) + tx.settings.sharing.overrun_grace_s
        fixed.append(Deadline(at, EndReason.OVERRUN, overrun.warning, overrun.explanation))
    clocks = Clocks(
        ready=lease.ready_at,
        active=round(pulse.active),
        job_active=round(pulse.job_active),
        notice_s=lease.notice_s,
        idle_s=lease.idle_s,
        max_runtime_s=lease.max_runtime_s,
        job_end_asked=lease.job_end_asked_at,
        reclaim_at=pulse.reclaim_at,
        fixed=tuple(fixed),
    )
    return deadlines(clocks)


def gpu_unused(lease: Any, pulse: Pulse, now: int) -> bool:
    limit_s, since = lease.gpu_idle_s, max(pulse.gpu_active, lease.ready_at or now)
    return bool(lease.pool and lease.rate and limit_s and now - since >= limit_s)


def schedule(lease: Lease, at: int, reason: EndReason, detail: str | None = None) -> None:
    """Set a stop in advance, so that its user is told. An earlier one stands."""
    if lease.stop_at is None or at < lease.stop_at:
        lease.stop_at, lease.stop_reason, lease.stop_detail = at, reason, detail


def enforce(tx: Tx, activity: Activity) -> None:
    """Stop what is due. Money that runs out is the ledger's to notice."""
    running = tx.db.execute(select(*_COLUMNS).where(Lease.state == LeaseState.RUNNING)).all()
    pulses = [(row, activity.of(row[0], tx.now)) for row in running]
    _reclaim(tx, pulses)
    for row, pulse in pulses:
        facts = (tuple(row), pulse.over_since, pulse.reclaim_at)
        if pulse.safe[0] == facts and tx.now < pulse.safe[1]:
            continue
        coming = foreseen(tx, row, pulse)
        pulse.safe = (facts, coming[0].at if coming else inf)
        for deadline in coming:
            if deadline.at <= tx.now and _is_certain(deadline, pulse, tx.now):
                lifecycle.stop(tx, tx.need(Lease, row.id), deadline.reason, deadline.epitaph)
                break
    serving = select(Lease.id).where(Lease.state.in_(SERVING))
    for alert in tx.all(
        Alert, alerts.STANDING, Alert.kind == "overrun", ~Alert.subject.in_(serving)
    ):
        alert.cleared_at = tx.now


def _is_certain(deadline: Deadline, pulse: Pulse, now: int) -> bool:
    """A server that reports is given its next report, which may tell of activity."""
    if not deadline.from_heartbeats or pulse.heard is None or pulse.heard >= deadline.at:
        return True
    return now - pulse.heard > max(_LEAST_SILENCE_S, _MISSED_BEATS * pulse.expected_s)


def _reclaim(tx: Tx, pulses: list[tuple[Any, Pulse]]) -> None:
    """For each who waits, give notice to one paid slice whose GPU is unused, longest first."""
    wanted = Counter(tx.db.scalars(select(Lease.pool).where(Lease.state == LeaseState.WAITING)))
    for row, pulse in sorted(pulses, key=lambda pair: pair[1].gpu_active):
        if wanted and wanted[row.pool] > 0 and gpu_unused(row, pulse, tx.now):
            wanted[row.pool] -= 1
            pulse.reclaim_at = pulse.reclaim_at or tx.now + row.notice_s
        else:
            pulse.reclaim_at = None
