"""What each pool has free, and putting a lease on a card."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Integer, bindparam, case, cast, exists, func, select
from sqlalchemy.orm import aliased

from fracspawner.backends.table import backend_of
from fracspawner.messages.common import CardState, LeaseState
from fracspawner.rules.on_demand import LONG_WAIT_S
from fracspawner.rules.placement import UNLIMITED, CardCapacity, PoolCapacity
from fracspawner.rules.pools import Placement, Pools
from fracspawner.service.leases import compute_units, lifecycle
from fracspawner.settings import Pool
from fracspawner.store.tables import HELD_CARDS, PLACED, SERVING, Card, Lease, takes_slices
from fracspawner.store.transaction import Tx
from fracspawner.units import WHOLE_CARD_BP

RETRY_GROWTH_S = 120
"""After a requested card never came, the pool requests no other for this long. A group that
never came holds back only other groups, since single cards may still be had."""
_CARDS = (
    select(Card.id, Card.vram_mib, Card.context_mib, Card.outside_mib, Card.state)
    .add_columns(Card.error, Card.noisy, Card.cordoned, Card.group_id)
    .add_columns(Card.details["node"].as_string().label("node"))
    .where(Card.state.in_(HELD_CARDS), Card.pool == bindparam("pool"), ~Card.traded_in)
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
_SEVERAL = select(Lease).where(Lease.state.in_(PLACED), Lease.cards > 1).order_by(Lease.number)
_NEVER_CAME = select(Card.group_id).where(
    Card.gone_at > bindparam("since"), Card.pool == bindparam("pool"), Card.never_came
)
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


def with_several_cards(tx: Tx) -> list[Lease]:
    """Those that have their place. A query by `card_id` finds each on its first card alone."""
    return tx.run(_SEVERAL)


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
        compute_bp=round(WHOLE_CARD_BP * tx.settings.overcommit_of(pool)),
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
        capacity = _of_cards(tx, pool_id, tx.db.execute(_CARDS_LOADED, values).all(), without)
        for lease in with_several_cards(tx):
            for room in capacity.cards:
                if room.card_id in lease.other_card_ids and lease.id not in without:
                    room.add(lease.shape)
        return capacity
    capacity = without_leases(tx, pool_id)
    _take_load(capacity.cards[0], tx.db.execute(_PLACES_LOAD, values).one())
    return capacity


def of_pools(tx: Tx, pool_ids: Iterable[str], *without: str) -> Pools:
    known = (pool_id for pool_id in pool_ids if pool_id in tx.settings.pools)
    return Pools({pool_id: of_pool(tx, pool_id, *without) for pool_id in known})


def without_leases(tx: Tx, pool_id: str) -> PoolCapacity:
    """The pool as it would be with no lease on it."""
    pool = tx.settings.pools[pool_id]
    if not pool.direct:
        return _of_cards(tx, pool_id, tx.db.execute(_CARDS, {"pool": pool_id}).all())
    new_card = empty_card(tx, pool, None, size_mib(tx, pool_id))
    return PoolCapacity(
        [CardCapacity(None, new_card.size_mib, 0, 0, pool.places or 0, shared=False)], new_card
    )


def _of_cards(
    tx: Tx, pool_id: str, rows: Sequence[Any], without: Sequence[str] = ()
) -> PoolCapacity:
    pool, one_machine = tx.settings.pools[pool_id], backend_of(tx.settings).one_machine
    found = _growth(tx, pool_id, len(rows))
    coming = {row.group_id for row in rows if row.state == CardState.REQUESTED} - {None}
    for row in rows:
        card_id, vram_mib, context_mib, outside_mib, state, error, noisy, cordoned, *rest = row
        group_id, node, *load = rest
        leasable = tx.settings.leasable_mib(pool, vram_mib, context_mib) if vram_mib else None
        room = empty_card(tx, pool, card_id, leasable or found.new_card.size_mib)
        room.vram_mib -= outside_mib
        room.ready = state != CardState.REQUESTED
        # A group counts as a node of its own until all of it has come.
        room.node = "" if one_machine else group_id if group_id in coming else node
        if load:
            _take_load(room, load)
        if takes_slices(state, error, noisy, cordoned):
            found.cards.append(room)
        elif room.homes and not error:
            found.closed.append(room)
    compute_units.count_whole_groups(tx, pool_id, found, without)
    has_choice = found.can_request or tx.settings.spilling_profiles([pool_id])
    if has_choice and any(room.homes for room in found.cards):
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


def _growth(tx: Tx, pool_id: str, held: int) -> PoolCapacity:
    """With no card in it: only what the pool can request."""
    pool = tx.settings.pools[pool_id]
    found = PoolCapacity([], empty_card(tx, pool, None, size_mib(tx, pool_id)))
    if is_elastic(tx):
        failed_groups = tx.run(_NEVER_CAME, pool=pool_id, since=tx.now - RETRY_GROWTH_S)
        found.can_request_group = not failed_groups
        if None not in failed_groups:
            limit = pool.max_cards
            found.can_request = UNLIMITED if limit is None else max(0, limit - held)
    return found


def request_card(tx: Tx, pool_id: str, group_id: str | None = None) -> Card:
    card = Card(id=secrets.token_hex(6), pool=pool_id, requested_at=tx.now, group_id=group_id)
    return tx.add(card)


def request_new_cards(tx: Tx, placement: Placement) -> None:
    """Those of a placement that the pool does not hold yet."""
    for card_id in placement.traded_in:
        tx.need(Card, card_id).traded_in = True
    if placement.traded_in:
        for lease in tx.all(Lease, Lease.state == LeaseState.HELD, Lease.pool == placement.pool):
            if set(lease.card_ids) & set(placement.traded_in):
                lifecycle.return_to_line(tx, lease)
    group_id = secrets.token_hex(6) if len(placement.rooms) > 1 else None
    for room in placement.rooms:
        if room.shared and room.card_id is None:
            room.card_id = request_card(tx, placement.pool, group_id).id


def assign(tx: Tx, lease: Lease, placement: Placement) -> None:
    """Put a lease where `Pools.take` chose, with the sizes that it has there. Its price stays."""
    request_new_cards(tx, placement)
    first, *others = rooms = placement.rooms
    lease.pool, lease.placed_at = placement.pool, lease.placed_at or tx.now
    lease.vram_mib, lease.compute_bp = placement.shape.vram_mib, placement.shape.compute_bp
    lease.card_id, lease.other_card_ids = first.card_id, [room.card_id or "" for room in others]
    if lease.dedicated and first.shared:
        lease.vram_mib += min(room.vram_mib for room in rooms)
        for room in rooms:
            room.vram_mib = 0
    compute_units.give(tx, lease)
