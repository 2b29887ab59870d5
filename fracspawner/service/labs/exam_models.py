"""Which pools have the same model, and which of them an exam is tied to."""

from __future__ import annotations

from collections.abc import Iterable

from sqlalchemy import select

from fracspawner.service.labs.roll import Roll
from fracspawner.service.leases import capacity
from fracspawner.store.tables import Card, Lease, Seat
from fracspawner.store.transaction import Tx


def by_model(tx: Tx, pool_ids: Iterable[str]) -> list[list[str]]:
    """In order of preference. A pool whose model is not known stands alone."""
    models: list[list[str]] = []
    for pool_id in pool_ids:
        same = next((pools for pools in models if _same_model(tx, pools[0], pool_id)), None)
        if same is None:
            models.append([pool_id])
        else:
            same.append(pool_id)
    return models


def _same_model(tx: Tx, *pool_ids: str) -> bool:
    """By their cards' own names where both have had a card, and otherwise by the settings."""
    pools = [tx.settings.pools[pool_id] for pool_id in pool_ids]
    given = {(p.kubernetes.resource, p.kubernetes.count) if p.direct else None for p in pools}
    cards = [capacity.typical_card(tx, pool_id) for pool_id in pool_ids]
    names = [card.model if card else None for card in cards]
    if not all(names):
        if len({pool.vram_mib for pool in pools} - {None}) > 1:
            return False  # As with an A100 of 40 GiB and one of 80.
        names = [pool.model or name for pool, name in zip(pools, names, strict=True)]
    return len(given) == 1 and all(names) and len({str(name).casefold() for name in names}) == 1


def why_mixed(pool_id: str, cards: Iterable[Card]) -> str | None:
    """A refusal, if the pool's own cards are of several models."""
    models = sorted({card.model for card in cards if card.model})
    if len(models) < 2:
        return None
    return (
        f"An exam uses one model of card, and the pool {pool_id} has {' and '.join(models)}. "
        "An admin can give each model a pool of its own."
    )


def pool_sat_in(tx: Tx, roll: Roll) -> str | None:
    """Once somebody has begun the exam, its model cannot change."""
    begun = [
        seat.id
        for user, seat in roll.seats.items()
        if seat.ready_at is not None and roll.window(user).start <= tx.now
    ]
    if not begun:
        return None
    ran = (Seat.id.in_(begun), Lease.seat_id == Seat.id, Lease.ready_at.is_not(None))
    return tx.db.scalar(select(Lease.pool).where(*ran).order_by(Lease.number.desc()).limit(1))
