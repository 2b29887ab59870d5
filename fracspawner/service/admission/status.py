"""What a user's server is told about its lease."""

from __future__ import annotations

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import joinedload

from fracspawner.messages.common import EndReason, LeaseState, moment
from fracspawner.messages.server import Notice, Sharers, Status, Stop
from fracspawner.rules.autostop import ComingStop
from fracspawner.rules.causes import Cause
from fracspawner.service.admission import on_demand_status, unattended
from fracspawner.service.billing import balances, team_wallets
from fracspawner.service.labs import attendance
from fracspawner.service.leases import (
    attachments,
    capacity,
    compute_units,
    deadlines,
    devices,
    lifecycle,
    line,
)
from fracspawner.service.leases.activity import Activity, LeaseActivity
from fracspawner.service.leases.choice import free_profile
from fracspawner.store.tables import Card, Lease, Server, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_duration

_QUICKEST_S = 3
_SLOWEST_S = 40
_BEATS_PER_S = 15
"""With many servers, each is asked to report less often, to keep to about this many in all."""
WITH_DEADLINES = (
    select(Lease)
    .where(Lease.id == bindparam("id"))
    .options(joinedload(Lease.deadlines), joinedload(Lease.server).joinedload(Server.deadlines))
)
"""Every heartbeat needs these rows, so they are read at once."""
_ON_CARD = select(func.count(), func.sum(Lease.vram_mib), func.sum(Lease.compute_bp)).where(
    capacity.SHOWN_ON_CARD, Lease.card_id == bindparam("card")
)


def status_of(tx: Tx, lease: Lease, activity: Activity, page_url: str) -> Status:
    course, recent = tx.course(lease.course_id), activity.of(lease.id, tx.now)
    running = lease.server if lease.state == LeaseState.RUNNING else None
    limits = lease.server or lifecycle.limits_of(tx, lease)
    attachment = attachments.latest(tx, lease) if lease.on_demand else None
    paying = attachment if attachment and attachment.state == LeaseState.RUNNING else lease
    charged_attached, attached_s = attachments.totals(tx, lease)
    charged = lease.charged + charged_attached
    paid_until = balances.paid_until(paying, course) if running else None
    wallet = team_wallets.paying(tx, course, lease.user, lease.team_id) if course else None
    left = (wallet.left if wallet else None, balances.course_left(tx, course) if course else None)
    remaining = min((each for each in left if each is not None), default=None)
    stops = _stops(tx, running, deadlines.foreseen(tx, running, lease, recent)) if running else []
    # A stop that is certain must not hide behind one that activity keeps putting off.
    stop = next((each for each in stops if each.warn), stops[0] if stops else None)
    servers = max(len(activity.leases), len(activity.servers))
    recent.expected_s = _next_heartbeat_s(tx, limits.idle_s, servers, stop)
    if (place := line.view_for(tx, lease.user)) and place.start_when_ready and place.position <= 1:
        recent.expected_s = min(recent.expected_s, unattended.SAVE_WITHIN_S / 3)
    return Status(
        now=moment(tx.now),
        next_heartbeat_s=recent.expected_s,
        user=lease.user,
        lease_id=lease.id,
        state=LeaseState(lease.state),
        end_reason=EndReason(lease.end_reason) if lease.end_reason else None,
        end_message=lifecycle.end_message(lease),
        profile=lease.profile,
        profile_name=lease.profile_name,
        course=lease.course_id,
        team=tx.need(Team, lease.team_id).name if lease.team_id else None,
        course_name=course.name if course else None,
        vram_mib=lease.vram_mib,
        compute_percent=compute_units.share_percent(tx, lease) if lease.vram_mib else None,
        paced=tx.settings.sharing.pacing and lease.vram_mib > 0 and not lease.dedicated,
        burst=lease.burst,
        priority=lease.priority,
        price=paying.rate / MICRO,
        charged=(charged + balances.unbilled(paying, course, tx.now)) / MICRO,
        remaining=None if remaining is None else remaining / MICRO,
        paid_until=moment(paid_until.at) if paid_until else None,
        next_reset=moment(wallet.schedule.next_reset(tx.now)) if wallet else None,
        stop=stop,
        stops=stops,
        stop_when_job_ends=bool(lease.server and lease.server.job_end_asked_at),
        idle_limit_s=limits.idle_s,
        notice_s=limits.notice_s,
        grace_s=limits.grace_s,
        notices=_notices(tx, running, lease, recent) if running else [],
        device=devices.of_lease(tx, lease),
        card=_sharers(tx, lease),
        meter=recent.meter(tx.now) if lease.pool else None,
        line=place,
        missed_turn=None if place else line.missed_turn(tx, lease.user),
        lab=attendance.lab_view(tx, lease),
        next_lab=attendance.next_view(tx, lease.user),
        restarts=attendance.moves_onto_seat(lease),
        moving_to=_moving_to(tx, lease.server),
        cpu_profile=free_profile(tx.settings),
        on_demand=on_demand_status.view(tx, lease, attachment, attached_s, activity)
        if lease.on_demand
        else None,
        page_url=page_url,
    )


def _moving_to(tx: Tx, server: Server | None) -> str | None:
    if server is None or server.restart_by is None:
        return None
    key = (server.next_options or {}).get("profile") or free_profile(tx.settings)
    profile = tx.settings.profiles.get(key)
    return (profile.name or key) if profile else None


def _stops(tx: Tx, server: Server, coming: list[ComingStop]) -> list[Stop]:
    return [
        Stop(
            at=moment(stop.at),
            reason=stop.cause.reason,
            message=stop.warning,
            # A job that runs keeps putting off the stop at its end, which needs no countdown.
            warn=stop.at - tx.now <= _notice_s(server, stop.cause.reason),
            can_keep_running=stop.cause == Cause.IDLE,
            notice_s=_notice_s(server, stop.cause.reason),
        )
        for stop in coming
    ]


def _notice_s(server: Server, reason: EndReason) -> int:
    if reason == EndReason.USER:
        return min(server.notice_s, 60) // 2
    if reason == EndReason.IDLE and server.idle_s:
        return min(server.notice_s, server.idle_s * 2 // 3)
    return server.notice_s


def _next_heartbeat_s(tx: Tx, idle_s: int | None, servers: int, stop: Stop | None) -> float:
    seconds = min(_SLOWEST_S, max(_QUICKEST_S, servers / _BEATS_PER_S))
    if stop is not None:
        seconds = min(seconds, (stop.at.timestamp() - tx.now) / 2)
    return max(1, min(seconds, (idle_s or 4 * _SLOWEST_S) / 4))


def _notices(tx: Tx, server: Server, lease: Lease, recent: LeaseActivity) -> list[Notice]:
    found = []
    if lease.pool and lease.rate and deadlines.gpu_unused(server, recent, tx.now):
        unused = format_duration(server.gpu_idle_s or 0)
        message = f"Your GPU has been unused for over {unused}, and you are paying for it."
        found.append(Notice(kind="gpu_unused", message=message))
    if recent.over_since is not None and recent.overrun:
        found.append(Notice(kind="overrun", message=recent.overrun.warning))
    return found


def _sharers(tx: Tx, lease: Lease) -> Sharers | None:
    if lease.card_id is None:
        return None
    card = tx.need(Card, lease.card_id)
    count, vram_mib, compute_bp = tx.db.execute(_ON_CARD, {"card": card.id}).one()
    return Sharers(
        model=card.model,
        vram_mib=card.vram_mib,
        slices=count,
        leased_mib=int(vram_mib or 0),
        leased_percent=int(compute_bp or 0) / 100,
        simulated=card.simulated,
    )
