"""Alerts for admins about servers that the service cannot control.

There is one alert of each kind, however many servers it is about. An alert that stands when the
service restarts goes on standing until its cause has gone.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import select

from fracspawner.messages.common import LeaseState
from fracspawner.service.leases.activity import SILENT_S, Activity
from fracspawner.service.runtime import alerts
from fracspawner.service.runtime.hub import HubServer
from fracspawner.store.tables import Alert, Lease, Server
from fracspawner.store.transaction import Tx

HUB_UNREACHABLE = "hub_unreachable"
STOP_OVERDUE = "stop_overdue"
SERVER_SILENT = "server_silent"
SERVER_UNMANAGED = "server_unmanaged"
_STOP_WITHIN_S = 120
"""How long after its grace period a server may still be stopping."""
_MOST_NAMES = 5
_SERVERS = select(Lease.id, Lease.user, Lease.ready_at, Lease.stopped_at, Server.grace_s).join(
    Lease.server
)


def note_hub_unreachable(tx: Tx, problem: str) -> None:
    message = (
        "The fracspawner service cannot use the hub's API, so no server is stopped automatically "
        f"and no lab starts. The error is: {problem}"
    )
    alerts.raise_alert(tx, HUB_UNREACHABLE, "", message)


def hub_problem(tx: Tx) -> str | None:
    """The message of the alert that the hub cannot be reached, if that stands."""
    alert = _standing(tx, HUB_UNREACHABLE)
    return alert.message if alert else None


def check_stops(tx: Tx, watching_since: int) -> None:
    """Raise, update or clear the alert about stops that were decided and not carried out."""
    listed = _listed(tx, STOP_OVERDUE)
    overdue = [
        row
        for row in tx.db.execute(_SERVERS.where(Lease.state == LeaseState.STOPPING))
        if row.id in listed
        or tx.now > max(row.stopped_at, watching_since) + row.grace_s + _STOP_WITHIN_S
    ]
    message = (
        "These users' servers should have stopped, and have not: {}. They keep their places and "
        "are no longer charged. The hub's log may say why."
    )
    _set_alert(tx, STOP_OVERDUE, message, overdue)


def check_heartbeats(tx: Tx, watching_since: int, activity: Activity) -> None:
    """Raise, update or clear the alert about running servers that send no heartbeats."""
    listed = _listed(tx, SERVER_SILENT)
    silent = [
        row
        for row in tx.db.execute(_SERVERS.where(Lease.state == LeaseState.RUNNING))
        if not activity.of(row.id, tx.now).reports(tx.now)
        and (row.id in listed or tx.now >= max(row.ready_at, watching_since) + SILENT_S)
    ]
    message = (
        "These users' servers do not report to the service: {}. Their idle time follows the hub's "
        "activity, and they get no notice of a stop. Check that fracspawner's server extension "
        "loads in their environment, and that it can reach the service."
    )
    _set_alert(tx, SERVER_SILENT, message, silent)


def check_unmanaged(tx: Tx, servers: Iterable[HubServer]) -> None:
    """Raise, update or clear the alert about servers that our spawner did not start."""
    if users := {server.user for server in servers if server.ready and server.lease is None}:
        message = (
            f"These users' servers were started before fracspawner was set up: {_named(users)}. "
            "They have no limits, are not charged, and never stop by themselves. Stop them."
        )
        alerts.raise_alert(tx, SERVER_UNMANAGED, "", message)
    else:
        alerts.clear(tx, SERVER_UNMANAGED, "")


def _standing(tx: Tx, kind: str) -> Alert | None:
    return tx.first(Alert, alerts.STANDING, Alert.kind == kind)


def _listed(tx: Tx, kind: str) -> set[str]:
    alert = _standing(tx, kind)
    return set(alert.lease_ids if alert else ())


def _set_alert(tx: Tx, kind: str, message: str, rows: Sequence[Any]) -> None:
    """`message` has `{}` where the users' names go. With no rows, the alert is cleared."""
    if not rows:
        alerts.clear(tx, kind, "")
        return
    names = _named({row.user for row in rows})
    alerts.raise_alert(tx, kind, "", message.format(names), lease_ids=sorted(r.id for r in rows))


def _named(users: set[str]) -> str:
    more = len(users) - _MOST_NAMES
    return ", ".join(sorted(users)[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
