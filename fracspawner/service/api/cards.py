"""Routes about cards and their pools."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.common import CardState
from fracspawner.messages.reasons import Reason
from fracspawner.service.api.routing import Call, route
from fracspawner.service.cards import inventory
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import views
from fracspawner.store.tables import Card
from fracspawner.store.transaction import Tx


def _held(tx: Tx, card_id: str) -> Card:
    card = tx.need(Card, card_id)
    if card.state == CardState.GONE:
        raise Refused(Reason.NO_SUCH_CARD, f"The card {card_id} is no longer held.", 404)
    return card


@route("GET", "pools", Access.ADMIN)
async def list_pools(call: Call) -> list[public.PoolView]:
    """Each pool, with how much of it is taken and how many wait for it."""
    return await call.runner.read(views.pool_views)


@route("GET", "cards", Access.ADMIN)
async def list_cards(call: Call) -> list[public.CardView]:
    """The cards that are held or requested, with what is leased and used of each."""
    return await call.runner.read(views.card_views, call.service.activity)


@route("GET", "cards/{card_id}/leases", Access.ADMIN)
async def list_slices(call: Call, card_id: str) -> list[public.LeaseView]:
    """The slices and the on-demand servers on a card."""

    def work(tx: Tx) -> list[public.LeaseView]:
        slices = inventory.leases_on(tx, _held(tx, card_id))
        return [views.lease_view(tx, lease, call.service.activity) for lease in slices]

    return await call.runner.read(work)


@route("POST", "cards/{card_id}/cordon", Access.ADMIN)
async def cordon(call: Call, card_id: str) -> None:
    """Place nothing new on a card. What runs there goes on."""
    await _change(call, card_id, inventory.cordon)


@route("DELETE", "cards/{card_id}/cordon", Access.ADMIN)
async def uncordon(call: Call, card_id: str) -> None:
    """Let a card take slices again. This also cancels its drain."""
    await _change(call, card_id, partial(_cancel_drain, call), inventory.uncordon)


@route("POST", "cards/{card_id}/drain", Access.ADMIN)
async def drain(call: Call, card_id: str) -> None:
    """Cordon a card and stop its servers, with notice. A cluster's card is then given back."""
    await _change(call, card_id, inventory.drain)


@route("DELETE", "cards/{card_id}/drain", Access.ADMIN)
async def cancel_drain(call: Call, card_id: str) -> None:
    """Cancel a drain. Servers that have not stopped yet go on, and the card stays cordoned."""
    await _change(call, card_id, partial(_cancel_drain, call))


def _cancel_drain(call: Call, tx: Tx, card: Card) -> None:
    watch = call.service.activity.cards.get(card.id)
    if card.state == CardState.DRAINING and watch and watch.report.leaving:
        message = "The cluster is taking this card back, which cannot be cancelled here."
        raise Refused(Reason.CARD_LEAVING, message, 409)
    inventory.cancel_drain(tx, card)


async def _change(call: Call, card_id: str, *steps: Callable[[Tx, Card], None]) -> None:
    """A card that is already as the caller wants it is no conflict, whatever they last saw."""

    def work(tx: Tx) -> None:
        card = _held(tx, card_id)
        before = inventory.version(card)
        for step in steps:
            step(tx, card)
        if inventory.version(card) != before:
            call.check_version(before, "This card")

    await call.runner.write(work)
    call.service.wake.set()
