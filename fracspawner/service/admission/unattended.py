"""Starts the servers of those who joined the line with `start_when_ready`, when their turn comes.

The ticket is the only record of the wish, so leaving the line withdraws it at any stage.
"""

from __future__ import annotations

from sqlalchemy import select
from sqlalchemy.orm import contains_eager

from fracspawner.messages.common import LeaseState
from fracspawner.rules.causes import Cause
from fracspawner.service.leases import lifecycle, line
from fracspawner.service.leases.presence import Presence
from fracspawner.store.tables import Deadline, Lease, Server, ServerState, Ticket
from fracspawner.store.transaction import Tx

SAVE_WITHIN_S = 30
"""The notice for a free server whose Lab is open, in which Lab saves its documents."""
_DUE = (
    select(Lease)
    .join(Lease.ticket)
    .where(Lease.state == LeaseState.HELD, Ticket.starts_server.is_not(None))
    .options(contains_eager(Lease.ticket))
)
_WITH_NOTICE = select(Server).join(Server.deadlines).where(Deadline.cause == Cause.TURN_CAME)


def to_start(tx: Tx, presence: Presence) -> list[tuple[Lease, str]]:
    """The held leases for the hub to start now, with their servers' names. A free server that is
    in the way of one is stopped first."""
    ready, in_the_way = [], set()
    for lease in tx.run(_DUE):
        name = lease.ticket.starts_server
        server = lifecycle.server_named(tx, lease.user, name)
        if server is None:
            ready.append((lease, name))
        elif not line.may_replace(server):
            lease.ticket.starts_server = None
        elif server.state == ServerState.RUNNING:
            in_the_way.add(server)
            if server.deadline(Cause.TURN_CAME) is None:
                notice_s = min(SAVE_WITHIN_S, server.notice_s) * presence.has(lease.user, tx.now)
                server.set_deadline(tx.now + notice_s, Cause.TURN_CAME)
                gone_at = tx.now + notice_s + server.grace_s
                lifecycle.hold(lease, gone_at + tx.settings.admission.hold_s)
    for server in set(tx.run(_WITH_NOTICE)) - in_the_way:
        server.drop_deadlines(Cause.TURN_CAME)
    return ready


def note_asked(tx: Tx, lease_id: str) -> None:
    """The hub has answered. If it refused, the slice is held as for anyone else."""
    tx.need(Ticket, lease_id).starts_server = None
