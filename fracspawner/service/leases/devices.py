"""Names the device of a pool or of a lease, and says what is measured on it."""

from __future__ import annotations

from typing import Protocol

from fracspawner.messages.devices import Device
from fracspawner.service.leases import capacity
from fracspawner.store.tables import Card
from fracspawner.store.transaction import Tx

_UNNAMED_CARD = "GPU"


class Placed(Protocol):
    """A lease, or a summary of one."""

    @property
    def pool(self) -> str | None: ...
    @property
    def card_id(self) -> str | None: ...
    @property
    def cards(self) -> int: ...
    @property
    def vram_mib(self) -> int: ...


def of_pool(tx: Tx, pool_id: str, cards: int = 1) -> Device:
    """What a start in this pool would get."""
    pool = tx.settings.pools[pool_id]
    card = None if pool.direct else capacity.typical_card(tx, pool_id)
    return _device(tx, pool_id, card, cards, measured=pool.measured)


def of_lease(tx: Tx, lease: Placed) -> Device | None:
    """None for a lease with no slice."""
    if lease.pool is None:
        return None
    card = tx.need(Card, lease.card_id) if lease.card_id else None
    return _device(tx, lease.pool, card, lease.cards, measured=lease.vram_mib > 0)


def _device(tx: Tx, pool_id: str, card: Card | None, cards: int, *, measured: bool) -> Device:
    model = card.model if card else None
    if (pool := tx.settings.pools.get(pool_id)) is None:
        return Device(name=model or pool_id, count=cards, measured=measured, has_meter=False)
    return Device(
        name=model or pool.model or (_UNNAMED_CARD if measured else pool.kubernetes.resource),
        count=pool.kubernetes.count if pool.direct else cards,
        vendor=pool.vendor if measured else None,
        measured=measured,
        has_meter=pool.vendor == "nvidia" and not pool.direct,
    )
