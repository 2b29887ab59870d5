"""Checks that a slice can fit a pool at all, and moves a lease that has not started yet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.rules.causes import Cause
from fracspawner.rules.placement import PoolCapacity
from fracspawner.rules.pools import Wish
from fracspawner.rules.prices import Shape
from fracspawner.service.leases import capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.store.tables import Card, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import format_size


def check_possible_in_any(tx: Tx, wish: Wish, pools: Mapping[str, PoolCapacity]) -> None:
    """If none of its pools could ever give it, refuse it for the reason of the first."""
    refusals = []
    for pool_id, shape in wish.shapes.items():
        try:
            return check_possible(tx, pool_id, shape, pools[pool_id])
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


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
    if shape.cards > 1 and not capacity.is_elastic(tx):
        held = len(capacity.cards_of(tx, pool_id))
        if held < shape.cards:
            message = f"This profile needs {shape.cards} cards, and the pool {pool_id} has {held}."
            raise Refused(Reason.TOO_LARGE, f"{message} Pick a smaller profile.", 409)


def relocate(tx: Tx, lease: Lease, why: str) -> None:
    """Move a start away from a card beside which it cannot run, and from that card's node.
    From a counted place, it can only go on to a later pool."""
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
    move(tx, lease, why, onward_only=card is None)
    if card is None and lease.server is not None and lease.server.end_cause == Cause.START_FAILED:
        lifecycle.correct_cause(lease.server, Cause.NO_NODE, why)


def move(tx: Tx, lease: Lease, why: str, *, onward_only: bool = False) -> None:
    """Find a lease that does not run yet another place, or else a place in the line.

    It tries its own pool and then the later ones. Those that it has passed over come last and are
    not asked to grow, so that it cannot go round pools that never deliver.
    """
    named = line.pools_of(tx, lease)
    own = named.index(lease.pool) if lease.pool in named else 0
    tried = named[own + 1 :] if onward_only else [*named[own:], *named[:own]]
    free = capacity.of_pools(tx, tried, lease.id)
    for pool_id in free.keys() & named[:own]:
        free[pool_id].can_request, free[pool_id].can_request_group = 0, False
        if tx.settings.pools[pool_id].direct:
            del free[pool_id]
    wish = line.wish_of(tx, lease, free)
    if placement := free.take(replace(wish, shapes={x: wish.shapes[x] for x in tried})):
        capacity.assign(tx, lease, placement)
    else:
        send_to_line(tx, lease, why)


def send_to_line(tx: Tx, lease: Lease, why: str | None) -> None:
    """End a lease that lost its place, and give its user a ticket dated from their request."""
    lifecycle.end(tx, lease, Cause.START_FAILED, why)
    if lease.seat_id is None and (choice := choices.price_again(tx, lease)):
        since = lease.ticket.queued_at if lease.ticket else lease.created_at
        again = line.join(tx, lease.user, choice.in_pool(next(iter(choice.pools), None)), since)
        again.avoided = lease.avoided
        if lease.server is None and lease.ticket and again.ticket:
            again.ticket.starts_server = lease.ticket.starts_server
