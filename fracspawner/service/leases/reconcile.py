"""Brings leases into line with the hub's servers, which are the truth."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select, update

from fracspawner.errors import Refused
from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.messages.spawner import Options, Person
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases import lifecycle
from fracspawner.service.runtime.hub import HubServer
from fracspawner.store.tables import SERVING, Lease
from fracspawner.store.transaction import Tx

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerLease:
    """A lease that had a server before the hub was asked for its list of servers.

    Only these may be ended for missing from that list: a newer lease could be too new to be on it.
    """

    id: str
    user: str
    server_name: str
    state: str
    claimed_by: str | None
    """For a lease taken from the line: the id that the spawner shows until it is answered."""

    def is_gone(self, servers: Sequence[HubServer]) -> bool:
        """Whether none of the user's `servers` is this lease's. A pending start may show no
        lease."""
        return not any(
            server.lease.lease_id in (self.id, self.claimed_by)
            if server.lease
            else server.pending and server.name == self.server_name
            for server in servers
        )


def server_leases(tx: Tx, *where: ColumnElement[bool]) -> list[ServerLease]:
    query = select(Lease.id, Lease.user, Lease.server_name, Lease.state, Lease.claimed_by)
    return [
        ServerLease(*row) for row in tx.db.execute(query.where(Lease.state.in_(SERVING), *where))
    ]


def by_user(servers: Sequence[HubServer]) -> dict[str, list[HubServer]]:
    found: dict[str, list[HubServer]] = {}
    for server in servers:
        found.setdefault(server.user, []).append(server)
    return found


def apply(
    tx: Tx, before: Sequence[ServerLease], servers: Mapping[str, Sequence[HubServer]], seen_at: int
) -> list[HubServer]:
    """Gives the servers that run on a slice with no lease, and so must be stopped."""
    states = {known.id: known.state for known in server_leases(tx)}
    seen, unleased = {}, []
    for server in (server for theirs in servers.values() for server in theirs):
        if server.lease is None or not server.ready:
            continue
        lease_id = server.lease.lease_id
        seen[lease_id] = server.lease.processes
        if states.get(lease_id) == LeaseState.STARTING:
            lifecycle.mark_ready(tx, tx.need(Lease, lease_id))
        elif states.get(lease_id) == LeaseState.STOPPING:
            tx.need(Lease, lease_id).hub_must_stop = True
        elif lease_id not in states and not _adopt(tx, server):
            unleased.append(server)
    tx.db.execute(
        update(Lease).where(Lease.id.in_(seen), Lease.seen_at < seen_at).values(seen_at=seen_at)
    )
    for lease in tx.all(Lease, Lease.state == LeaseState.RUNNING, Lease.processes.is_(None)):
        if processes := seen.get(lease.id):
            lease.processes = processes.model_dump(exclude_none=True)
    for known in before:
        if known.id in states and known.is_gone(servers.get(known.user, ())):
            lifecycle.end_unseen(tx, tx.need(Lease, known.id))
    return unleased


def _adopt(tx: Tx, server: HubServer) -> bool:
    """Give a lease to a free server that started while the service was away."""
    assert server.lease is not None
    if tx.db.get(Lease, server.lease.lease_id) is not None:
        return False
    person = Person(user=server.user, groups=list(server.groups), server_name=server.name)
    try:
        choice = choices.resolve(
            tx, person, Options.model_validate({"profile": server.lease.profile})
        )
    except (Refused, ValueError):
        return False
    if not choice.profile.included:
        return False
    log.info("Adopting the server of %s, on the profile %s", server.user, choice.key)
    lease = choices.new_lease(tx, server.lease.lease_id, server.user, choice, LeaseState.STARTING)
    lease.server_name = server.name
    lifecycle.mark_ready(tx, lease)
    return True


def to_stop(tx: Tx) -> list[ServerLease]:
    return server_leases(tx, Lease.state == LeaseState.STOPPING, Lease.hub_must_stop.is_(True))


def note_seen(tx: Tx, lease_id: str) -> None:
    lease = tx.need(Lease, lease_id)
    lease.seen_at = max(tx.now, lease.stopped_at or 0)


def note_stop(tx: Tx, lease_id: str, was_there: bool) -> None:
    """Record that the hub was asked to stop the server, or that it had no such server."""
    lease = tx.need(Lease, lease_id)
    if was_there:
        lease.hub_must_stop = False
    elif lease.state == LeaseState.STOPPING:
        lifecycle.end_unseen(tx, lease)


def spawner_stopping(tx: Tx, lease: Lease, watching_since: int) -> None:
    """The spawner reports a stop. If it was not seen since an outage, it may have gone sooner."""
    if (lease.seen_at or 0) < watching_since:
        lifecycle.charge_until_seen(tx, lease)
    lifecycle.mark_stopping(tx, lease, EndReason.USER)
    lease.hub_must_stop = False


def spawner_released(tx: Tx, lease: Lease, failure: str | None, watching_since: int) -> None:
    if lease.state == LeaseState.ENDED:
        return
    never_ran = lease.ready_at is None
    if never_ran and failure and lease.end_reason in (None, EndReason.USER):
        lifecycle.mark_stopping(tx, lease, EndReason.START_FAILED)
        lease.end_reason, lease.end_detail = EndReason.START_FAILED, failure
    spawner_stopping(tx, lease, watching_since)
    if lease.end_reason == EndReason.USER and lease.end_detail is None:
        lease.end_detail = failure
    lifecycle.end(tx, lease, EndReason.USER)
