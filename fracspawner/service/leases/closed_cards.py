"""Says when slices are lacking because cards are out of service, and who can change that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from fracspawner.messages.common import CardState
from fracspawner.messages.spawner import ClosedCards
from fracspawner.service.leases import capacity
from fracspawner.store.tables import Card
from fracspawner.store.transaction import Tx


def of_pools(tx: Tx, pool_ids: Sequence[str]) -> ClosedCards | None:
    """None if all of these pools' cards are in service."""
    cards = [card for pool_id in pool_ids for card in capacity.cards_of(tx, pool_id)]
    closed = Counter(_why_closed(card) for card in cards if not card.in_service)
    if not closed:
        return None
    sentences = (f"{_which(n, len(cards))} {why}" for why, n in sorted(closed.items()))
    has_places = any(pool.direct for key, pool in tx.settings.pools.items() if key in pool_ids)
    all_closed = closed.total() == len(cards) and not has_places
    return ClosedCards(all_closed=all_closed, message=" ".join(sentences))


def _why_closed(card: Card) -> str:
    if card.cordoned:
        return "cordoned, which only an admin can undo."
    if card.state == CardState.DRAINING:
        return "being given back to the cluster."
    if card.error:
        return "out of service with a fault, which needs an admin."
    return "closed to new slices until those that run there stop slowing each other."


def _which(some: int, cards: int) -> str:
    if some == cards:
        return "The only card is" if cards == 1 else f"All {cards} cards are"
    return f"{some} of {cards} cards {'is' if some == 1 else 'are'}"
