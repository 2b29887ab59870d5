"""Gives a start on an AMD card its compute units, and counts small shares as the card must."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import bindparam, select

from fracspawner.messages.common import LeaseState
from fracspawner.rules import compute_units
from fracspawner.rules.placement import PoolCapacity
from fracspawner.store.tables import HELD_CARDS, PLACED, SERVING, Card, Lease
from fracspawner.store.transaction import Tx

_TAKEN = select(Lease.compute_units).where(
    Lease.state.in_(SERVING),
    Lease.card_id == bindparam("card"),
    Lease.id != bindparam("lease"),
    Lease.compute_units.is_not(None),
)
_CARDS = select(Card.id, Card.compute_units, Card.compute_unit_step).where(
    Card.state.in_(HELD_CARDS), Card.pool == bindparam("pool"), Card.compute_units > 0
)
_LAST_CARD = (
    select(Card)
    .where(Card.pool == bindparam("pool"), Card.compute_units > 0)
    .order_by(Card.requested_at.desc())
    .limit(1)
)
_SMALL_SHARES = select(Lease.id, Lease.card_id, Lease.compute_bp).where(
    Lease.state.in_(PLACED), Lease.pool == bindparam("pool"), Lease.compute_bp < bindparam("least")
)


def give(tx: Tx, lease: Lease) -> None:
    """Called as a lease starts, and when a start is moved. Not sooner: a slice that is held in the
    place of its user's own has no free units until that one has ended."""
    pool = tx.settings.pools.get(lease.pool or "")
    if lease.state != LeaseState.STARTING or pool is None or pool.vendor != "amd":
        return
    lease.compute_units = None
    card = tx.need(Card, lease.card_id) if lease.card_id else None
    # The first reading of a card places its starts again, and so comes back here.
    if card and card.compute_units and tx.settings.sharing.pacing and not lease.dedicated:
        taken = tx.run(_TAKEN, card=card.id, lease=lease.id)
        step = card.compute_unit_step or 1
        lease.compute_units = compute_units.choose(
            card.compute_units, step, lease.compute_bp, taken
        )


def share_percent(tx: Tx, lease: Lease) -> float:
    """Once a lease has its units, their part of the card, which whole groups can make less."""
    card = tx.need(Card, lease.card_id) if lease.card_id and lease.compute_units else None
    if card is None or not card.compute_units:
        return lease.compute_bp / 100
    return round(100 * len(compute_units.parse(lease.compute_units or "")) / card.compute_units, 1)


def count_whole_groups(tx: Tx, pool_id: str, free: PoolCapacity, without: Collection[str]) -> None:
    """Have each share count as at least one group of units, in what the pool's cards have free."""
    if tx.settings.pools[pool_id].vendor != "amd":
        return
    least_by_card: dict[str | None, int] = {
        card_id: compute_units.least_share_bp(units or 1, step or 1)
        for card_id, units, step in tx.db.execute(_CARDS, {"pool": pool_id})
    }
    coarsest_bp = max(least_by_card.values(), default=0)
    if not least_by_card and (last := tx.run_first(_LAST_CARD, pool=pool_id)):
        coarsest_bp = compute_units.least_share_bp(
            last.compute_units or 1, last.compute_unit_step or 1
        )
    for room in (free.new_card, *free.cards):
        room.least_compute_bp = least_by_card.get(room.card_id, coarsest_bp)
    small = tx.db.execute(_SMALL_SHARES, {"pool": pool_id, "least": coarsest_bp})
    for lease_id, card_id, share_bp in small:
        if lease_id not in without and (its_room := free.card(card_id)):
            its_room.compute_bp -= max(0, its_room.least_compute_bp - share_bp)
