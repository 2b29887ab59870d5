"""Every foreseen stop is a deadline, and `enforce` is the one function that carries them out.

Stops that were decided are rows of `Deadline`. A budget's or a fund's end is kept once, with the
course or the fund. Stops that follow from a server's activity move with every heartbeat, so they
are worked out in memory, and `watch` stores each only when it has come.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from math import inf
from typing import Any

from sqlalchemy import func, select

from fracspawner.messages.common import LeaseState
from fracspawner.rules.autostop import Clocks, ComingStop, coming_stops
from fracspawner.rules.causes import LAB_CAUSES, QUOTA_CAUSES, Cause
from fracspawner.service.billing import balances, ledger
from fracspawner.service.leases import lifecycle, placing
from fracspawner.service.leases.activity import Activity, LeaseActivity
from fracspawner.store.tables import Course, Deadline, Fund, Lease, Server
from fracspawner.store.transaction import Tx

_MISSED_BEATS = 3
_LEAST_SILENCE_S = 10
_FIRST_TIMES = select(
    *(
        select(func.min(time)).scalar_subquery()
        for time in (Deadline.at, Course.due_at, Fund.runs_out_at)
    )
)
_RUNNING = (
    select(Server.id, Server.ready_at, Server.notice_s, Server.idle_s, Server.max_runtime_s)
    .add_columns(Server.gpu_idle_s, Server.job_end_asked_at)
    .add_columns((Lease.pool.is_not(None) & (Lease.vram_mib == 0)).label("unmeasured"))
    .join(Server.leases)
    .where(Lease.state == LeaseState.RUNNING)
)


def enforce(tx: Tx) -> None:
    """Do all that has fallen due, in order and each as of its own time. Every write begins with
    this, so the outcome is the same however late the service gets to it."""
    while times := [t for t in tx.db.execute(_FIRST_TIMES).one() if t is not None and t <= tx.now]:
        then = replace(tx, now=min(times))
        courses = tx.all(Course, Course.due_at <= then.now)
        for course in courses:
            ledger.close_periods(then, course)
        # All are billed before any stops, since each stop changes the forecast for the rest.
        due, by_course = _due(then), defaultdict(list)
        for lease in due:
            by_course[lease.course_id].append(lease)
        for course_id, leases in by_course.items():
            ledger.bill(then, tx.course(course_id), leases, then.now)
        for lease, stop in due.items():
            lease.deadlines = []
            if lease.server is not None:
                lease.server.deadlines = []
            if stop.cause == Cause.TURN_LAPSED and lease.ticket is not None:
                lease.ticket.missed = True
            if lease.state == LeaseState.HELD and stop.cause in LAB_CAUSES and not lease.home_id:
                placing.send_to_line(then, lease, stop.cause.detail)
            else:
                lifecycle.stop(then, lease, stop.cause, stop.detail)
        for course in courses:
            ledger.forecast(then, course, ())
        for fund in tx.all(Fund, Fund.runs_out_at <= then.now):
            ledger.forecast_fund(then, fund)


def _due(tx: Tx) -> dict[Lease, ComingStop]:
    due: dict[Lease, ComingStop] = {}
    for deadline in tx.all(Deadline, Deadline.at <= tx.now, order=Deadline.id):
        if deadline.server_id is None:
            due.setdefault(tx.need(Lease, deadline.lease_id), _stored(deadline))
        else:
            due.setdefault(tx.need(Server, deadline.server_id).lease, _stored(deadline))
    empty_funds = select(Fund.id).where(Fund.runs_out_at <= tx.now)
    spent = (Course.budget_until <= tx.now) | Course.fund_id.in_(empty_funds)
    for course in tx.all(Course, spent, order=Course.id):
        own_budget = course.budget_until is not None and course.budget_until <= tx.now
        for lease in balances.paying_leases(tx, course):
            due.setdefault(lease, ComingStop(tx.now, Cause.BUDGET if own_budget else Cause.FUND))
    return due


def _stored(deadline: Deadline) -> ComingStop:
    return ComingStop(deadline.at, Cause(deadline.cause), deadline.detail)


def give_notice(tx: Tx, server: Server, cause: Cause, detail: str | None = None) -> None:
    """Stop a server when its notice period is over. Asking again does not put that off."""
    if server.end_cause is None and server.deadline(cause) is None:
        server.set_deadline(tx.now + server.notice_s, cause, detail)


def foreseen(tx: Tx, server: Server, lease: Lease, recent: LeaseActivity) -> list[ComingStop]:
    """The deadlines of a running server and its lease, soonest first."""
    own = map(_stored, server.deadlines)
    found = [*of_lease(tx, lease), *own, *_from_activity(tx, server, recent)]
    return sorted(found, key=lambda stop: stop.at)


def of_lease(tx: Tx, lease: Lease) -> list[ComingStop]:
    """A running lease's own deadlines. Of money, only the first."""
    money = balances.paid_until(lease, tx.course(lease.course_id))
    stored = [each for each in lease.deadlines if each.cause not in QUOTA_CAUSES]
    return [*filter(None, [money]), *map(_stored, stored)]


def _from_activity(tx: Tx, server: Any, recent: LeaseActivity) -> list[ComingStop]:
    """Soonest first. `server` may be a row of `_RUNNING`."""
    clocks = Clocks(
        ready=server.ready_at,
        active=round(recent.active),
        job_active=round(recent.job_active),
        notice_s=server.notice_s,
        idle_s=server.idle_s,
        max_runtime_s=server.max_runtime_s,
        job_end_asked=server.job_end_asked_at,
        reclaim_at=recent.reclaim_at,
    )
    found = coming_stops(clocks)
    if recent.over_since is not None and (overrun := recent.overrun):
        at = int(recent.over_since) + tx.settings.sharing.overrun_grace_s
        found.insert(0, ComingStop(at, Cause.OVERRUN, overrun.explanation, overrun.warning))
    return sorted(found, key=lambda stop: stop.at)


def watch(tx: Tx, activity: Activity) -> list[Server]:
    """Stop the servers whose activity, or lack of it, calls for that now. Gives those servers."""
    activities = [(row, activity.of(row.id, tx.now)) for row in tx.db.execute(_RUNNING)]
    stopped = []
    for row, recent in activities:
        facts = (tuple(row), recent.over_since, recent.reclaim_at)
        if recent.nothing_due[0] == facts and tx.now < recent.nothing_due[1]:
            continue
        coming = _from_activity(tx, row, recent)
        recent.nothing_due = (facts, coming[0].at if coming else inf)
        due = (each for each in coming if _has_come(each, recent, tx.now, row.unmeasured))
        if stop := next(due, None):
            stopped.append(server := tx.need(Server, row.id))
            server.set_deadline(tx.now, stop.cause, stop.detail)
    enforce(tx)
    return stopped


def _has_come(stop: ComingStop, recent: LeaseActivity, now: int, unmeasured: bool) -> bool:
    """False while a heartbeat that could put the stop off may still be on its way. On a device that
    is not measured only the server can see work, so its silence never counts as idleness."""
    last = recent.heartbeat_at
    if stop.cause in (Cause.IDLE, Cause.JOB_ENDED) and unmeasured:
        return last is not None and stop.at <= min(last, now)
    if stop.cause in (Cause.IDLE, Cause.JOB_ENDED) and last is not None and last < stop.at <= now:
        return now - last > max(_LEAST_SILENCE_S, _MISSED_BEATS * recent.expected_s)
    return stop.at <= now


def gpu_unused(server: Any, recent: LeaseActivity, now: int) -> bool:
    limit_s, since = server.gpu_idle_s, max(recent.gpu_active, server.ready_at or now)
    return bool(limit_s and now - since >= limit_s)
