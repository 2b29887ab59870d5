"""Knows who in the line is there to take their turn.

Signs of life are kept in memory, so polling writes nothing. `Ticket.absent` is written only when it
changes, and is all that the line reads. Seats and attachments are never absent.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from sqlalchemy import select, update

from fracspawner.store.tables import QUEUED, Lease, Ticket
from fracspawner.store.tables.base import MOST_PARAMETERS
from fracspawner.store.transaction import Tx

PRESENT_FOR_S = 90
"""After a sign of life. A browser lets a hidden tab poll only once a minute."""
_TICKETS = (
    select(Lease.id, Lease.user, Lease.created_at, Ticket.absent, Ticket.starts_server)
    .join(Lease.ticket)
    .where(Lease.state.in_(QUEUED), Lease.seat_id.is_(None), Lease.home_id.is_(None))
    .where(Ticket.for_restart_of.is_(None))
)


@dataclass
class Presence:
    seen_at: dict[str, float] = field(default_factory=dict)
    """By login."""
    watching_since: float | None = None
    """The service saw nothing just before this, so it could not tell who has gone."""

    def note(self, user: str, at: float) -> None:
        self.seen_at[user] = max(at, self.seen_at.get(user, at))

    def has(self, user: str, now: float) -> bool:
        at = self.seen_at.get(user)
        return at is not None and now - at <= PRESENT_FOR_S

    def mark_tickets(self, tx: Tx) -> None:
        """Bring `Ticket.absent` up to date."""
        if self.watching_since is None:
            self.watching_since = tx.now
        can_tell = tx.now - self.watching_since > PRESENT_FOR_S
        came, went = [], []
        for lease_id, user, joined_at, absent, starts_server in tx.db.execute(_TICKETS).all():
            just_joined = tx.now - joined_at <= PRESENT_FOR_S
            if just_joined or starts_server is not None or self.has(user, tx.now):
                if absent:
                    came.append(lease_id)
            elif can_tell and not absent:
                went.append(lease_id)
        _mark(tx, came, absent=False)
        _mark(tx, went, absent=True)
        for user in list(self.seen_at):
            if not self.has(user, tx.now):
                del self.seen_at[user]


def _mark(tx: Tx, lease_ids: list[str], absent: bool) -> None:
    for start in range(0, len(lease_ids), MOST_PARAMETERS):
        which = Ticket.lease_id.in_(lease_ids[start : start + MOST_PARAMETERS])
        tx.db.execute(update(Ticket).where(which).values(absent=absent))
