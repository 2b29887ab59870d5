"""What each pool has free, and putting a lease on a card."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Integer, bindparam, case, cast, exists, func, select
from sqlalchemy.orm import aliased

from fracspawner.backends.table import backend_of
from fracspawner.messages.common import CardState, LeaseState
from fracspawner.rules.on_demand import LONG_WAIT_S
from fracspawner.rules.placement import UNLIMITED, CardCapacity, PoolCapacity
from fracspawner.settings import Pool
from fracspawner.store.tables import HELD_CARDS, PLACED, SERVING, Card, Lease, takes_slices
from fracspawner.store.transaction import Tx
from fracspawner.units import WHOLE_CARD_BP

RETRY_GROWTH_S = 120
"""After a requested card never came, the pool requests no other for this long."""
_CARDS = (
    select(Card.id, Card.vram_mib, Card.context_mib, Card.outside_mib, Card.state)
    .add_columns(Card.error, Card.noisy, Card.cordoned)
    .where(Card.state.in_(HELD_CARDS), Card.pool == bindparam("pool"))
    .order_by(Card.requested_at)
)
_OWN = aliased(Lease)
SHOWN_ON_CARD = (
    Lease.state.in_(PLACED)
    & ~Lease.on_demand
    & ~exists().where(
        Lease.state == LeaseState.HELD,
        (_OWN.person_id == Lease.person_id) & (_OWN.card_id == Lease.card_id),
        _OWN.state.in_(SERVING),
    )
)
"""For totals that people see. A slice that is held in the place of its user's own is left out."""
_READ = select(Card).where(Card.pool == bindparam("pool"), Card.vram_mib.is_not(None))
_SMALLEST = _READ.where(Card.state.in_(HELD_CARDS)).order_by(Card.vram_mib).limit(1)
_LATEST = _READ.order_by(Card.gone_at.desc()).limit(1)
_TAKEN = (
    *(case((~Lease.on_demand, each)) for each in (1, Lease.vram_mib, Lease.compute_bp)),
    *(case((Lease.on_demand, each)) for each in (1, Lease.vram_mib)),
    *(case((Lease.home_id.is_not(None), x)) for x in (1, Lease.vram_mib, Lease.compute_bp)),
    *(Lease.dedicated, Lease.cpu_milli, Lease.ram_mib, Lease.parking_mib),
)
_NOT_WITHOUT = Lease.id.not_in(bindparam("without", expanding=True))
_LOAD = select(*(func.sum(cast(column, Integer)) for column in _TAKEN)).where(
    Lease.state.in_(PLACED), Lease.pool == bindparam("pool"), _NOT_WITHOUT
)
_PLACES_LOAD = _LOAD.where(Lease.card_id.is_(None))
_LOADS = _LOAD.add_columns(Lease.card_id).group_by(Lease.card_id).subquery()
_CARDS_LOADED = _CARDS.add_columns(*_LOADS.c[:-1]).outerjoin(_LOADS, _LOADS.c.card_id == Card.id)
_HOMES = select(Lease).where(
    Lease.state.in_(SERVING), Lease.card_id == bindparam("card"), Lease.on_demand
)
_LONG_WAITED_FOR = select(Lease.card_id).where(
    Lease.state == LeaseState.WAITING,
    Lease.home_id.is_not(None),
    Lease.created_at <= bindparam("since"),
)


def is_elastic(tx: Tx) -> bool:
    return backend_of(tx.settings).elastic


def cards_of(tx: Tx, pool_id: str) -> list[Card]:
    held = Card.state.in_(HELD_CARDS)
    return tx.all(Card, held, Card.pool == pool_id, order=Card.requested_at)


def homes_on(tx: Tx, card_id: str) -> list[Lease]:
    """The home leases of the on-demand servers on a card."""
    return tx.run(_HOMES, card=card_id)


def typical_card(tx: Tx, pool_id: str) -> Card | None:
    """The smallest that the pool holds or, with none, the last that it held."""
    return tx.run_first(_SMALLEST, pool=pool_id) or tx.run_first(_LATEST, pool=pool_id)


def size_mib(tx: Tx, pool_id: str) -> int:
    """What one of the pool's cards can lease; 0 if that is not known."""
    pool = tx.settings.pools[pool_id]
    card = None if pool.direct else typical_card(tx, pool_id)
    if card is None:
        return tx.settings.leasable_mib(pool, pool.vram_mib or 0)
    return tx.settings.leasable_mib(pool, card.vram_mib or 0, card.context_mib)


def empty_card(tx: Tx, pool: Pool, card_id: str | None, leasable_mib: int) -> CardCapacity:
    return CardCapacity(
        card_id,
        size_mib=leasable_mib,
        vram_mib=leasable_mib,
        compute_bp=round(WHOLE_CARD_BP * tx.settings.admission.compute_overcommit),
        slots=min(tx.settings.admission.slices_per_card, pool.volumes or UNLIMITED),
        cpu_milli=pool.cpu_milli or UNLIMITED,
        ram_mib=pool.ram_mib or UNLIMITED,
        ready=False,
        home_slots=min(tx.settings.admission.servers_per_card, pool.volumes or UNLIMITED),
    )


def empty_room(tx: Tx, pool_id: str) -> CardCapacity:
    """A typical card of the pool with no lease on it or, in a direct pool, all its places."""
    pool = tx.settings.pools[pool_id]
    if pool.direct:
        return without_leases(tx, pool_id).cards[0]
    return empty_card(tx, pool, None, size_mib(tx, pool_id))


def of_pool(tx: Tx, pool_id: str, *without: str) -> PoolCapacity:
    """What the pool has free now, or would have if the leases with these ids had ended."""
    values = {"pool": pool_id, "without": without or [""]}
    if not tx.settings.pools[pool_id].direct:
        return _of_cards(tx, pool_id, tx.db.execute(_CARDS_LOADED, values).all())
    capacity = without_leases(tx, pool_id)
    _take_load(capacity.cards[0], tx.db.execute(_PLACES_LOAD, values).one())
    return capacity


def without_leases(tx: Tx, pool_id: str) -> PoolCapacity:
    """The pool as it would be with no lease on it."""
    pool = tx.settings.pools[pool_id]
    if not pool.direct:
        return _of_cards(tx, pool_id, tx.db.execute(_CARDS, {"pool": pool_id}).all())
    new_card = empty_card(tx, pool, None, size_mib(tx, pool_id))
    return PoolCapacity(
        [CardCapacity(None, new_card.size_mib, 0, 0, pool.places or 0, shared=False)], new_card
    )


def _of_cards(tx: Tx, pool_id: str, rows: Sequence[Any]) -> PoolCapacity:
    pool = tx.settings.pools[pool_id]
    new_card = empty_card(tx, pool, None, size_mib(tx, pool_id))
    found = PoolCapacity([], new_card, _can_request(tx, pool_id, len(rows)))
    for card_id, vram_mib, context_mib, outside_mib, state, error, noisy, cordoned, *load in rows:
        leasable = tx.settings.leasable_mib(pool, vram_mib, context_mib) if vram_mib else None
        room = empty_card(tx, pool, card_id, leasable or new_card.size_mib)
        room.vram_mib -= outside_mib
        room.ready = state != CardState.REQUESTED
        if load:
            _take_load(room, load)
        if takes_slices(state, error, noisy, cordoned):
            found.cards.append(room)
        elif room.homes and not error:
            found.closed.append(room)
    if found.can_request and any(room.homes for room in found.cards):
        waited_for = set(tx.run(_LONG_WAITED_FOR, since=tx.now - LONG_WAIT_S))
        for room in found.cards:
            room.waited_for = room.card_id in waited_for
    return found


def _take_load(room: CardCapacity, load: Sequence[Any]) -> None:
    """Given a row of `_LOAD`, whose sums are NULL where there is nothing to add up."""
    slices, vram, compute, homes, homes_vram, *attached, dedicated, cpu, ram, parking = (
        n or 0 for n in load
    )
    room.attached = (attached[0], attached[1], attached[2])
    room.slices, room.homes, room.homes_vram_mib = slices, homes, homes_vram
    room.dedicated = bool(dedicated) and room.shared
    room.slots = 0 if room.dedicated else room.slots - slices
    room.home_slots -= homes
    room.vram_mib -= vram
    room.compute_bp -= compute
    room.cpu_milli -= cpu
    room.ram_mib -= ram + parking


def _can_request(tx: Tx, pool_id: str, held: int) -> int:
    if not is_elastic(tx):
        return 0
    lately = Card.gone_at > tx.now - RETRY_GROWTH_S
    if tx.first(Card, lately, Card.pool == pool_id, Card.never_came.is_(True)):
        return 0
    limit = tx.settings.pools[pool_id].max_cards
    return UNLIMITED if limit is None else max(0, limit - held)


def request_card(tx: Tx, pool_id: str) -> Card:
    return tx.add(Card(id=secrets.token_hex(6), pool=pool_id, requested_at=tx.now))


def assign(tx: Tx, lease: Lease, room: CardCapacity) -> None:
    """Put a lease on the card that `PoolCapacity.take` chose, requesting it if it is a new one."""
    if room.shared and room.card_id is None:
        room.card_id = request_card(tx, lease.pool or "").id
    if lease.dedicated and room.shared:
        lease.vram_mib += room.vram_mib
        room.vram_mib = 0
    lease.card_id, lease.placed_at = room.card_id, lease.placed_at or tx.now
