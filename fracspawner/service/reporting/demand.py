"""Reads what was asked of a pool over some time, as the requests that a replay takes.

That is what it served, and what preferred it and was served by another of its profile's pools.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter
from statistics import median_low
from typing import Any

from sqlalchemy import ColumnElement, func, select

from fracspawner.backends.table import backend_of
from fracspawner.rules.prices import Shape, on_card_of
from fracspawner.rules.replay import PoolRules, Request
from fracspawner.service.leases import capacity
from fracspawner.service.leases.line import MOVED_UP
from fracspawner.service.reporting.chargeback import CAME, HELD_SINCE
from fracspawner.store.tables import Card, Lab, Lease, Seat, Ticket
from fracspawner.store.tables.servers import SHAPE_COLUMNS
from fracspawner.store.transaction import Tx

_USUAL_LENGTH_S = 3600
"""For a request that gave up, if none of its size ever ran."""
_LEASES = (
    select(*SHAPE_COLUMNS, Lease.id, Lease.home_id, Lease.person_id, Lease.pool, Lease.profile)
    .add_columns(Lease.created_at, Lease.placed_at)
    .add_columns(Lease.ready_at, Lease.ended_at, Lease.turn_began_at, Card.came_at)
    .add_columns(Ticket.queued_at, Ticket.missed, Ticket.for_restart_of)
    .add_columns(func.coalesce(Seat.own_start_at, Lab.start_at).label("seat_due_at"))
    .select_from(Lease)
    .outerjoin(Ticket, Ticket.lease_id == Lease.id)
    .outerjoin(Card, Card.id == Lease.card_id)
    .outerjoin(Seat, Seat.id == Lease.seat_id)
    .outerjoin(Lab, Lab.id == Seat.lab_id)
    .order_by(Lease.number)
    .execution_options(yield_per=5000)
)


@dataclass
class Demand:
    rules: PoolRules
    cards: list[tuple[int, int]]
    """When each card that was held came and went."""
    requests: list[Request] = field(default_factory=list)
    """All of them, in the order of time."""
    playable: list[Request] = field(default_factory=list)
    """Those that fit on a card, less attachments, which are inside their homes."""
    too_large: int = 0


def _asked_of(pool_id: str) -> ColumnElement[bool]:
    return (Lease.pool == pool_id) | (Lease.preferred_pool == pool_id)


def first_request_at(tx: Tx, pool_id: str) -> int | None:
    return tx.db.scalar(select(func.min(Lease.created_at)).where(_asked_of(pool_id)))


def read(tx: Tx, pool_id: str, start: int, end: int) -> Demand:
    """Leases that began before `start` take their places, and their waits are not counted."""
    found = Demand(_rules(tx, pool_id), _cards(tx, pool_id, start, end))
    card, homes = found.rules.card, dict[str, list[Request]]()
    shape_of, fits = cache(Shape), cache(lambda shape: card.holds(shape) > 0)
    lengths = defaultdict[Shape, list[int]](list)
    during = (Lease.created_at < end, func.coalesce(Lease.ended_at, tx.now) >= start)
    for row in tx.db.execute(_LEASES.where(_asked_of(pool_id), *during)):
        shape = shape_of(*row[: len(SHAPE_COLUMNS)])
        if shape.dedicated:  # It was given all of a card, whose size may have changed since.
            shape = replace(shape, vram_mib=card.size_mib)
        elif row.pool != pool_id and (profile := tx.settings.profiles.get(row.profile)):
            shape = on_card_of(card.size_mib, profile, shape)
        request = _request(tx, row, shape)
        request.spilled = row.pool != pool_id and request.served
        request.counted &= request.asked_at >= start
        found.requests.append(request)
        if row.ready_at is not None and request.seat_due_at is None:
            lengths[shape].append(request.length_s)
        if not fits(shape) or (shape.on_demand and not fits(shape.attached)):
            found.too_large += request.counted
            request.counted = False
        elif row.home_id in homes:
            homes[row.home_id].append(request)
        else:
            found.playable.append(request)
            if shape.on_demand:
                request.attachments = homes[row.id] = []
    usual = {shape: median_low(each) for shape, each in lengths.items()}
    for request in found.requests:
        if not request.served:
            request.length_s = usual.get(request.shape, _USUAL_LENGTH_S)
    for requests in (found.requests, found.playable):
        requests.sort(key=attrgetter("asked_at"))
    return found


def _rules(tx: Tx, pool_id: str) -> PoolRules:
    card, settings = capacity.empty_room(tx, pool_id), tx.settings
    return PoolRules(
        card if card.shared else replace(card, slots=1),
        settings.admission.max_wait_s,
        settings.admission.turn_s,
        settings.autostop.notice_s,
        backend_of(settings).moves_servers,
        settings.parking.enabled,
    )


def _cards(tx: Tx, pool_id: str, start: int, end: int) -> list[tuple[int, int]]:
    if places := tx.settings.pools[pool_id].places:
        return [(start, tx.now + 1)] * places
    gone_at = func.coalesce(Card.gone_at, tx.now + 1)
    rows = select(HELD_SINCE, gone_at).where(CAME, Card.pool == pool_id, gone_at > start)
    return sorted((came, went) for came, went in tx.db.execute(rows) if came < min(went, end))


def _request(tx: Tx, row: Any, shape: Shape) -> Request:
    asked_at, ended_at, queued_at = row.created_at, row.ended_at or tx.now, row.queued_at
    # A change of slice takes over the user's own place, and does not go through the line.
    takes_over = row.for_restart_of is not None or row.turn_began_at is not None
    if takes_over:
        asked_at = placed_at = row.ready_at or ended_at
        queued_at = MOVED_UP
    else:
        placed_at = _placed_at(tx, row)
    if queued_at is None:
        head_start = shape.priority and not shape.on_demand
        queued_at = asked_at - head_start * tx.settings.admission.priority_head_start_s
    ended_at = max(asked_at, ended_at)
    until = ended_at if placed_at is None else min(max(asked_at, placed_at), ended_at)
    return Request(
        asked_at,
        shape,
        row.person_id,
        queued_at,
        waited_s=until - asked_at,
        served=placed_at is not None,
        length_s=ended_at - until,
        counted=not takes_over,
        lapsed=bool(row.missed),
        seat_due_at=row.seat_due_at,
    )


def _placed_at(tx: Tx, row: Any) -> Any:
    """A place on a card that is still on its way is waited for too."""
    if row.placed_at is not None:
        return max(row.placed_at, min(row.came_at or 0, row.ready_at or tx.now))
    if row.queued_at is None:
        return row.created_at
    return row.ended_at - tx.settings.admission.hold_s if row.missed else row.ready_at
