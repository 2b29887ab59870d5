"""Gathers what `rules/estimates.py` needs. A forecast is kept for a few seconds, since everyone who
waits asks for it again and again."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import Any

from sqlalchemy import bindparam, func, or_, select

from fracspawner.messages.common import LeaseState
from fracspawner.rules import estimates
from fracspawner.rules.causes import TICKET_CAUSES
from fracspawner.rules.estimates import Forecast, Occupant
from fracspawner.rules.placement import by_node
from fracspawner.rules.pools import Wish
from fracspawner.rules.prices import Shape
from fracspawner.service.leases import capacity
from fracspawner.store.tables import PLACED, Deadline, Lease, Server
from fracspawner.store.tables.servers import SHAPE_COLUMNS
from fracspawner.store.transaction import Tx

_LEAVING_S = 10
_FIRST_DEADLINE = (
    select(func.min(Deadline.at))
    .where(or_(Deadline.lease_id == Lease.id, Deadline.server_id == Lease.server_id))
    .where(*(Deadline.cause != cause for cause in TICKET_CAUSES))
    .scalar_subquery()
)
_OCCUPANTS = (
    select(*SHAPE_COLUMNS, Lease.card_id, Lease.other_card_ids, Lease.state, Lease.ready_at)
    .add_columns(Lease.seat_id, Server.max_runtime_s, _FIRST_DEADLINE.label("ends_at"))
    .outerjoin(Lease.server)
    .where(Lease.state.in_(PLACED), Lease.pool == bindparam("pool"))
)
_SLICES = _OCCUPANTS.where(~Lease.on_demand)
_SLICES_ON_CARD = _SLICES.where(Lease.card_id == bindparam("card"))
_LAST_STOPPED = (
    select(Lease.pool, Lease.on_demand, Lease.home_id, Lease.seat_id)
    .add_columns((Lease.stopped_at - Lease.ready_at).label("length_s"))
    .where(Lease.stopped_at.is_not(None))
    .order_by(Lease.stopped_at.desc())
    .limit(300)
    .subquery()
)
_LENGTHS = select(_LAST_STOPPED.c.length_s).where(
    _LAST_STOPPED.c.pool == bindparam("pool"),
    _LAST_STOPPED.c.length_s > 0,
    _LAST_STOPPED.c.seat_id.is_(None),
    _LAST_STOPPED.c.on_demand == bindparam("home"),
    _LAST_STOPPED.c.home_id.is_not(None) == bindparam("attachment"),
)


def wait_s(tx: Tx, wish: Wish, places_ahead: int) -> int | None:
    """Behind those who will take this many places of this size."""
    keys = [
        (x, shape, wish.only_card) for x, shape in wish.shapes.items() if x in tx.settings.pools
    ]
    forecasts = [tx.recent.get((_forecast, x), tx.now, partial(_forecast, tx, *x)) for x in keys]
    return estimates.combined(forecasts).wait_s(places_ahead)


def _forecast(tx: Tx, pool_id: str, shape: Shape, only_card: str | None) -> Forecast:
    query = _OCCUPANTS if shape.on_demand or shape.cards > 1 else _SLICES
    cards = defaultdict(list)
    for row in tx.db.execute(
        _SLICES_ON_CARD if only_card else query, {"pool": pool_id, "card": only_card}
    ):
        for card_id in (row.card_id, *row.other_card_ids):
            cards[card_id].append(_occupant(tx, row))
    kind = {"pool": pool_id, "home": shape.on_demand, "attachment": only_card is not None}
    lengths_s = tx.db.scalars(_LENGTHS, kind).all()
    turn_s = None if shape.on_demand else _turn_ends_in_s(tx, 0)
    on = partial(estimates.forecast, shape, capacity.empty_room(tx, pool_id))
    if shape.cards == 1:
        return on(cards.values(), lengths_s, turn_s)
    nodes = by_node(capacity.without_leases(tx, pool_id).cards)
    occupants = ([cards[room.card_id] for room in node] for node in nodes)
    return estimates.in_sets(shape.cards, [on(each, lengths_s, turn_s) for each in occupants])


def _turn_ends_in_s(tx: Tx, held_s: int) -> int | None:
    turn_s = tx.settings.admission.turn_s
    return turn_s and max(0, turn_s - held_s) + tx.settings.autostop.notice_s


def _occupant(tx: Tx, row: Any) -> Occupant:
    held_s = tx.now - (row.ready_at or tx.now)
    limits_s = (
        _LEAVING_S if row.state == LeaseState.STOPPING else None,
        row.ends_at and row.ends_at - tx.now,
        row.max_runtime_s and row.max_runtime_s - held_s,
        None if row.seat_id or row.on_demand else _turn_ends_in_s(tx, held_s),
    )
    most_s = min((each for each in limits_s if each is not None), default=None)
    return Occupant(
        Shape(*row[: len(SHAPE_COLUMNS)]), held_s, most_s, stays=row.seat_id is not None
    )
