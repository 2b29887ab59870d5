"""Finds the attachments of on-demand servers, and makes new ones.

An on-demand server runs under a free *home* lease, which gives it a card and no place on it. Each
stretch in which it has its slice is an *attachment*: a paid lease with no server of its own. A
server has at most one that has not ended.
"""

from __future__ import annotations

import uuid

from sqlalchemy import bindparam, func, select

from fracspawner.store.tables import LIVE, Lease, Ticket
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S

_LIVE = select(Lease).where(Lease.state.in_(LIVE), Lease.home_id.is_not(None))
_OF_HOME = _LIVE.where(Lease.home_id == bindparam("home"))
_ON_CARD = _LIVE.where(Lease.card_id == bindparam("card"))
_LAST = select(Lease).where(Lease.home_id == bindparam("home")).order_by(Lease.number.desc())
_TOTALS = select(
    func.sum(Lease.charged),
    func.sum(func.coalesce(Lease.stopped_at, bindparam("now")) - Lease.ready_at),
).where(Lease.home_id == bindparam("home"))
_COUNT = select(func.count(Lease.ready_at)).where(Lease.home_id == bindparam("home"))
_INHERITED = (
    *("user", "course_id", "options", "profile", "profile_name", "pool", "card_id"),
    *("vram_mib", "compute_bp", "priority", "priority_extra", "burst", "team_id", "preferred_pool"),
)


def of(tx: Tx, home: Lease) -> Lease | None:
    """The one that has not ended. Any lease may be asked about."""
    return tx.run_first(_OF_HOME, home=home.id) if home.on_demand else None


def latest(tx: Tx, home: Lease) -> Lease | None:
    return tx.run_first(_LAST.limit(1), home=home.id)


def on_card(tx: Tx, card_id: str) -> dict[str, Lease]:
    """Those that have not ended, by their homes' ids."""
    return {lease.home_id: lease for lease in tx.run(_ON_CARD, card=card_id)}


def totals(tx: Tx, home: Lease) -> tuple[int, int]:
    """The sum of its attachments' entries, and the seconds for which they have run."""
    if not home.on_demand:
        return 0, 0
    charged, seconds = tx.db.execute(_TOTALS, {"home": home.id, "now": tx.now}).one()
    return int(charged or 0), int(seconds or 0)


def count(tx: Tx, home: Lease) -> int:
    """How many times it has had its slice."""
    return tx.run_first(_COUNT, home=home.id) or 0


def saved(tx: Tx, home: Lease, attached_s: int) -> int:
    """What the server's time without its slice would have cost, each second at its own price."""
    until = home.stopped_at or tx.now
    unattached_s = max(0, until - (home.ready_at or until) - attached_s)
    return max(0, home.saved_offset + home.attach_rate * unattached_s // HOUR_S)


def reprice(tx: Tx, home: Lease, rate: int) -> None:
    """Set the price of its later attachments. What it has saved so far stays as it is."""
    _, attached_s = totals(tx, home)
    so_far = saved(tx, home, attached_s)
    home.attach_rate, home.saved_offset = rate, 0
    home.saved_offset = so_far - saved(tx, home, attached_s)


def new(tx: Tx, home: Lease, queued_at: int) -> Lease:
    """One that waits for a place on the home card. The CPU and RAM stay with the home."""
    return tx.add(
        Lease(
            id=uuid.uuid4().hex,
            number=tx.next_lease_number(),
            home_id=home.id,
            rate=home.attach_rate,
            created_at=tx.now,
            ticket=Ticket(queued_at=queued_at),
            deadlines=[],
            **{name: getattr(home, name) for name in _INHERITED},
        )
    )
