"""Applies the auto-stop rules to running leases."""

from __future__ import annotations

from collections import Counter
from math import inf
from typing import Any

from sqlalchemy import select

from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.rules.autostop import Clocks, Deadline, deadlines
from fracspawner.service.leases import lifecycle
from fracspawner.service.leases.activity import Activity, LeaseActivity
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
    tx: Tx, lease: Any, recent: LeaseActivity, paid_until: tuple[int, EndReason] | None = None
) -> list[Deadline]:
    """The deadlines of a running lease, soonest first. `lease` may be a row of `_COLUMNS`."""
    fixed = [Deadline.fixed(*paid_until)] if paid_until else []
    if lease.stop_at is not None:
        fixed.append(Deadline.fixed(lease.stop_at, EndReason(lease.stop_reason), lease.stop_detail))
    if lease.lab_stop_at is not None:
        reason = EndReason(lease.lab_stop_reason)
        fixed.append(Deadline.fixed(lease.lab_stop_at, reason, lease.lab_stop_detail))
    if recent.over_since is not None and (overrun := recent.overrun):
        at = int(recent.over_since) + tx.settings.sharing.overrun_grace_s
        fixed.append(Deadline(at, EndReason.OVERRUN, overrun.warning, overrun.explanation))
    clocks = Clocks(
        ready=lease.ready_at,
        active=round(recent.active),
        job_active=round(recent.job_active),
        notice_s=lease.notice_s,
        idle_s=lease.idle_s,
        max_runtime_s=lease.max_runtime_s,
        job_end_asked=lease.job_end_asked_at,
        reclaim_at=recent.reclaim_at,
        fixed=tuple(fixed),
    )
    return deadlines(clocks)


def gpu_unused(lease: Any, recent: LeaseActivity, now: int) -> bool:
    limit_s, since = lease.gpu_idle_s, max(recent.gpu_active, lease.ready_at or now)
    return bool(lease.pool and lease.rate and limit_s and now - since >= limit_s)


def schedule(lease: Lease, at: int, reason: EndReason, detail: str | None = None) -> None:
    """Set a stop in advance, so that its user is warned. An earlier stop is kept."""
    if lease.stop_at is None or at < lease.stop_at:
        lease.stop_at, lease.stop_reason, lease.stop_detail = at, reason, detail


def enforce(tx: Tx, activity: Activity) -> None:
    """Stop the leases whose deadline has passed. `lifecycle.catch_up` does so for money."""
    running = tx.db.execute(select(*_COLUMNS).where(Lease.state == LeaseState.RUNNING)).all()
    activities = [(row, activity.of(row[0], tx.now)) for row in running]
    _reclaim(tx, activities)
    for row, recent in activities:
        facts = (tuple(row), recent.over_since, recent.reclaim_at)
        if recent.nothing_due[0] == facts and tx.now < recent.nothing_due[1]:
            continue
        coming = foreseen(tx, row, recent)
        recent.nothing_due = (facts, coming[0].at if coming else inf)
        for deadline in coming:
            if deadline.at <= tx.now and _is_certain(deadline, recent, tx.now):
                lifecycle.stop(tx, tx.need(Lease, row.id), deadline.reason, deadline.end_detail)
                break
    serving = select(Lease.id).where(Lease.state.in_(SERVING))
    for alert in tx.all(
        Alert, alerts.STANDING, Alert.kind == "overrun", ~Alert.subject.in_(serving)
    ):
        alert.cleared_at = tx.now


def _is_certain(deadline: Deadline, recent: LeaseActivity, now: int) -> bool:
    """False while a heartbeat that could postpone the deadline may still be on its way."""
    if (
        not deadline.from_heartbeats
        or recent.heartbeat_at is None
        or recent.heartbeat_at >= deadline.at
    ):
        return True
    return now - recent.heartbeat_at > max(_LEAST_SILENCE_S, _MISSED_BEATS * recent.expected_s)


def _reclaim(tx: Tx, activities: list[tuple[Any, LeaseActivity]]) -> None:
    """For each user in line, warn one paid slice whose GPU is unused, the longest unused first."""
    wanted = Counter(tx.db.scalars(select(Lease.pool).where(Lease.state == LeaseState.WAITING)))
    for row, recent in sorted(activities, key=lambda pair: pair[1].gpu_active):
        if wanted and wanted[row.pool] > 0 and gpu_unused(row, recent, tx.now):
            wanted[row.pool] -= 1
            recent.reclaim_at = recent.reclaim_at or tx.now + row.notice_s
        else:
            recent.reclaim_at = None
