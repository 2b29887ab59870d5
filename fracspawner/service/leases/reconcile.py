"""Brings our servers into line with the hub's, which are the truth."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select, update

from fracspawner.errors import Refused
from fracspawner.messages.spawner import Options, Person
from fracspawner.rules.causes import Cause
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases import lifecycle, server_alerts
from fracspawner.service.runtime.hub import HubServer
from fracspawner.store.tables import NOT_ENDED, Lease, Server, ServerState
from fracspawner.store.transaction import Tx

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KnownServer:
    """A server that we knew of before the hub was asked for its list.

    Only these may be ended for missing from that list: a newer one could be too new to be on it.
    """

    id: str
    user: str
    name: str
    state: str
    claimed_by: str | None
    """If its lease came from the line: the id that the spawner shows until it is answered."""

    def is_gone(self, servers: Sequence[HubServer]) -> bool:
        """Whether none of the user's `servers` is this one. A pending start may show no id."""
        return not any(
            server.lease.lease_id in (self.id, self.claimed_by)
            if server.lease
            else server.pending and server.name == self.name
            for server in servers
        )


def known_servers(tx: Tx, *where: ColumnElement[bool]) -> list[KnownServer]:
    query = select(Server.id, Server.user, Server.name, Server.state, Server.claimed_by)
    rows = tx.db.execute(query.where(Server.state.in_(NOT_ENDED), *where))
    return [KnownServer(*row) for row in rows]


def by_user(servers: Sequence[HubServer]) -> dict[str, list[HubServer]]:
    found: dict[str, list[HubServer]] = {}
    for server in servers:
        found.setdefault(server.user, []).append(server)
    return found


def apply(
    tx: Tx, before: Sequence[KnownServer], servers: Mapping[str, Sequence[HubServer]], seen_at: int
) -> list[HubServer]:
    """Gives the servers that run on a slice with no lease, and so must be stopped."""
    known_now = known_servers(tx)
    states, users = {x.id: x.state for x in known_now}, {x.id: x.user for x in known_now}
    seen, unleased = {}, []
    listed = [server for theirs in servers.values() for server in theirs]
    server_alerts.check_unmanaged(tx, listed)
    for server in listed:
        if server.lease is None or not server.ready:
            continue
        lease_id = server.lease.lease_id
        seen[lease_id] = server.lease.processes
        if states.get(lease_id) == ServerState.STARTING:
            lifecycle.mark_ready(tx, tx.need(Server, lease_id))
        elif states.get(lease_id) == ServerState.STOPPING:
            tx.need(Server, lease_id).hub_must_stop = True
        elif lease_id not in states and not _adopt(tx, server):
            unleased.append(server)
    tx.db.execute(
        update(Server).where(Server.id.in_(seen), Server.seen_at < seen_at).values(seen_at=seen_at)
    )
    for ours in tx.all(Server, Server.state == ServerState.RUNNING, Server.processes.is_(None)):
        if processes := seen.get(ours.id):
            ours.processes = processes.model_dump(exclude_none=True)
    for known in before:
        # If its user has been renamed meanwhile, the hub was asked about the wrong login.
        same_user = users.get(known.id) == known.user
        if same_user and known.id not in seen and known.is_gone(servers.get(known.user, ())):
            lifecycle.end_unseen(tx, tx.need(Server, known.id))
    return unleased


def _adopt(tx: Tx, server: HubServer) -> bool:
    """Give a lease to a free server that started while the service was unavailable."""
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
    lease = choices.new_lease(tx, server.lease.lease_id, server.user, choice)
    lifecycle.mark_ready(tx, lifecycle.start(tx, lease, server.name, lease.id))
    return True


def to_stop(tx: Tx) -> list[KnownServer]:
    return known_servers(tx, Server.state == ServerState.STOPPING, Server.hub_must_stop.is_(True))


def note_seen(tx: Tx, server_id: str) -> None:
    server = tx.need(Server, server_id)
    server.seen_at = max(tx.now, server.lease.stopped_at or 0)


def note_stop(tx: Tx, server_id: str, was_there: bool) -> None:
    """Record that the hub was asked to stop the server, or that it had no such server."""
    server = tx.need(Server, server_id)
    if was_there:
        server.hub_must_stop = False
    elif server.state == ServerState.STOPPING:
        lifecycle.end_unseen(tx, server)


def spawner_stopping(tx: Tx, server: Server, watching_since: int) -> None:
    """The spawner reports a stop. If it was not seen since an outage, it may have gone sooner."""
    if (server.seen_at or 0) < watching_since:
        lifecycle.charge_until_seen(tx, server)
    lifecycle.mark_stopping(tx, server, Cause.THROUGH_HUB)
    server.hub_must_stop = False


def spawner_released(tx: Tx, server: Server, failure: str | None, watching_since: int) -> None:
    if server.state == ServerState.ENDED:
        return
    spawner_stopping(tx, server, watching_since)
    if failure and server.end_cause in (Cause.ASKED, Cause.THROUGH_HUB):
        cause = Cause.START_FAILED if server.ready_at is None else Cause.EXITED
        lifecycle.correct_cause(server, cause, failure)
    lifecycle.end(tx, server.lease, Cause.THROUGH_HUB)
