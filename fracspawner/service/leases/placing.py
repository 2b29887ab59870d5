"""Checks that a slice can fit its pool at all, and moves a lease that has not started yet."""

from __future__ import annotations

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.rules.causes import Cause
from fracspawner.rules.placement import PoolCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.leases import capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.store.tables import Card, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import format_size


def check_possible(tx: Tx, pool_id: str, shape: Shape, whole: PoolCapacity) -> None:
    """Refuse a slice that the pool could not give even if it were empty."""
    pool = tx.settings.pools[pool_id]
    if not (whole.cards or capacity.cards_of(tx, pool_id)) and (
        not capacity.is_elastic(tx) or pool.max_cards == 0
    ):
        raise choices.no_cards(pool_id)
    largest = max(room.size_mib for room in (whole.new_card, *whole.cards))
    if shape.vram_mib > largest:
        message = f"The largest slice here is {format_size(largest)}. Pick a smaller profile."
        raise Refused(Reason.TOO_LARGE, message, 409)
    if not pool.direct and not capacity.empty_card(tx, pool, None, largest).holds(shape):
        message = "That is more CPU or RAM than goes with a card. Ask for less."
        raise Refused(Reason.TOO_LARGE, message, 409)


def relocate(tx: Tx, lease: Lease, why: str) -> None:
    """Move a start away from a card beside which it cannot run, and from that card's node."""
    if lease.state != LeaseState.STARTING or lease.pool is None:
        return
    if card := tx.db.get(Card, lease.card_id) if lease.card_id else None:
        node = card.details.get("node")
        beside = [
            c.id
            for c in capacity.cards_of(tx, lease.pool)
            if node and c.details.get("node") == node
        ]
        lease.avoided = sorted({*lease.avoided, card.id, *beside})
    if card is None:
        send_to_line(tx, lease, why)
    else:
        move(tx, lease, why)


def move(tx: Tx, lease: Lease, why: str) -> None:
    """Find a lease that does not run yet another place, or else a place in the line."""
    pool_id = lease.pool or ""
    known = pool_id in tx.settings.pools
    room = (
        capacity.of_pool(tx, pool_id, lease.id).take(lease.shape, lease.avoided) if known else None
    )
    if room is not None:
        capacity.assign(tx, lease, room)
    else:
        send_to_line(tx, lease, why)


def send_to_line(tx: Tx, lease: Lease, why: str | None) -> None:
    """End a lease that lost its place, and give its user a ticket dated from their request."""
    lifecycle.end(tx, lease, Cause.START_FAILED, why)
    if lease.seat_id is None and (choice := choices.price_again(tx, lease)):
        since = lease.ticket.queued_at if lease.ticket else lease.created_at
        again = line.join(tx, lease.user, choice, since)
        again.avoided = lease.avoided
        if lease.server is None and lease.ticket and again.ticket:
            again.ticket.starts_server = lease.ticket.starts_server
