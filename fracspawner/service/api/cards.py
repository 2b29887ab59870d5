"""Routes about cards and alerts."""

from __future__ import annotations

from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.common import CardState
from fracspawner.messages.reasons import Reason
from fracspawner.service.api.routing import Call, route
from fracspawner.service.cards import inventory
from fracspawner.service.courses import permissions
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import views
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert, Card
from fracspawner.store.transaction import Tx


def _held(tx: Tx, card_id: str) -> Card:
    card = tx.need(Card, card_id)
    if card.state == CardState.GONE:
        raise Refused(Reason.NO_SUCH_CARD, f"The card {card_id} is no longer held.", 404)
    return card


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
    await call.runner.write(lambda tx: setattr(_held(tx, card_id), "cordoned", True))


@route("DELETE", "cards/{card_id}/cordon", Access.ADMIN)
async def uncordon(call: Call, card_id: str) -> None:
    """Let a card take slices again. A drain that has begun is finished first."""
    await call.runner.write(lambda tx: setattr(_held(tx, card_id), "cordoned", False))
    call.service.wake.set()


@route("POST", "cards/{card_id}/drain", Access.ADMIN)
async def drain(call: Call, card_id: str) -> None:
    """Cordon a card and stop its servers, with notice. A cluster's card is then given back."""
    await call.runner.write(lambda tx: inventory.drain(tx, _held(tx, card_id)))


@route("GET", "alerts", Access.STAFF)
async def list_alerts(call: Call, query: public.AlertFilter) -> list[public.AlertView]:
    """Alerts, newest first. Staff see those about their own courses."""

    def work(tx: Tx) -> list[public.AlertView]:
        rows = select(Alert).order_by(Alert.id.desc()).limit(query.limit).offset(query.offset)
        if not call.caller.admin:
            rows = rows.where(Alert.course_id.in_(permissions.staffed_courses(tx, call.caller)))
        if query.standing:
            rows = rows.where(alerts.STANDING)
        return [views.alert_view(alert) for alert in tx.db.scalars(rows)]

    return await call.runner.read(work)
