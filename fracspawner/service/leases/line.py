"""The waiting line. A place in it is a `Ticket`, whose lease is `waiting` and then `held`.

Those who are present are served first, in order, and then those who are absent. Pools that share a
profile have one line, in which each ticket is served by the first of its own pools that can.
"""

from __future__ import annotations

import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Integer, Select, bindparam, case, cast, func, select, tuple_
from sqlalchemy.orm import joinedload

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState, LineView, MissedTurn, moment
from fracspawner.messages.reasons import Reason
from fracspawner.rules.causes import Cause
from fracspawner.rules.pools import Pools, Wish
from fracspawner.rules.prices import Shape, on_card_of
from fracspawner.service.leases import capacity, closed_cards, estimating, lifecycle
from fracspawner.service.leases.choice import Choice, new_lease
from fracspawner.store.tables import QUEUED, Lease, Server, ServerState, Ticket
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_duration


class Waiter(NamedTuple):
    """What is known of a ticket without reading its lease."""

    queued_at: int
    lease_id: str
    pools: Sequence[str]
    on_demand: bool
    """It waits for a home, or to attach."""


Order = Sequence[Waiter]
"""A part of a line, first to last."""
MOVED_UP = 1
"""The `queued_at` of those whom staff have moved up. Only lab seats come before them."""
_TELL_OF_MISSED_TURN_S = 12 * 3600
IN_LINE = Lease.state.in_(QUEUED) & Lease.seat_id.is_(None) & Lease.home_id.is_(None)
"""Users' own tickets. Seats and attachments wait in the same order, and are not theirs to keep."""
_THEIRS = (
    select(Lease).where(IN_LINE, Lease.user == bindparam("user")).options(joinedload(Lease.ticket))
)
_MAY_SPILL = Lease.seat_id.is_(None) & Lease.home_id.is_(None)
"""A lab decides its seats' pools, and an attachment has its home's."""
_SPILLING_PROFILE = case((_MAY_SPILL, Lease.profile))
_IN_POOLS = Lease.pool.in_(bindparam("pools", expanding=True))
_ORDER = (
    select(Ticket.queued_at, Ticket.lease_id, Lease.pool, _SPILLING_PROFILE)
    .add_columns(Lease.on_demand | Lease.home_id.is_not(None))
    .join_from(Ticket, Lease)
    .where(Lease.state == LeaseState.WAITING)
    .where(_IN_POOLS | (_MAY_SPILL & Lease.profile.in_(bindparam("spilling", expanding=True))))
    .order_by(Ticket.queued_at, Lease.number)
)
_PRESENT_ORDER = _ORDER.where(~Ticket.absent | (Ticket.lease_id == bindparam("also")))
_ABSENT_ORDER = _ORDER.where(Ticket.absent)
_LENGTH = _ORDER.with_only_columns(func.count()).order_by(None)
_FOR_ANY_CARD = _LENGTH.where(
    Lease.home_id.is_(None), ~Lease.on_demand, ~Lease.dedicated, ~Ticket.absent
)
_IS_RIVAL = ~Ticket.absent & (Lease.on_demand == bindparam("home"))
_AHEAD = _LENGTH.add_columns(
    func.sum(cast(Ticket.absent, Integer)),
    func.count().filter(_IS_RIVAL),
    func.sum(Lease.vram_mib * Lease.cards).filter(_IS_RIVAL),
).where(tuple_(Ticket.queued_at, Lease.number) < tuple_(bindparam("at"), bindparam("number")))
_AHEAD_FOR_CARD = _AHEAD.where(Lease.home_id.is_(None) | (Lease.card_id == bindparam("card")))
_HELD_FOR_ABSENT = (
    select(Lease)
    .join(Lease.ticket)
    .where(Lease.state == LeaseState.HELD, _IN_POOLS, Ticket.absent)
    .order_by(Ticket.queued_at, Lease.number)
)
_LAST_FOR_A_SLICE = (
    select(Lease.id, Lease.stopped_at, Ticket.missed)
    .outerjoin(Lease.ticket)
    .where(Lease.user == bindparam("user"), Lease.pool.is_not(None), Lease.home_id.is_(None))
    .order_by(Lease.number.desc())
    .limit(1)
)
_WAITED_FOR = (
    select(Lease.pool, _SPILLING_PROFILE).where(Lease.state == LeaseState.WAITING).distinct()
)
_WITH_IDS = select(Lease).where(Lease.id.in_(bindparam("ids")))
_PAGE = 20


def tickets_of(tx: Tx, user: str) -> dict[str | None, Lease]:
    """By a server's name, what is kept for its restart; and under None, their place in the line."""
    return {lease.ticket.for_restart_of: lease for lease in tx.run(_THEIRS, user=user)}


def ticket_of(tx: Tx, user: str) -> Lease | None:
    return tickets_of(tx, user).get(None)


def pools_of(tx: Tx, lease: Lease) -> list[str]:
    """Those that may serve a lease that has not started, in order of preference."""
    may_spill = lease.seat_id is None and lease.home_id is None
    return _pools(tx, lease.pool, lease.profile if may_spill else None)


def _pools(tx: Tx, pool_id: str | None, profile_key: str | None) -> list[str]:
    profile = tx.settings.profiles.get(profile_key or "")
    return tx.settings.pools_of(profile) if profile and profile.spills else [pool_id or ""]


def wish_of(tx: Tx, lease: Lease, free: Pools | None = None) -> Wish:
    """With `free`, the pools' sizes are not read again."""
    shapes = dict.fromkeys(pools_of(tx, lease), lease.shape)
    for pool_id in shapes.keys() - {lease.pool}:
        known = free.get(pool_id) if free else None
        card_mib = known.new_card.size_mib if known else capacity.size_mib(tx, pool_id)
        shapes[pool_id] = on_card_of(card_mib, tx.settings.profiles[lease.profile], lease.shape)
    return Wish(shapes, lease.avoided, lease.only_card, lease.person_id)


def _in(tx: Tx, pool_ids: Collection[str]) -> dict[str, Any]:
    return {"pools": list(pool_ids), "spilling": tx.settings.spilling_profiles(pool_ids)}


def _order(tx: Tx, query: Select[Any], pool_ids: Collection[str], **values: str) -> list[Waiter]:
    rows: Sequence[Any] = tx.db.execute(query, {**_in(tx, pool_ids), **values}).all()
    pools = {kind: _pools(tx, *kind) for kind in {(row[2], row[3]) for row in rows}}
    return [Waiter(at, key, pools[pool, profile], home) for at, key, pool, profile, home in rows]


def order_in(tx: Tx, pool_ids: Collection[str]) -> list[Waiter]:
    """Those who wait for any of these pools, first to last."""
    return _order(tx, _ORDER, pool_ids)


def present_order_in(tx: Tx, pool_ids: Collection[str], also: Lease | None = None) -> list[Waiter]:
    """The part of the line that is present, and `also` that ticket even if it is not."""
    return _order(tx, _PRESENT_ORDER, pool_ids, also=also.id if also else "")


def absent_order_in(tx: Tx, pool_ids: Collection[str]) -> list[Waiter]:
    return _order(tx, _ABSENT_ORDER, pool_ids)


def length_in(tx: Tx, *pool_ids: str) -> int:
    return tx.run_first(_LENGTH, **_in(tx, pool_ids)) or 0


def held_for_absent(tx: Tx, pool_ids: Collection[str]) -> list[Lease]:
    """In their order. Whoever is present may have these places."""
    return tx.run(_HELD_FOR_ABSENT, pools=list(pool_ids))


def keep_or_pass_on(tx: Tx, held: Lease, free: Pools) -> None:
    """For one of `held_for_absent`. `free` is what the present have left."""
    rooms = free[held.pool or ""].rooms_of(held.card_ids)
    if all(room.holds(held.shape) for room in rooms):
        for room in rooms:
            room.add(held.shape)
    else:
        lifecycle.return_to_line(tx, held)


def with_a_chance(
    tx: Tx, free: Pools, order: Order, on_demand_too: bool = False
) -> Iterator[Lease]:
    """The leases of `order`, less those all of whose pools are by then kept for others. Homes need
    no slice and some cards serve their own servers, whatever is kept: those are `on_demand_too`."""
    open_pools = free.not_all_kept()

    def has_a_chance(waiter: Waiter) -> bool:
        if not open_pools.isdisjoint(waiter.pools):
            return True
        theirs = (free[pool_id] for pool_id in waiter.pools if pool_id in free)
        return on_demand_too and waiter.on_demand and any(x.takes_on_demand for x in theirs)

    waiters = {waiter.lease_id: waiter for waiter in order}
    for lease in leases_in(tx, filter(has_a_chance, order)):
        if has_a_chance(waiters[lease.id]):
            yield lease
            open_pools = free.not_all_kept()


def play(tx: Tx, free: Pools, order: Order) -> None:
    """Take from `free` what serving this part of the line would, and change nothing else."""
    for lease in with_a_chance(tx, free, order):
        if not free.take(wish := wish_of(tx, lease, free), ready_first=True):
            free.keep(wish)


def priority_helps(tx: Tx, free: Pools, others: Order, wish: Wish, queued_at: int) -> bool:
    """Whether a request that fits now would have to wait if it had no head start over `others`.
    It uses up `free`."""
    came_at = queued_at + tx.settings.admission.priority_head_start_s
    earlier = [each for each in others if each.queued_at <= came_at]
    if queued_at <= MOVED_UP or not earlier:
        return False
    play(tx, free, earlier)
    return not free.take(wish)


def count_for_any_card(tx: Tx, pool_id: str) -> int:
    """How many who are present wait for a slice that any of the pool's shared cards could give."""
    return tx.run_first(_FOR_ANY_CARD, **_in(tx, [pool_id])) or 0


def standing(tx: Tx, attachment: Lease) -> tuple[int, int | None]:
    """A waiting attachment's position among those who wait for its card, and its likely wait."""
    ahead = _ahead_of(tx, attachment)
    return ahead.rivals + 1, ahead.estimate_s


def newcomers_wait_s(tx: Tx, choice: Choice) -> int | None:
    """The likely wait of someone who joined now."""
    return _ahead(tx, choice.wish, (order_for(tx, choice.shape) + 1, 0)).estimate_s


class _Ahead(NamedTuple):
    everyone: int
    absent: int
    rivals: int
    """Those who are present, and want the same kind of place: a slice, or a home."""
    estimate_s: int | None


def _ahead_of(tx: Tx, lease: Lease) -> _Ahead:
    assert lease.ticket is not None and lease.pool is not None
    return _ahead(tx, wish_of(tx, lease), (lease.ticket.queued_at, lease.number))


def _ahead(tx: Tx, wish: Wish, rank: tuple[int, int]) -> _Ahead:
    """Those who wait for any of the same pools."""
    shape = next(iter(wish.shapes.values()))
    wanted = {**_in(tx, wish.shapes), "card": wish.only_card, "home": shape.on_demand}
    values = {**wanted, "at": rank[0], "number": rank[1]}
    row = tx.db.execute(_AHEAD_FOR_CARD if wish.only_card else _AHEAD, values).one()
    everyone, absent, rivals, vram_mib = (int(each or 0) for each in row)
    own_mib = 0 if shape.on_demand else shape.vram_mib * shape.cards
    places = round(vram_mib / own_mib) if own_mib else rivals
    return _Ahead(everyone, absent, rivals, estimating.wait_s(tx, wish, places))


def leases_in(tx: Tx, order: Iterable[Waiter]) -> Iterator[Lease]:
    """Read a few at a time, since most callers stop near the front."""
    waiters = iter(order)
    while ids := [waiter.lease_id for waiter in islice(waiters, _PAGE)]:
        yield from sorted(tx.run(_WITH_IDS, ids=ids), key=lambda lease: ids.index(lease.id))


def order_for(tx: Tx, shape: Shape) -> int:
    """A home is free, so priority is no help in getting one. It is for its attachments."""
    head_start = shape.priority and not shape.on_demand
    return tx.now - tx.settings.admission.priority_head_start_s * head_start


def is_for(lease: Lease, choice: Choice) -> bool:
    course_id = choice.course.id if choice.course else None
    same_kind = (lease.profile, lease.course_id) == (choice.key, course_id)
    same_kind = same_kind and lease.team_id == choice.team_id
    whole = lease.dedicated and lease.priority == choice.shape.priority
    return same_kind and (whole or lease.shape == choice.shape_in(lease.pool))


def join(
    tx: Tx,
    user: str,
    choice: Choice,
    queued_at: int | None = None,
    restart_of: str | None = None,
    server_name: str | None = None,
) -> Lease:
    """One place for each person. Asking again for the same thing keeps it. `server_name` is the
    server that `start_when_ready` would start."""
    lease = tickets_of(tx, user).get(restart_of)
    if lease is None or not is_for(lease, choice):
        if lease is not None:
            lifecycle.end(tx, lease, Cause.LEFT_LINE)
        lease = new_lease(tx, uuid.uuid4().hex, user, choice)
        queued_at = queued_at or order_for(tx, choice.shape)
        lease.ticket = Ticket(queued_at=queued_at, for_restart_of=restart_of)
        lease.set_deadline(tx.now + tx.settings.admission.max_wait_s, Cause.WAIT_LAPSED)
    assert lease.ticket is not None
    lease.ticket.absent, lease.ticket.starts_server = False, None
    if choice.options.start_when_ready and server_name is not None:
        server = lifecycle.server_named(tx, user, server_name)
        if server is None or may_replace(server):
            lease.ticket.starts_server = server_name
    return lease


def may_replace(server: Server) -> bool:
    """Whether `start_when_ready` may start a slice under this server's name. It never ends GPU
    work, or a lab's seat."""
    free = server.lease.pool is None and server.lease.seat_id is None
    return free or server.state == ServerState.STOPPING


def view(tx: Tx, lease: Lease) -> LineView:
    turn = lease.deadline(Cause.TURN_LAPSED)
    ahead = _Ahead(0, 0, 0, None) if turn else _ahead_of(tx, lease)
    return LineView(
        lease_id=lease.id,
        profile=lease.profile,
        profile_name=lease.profile_name,
        course=lease.course_id,
        options=lease.options,
        price=(lease.price + (0 if turn else lease.priority_extra)) / MICRO,
        position=0 if turn else ahead.everyone + 1,
        absent_ahead=ahead.absent,
        held_until=moment(turn.at) if turn else None,
        estimate_s=ahead.estimate_s,
        start_when_ready=lease.ticket is not None and lease.ticket.starts_server is not None,
    )


def view_for(tx: Tx, user: str) -> LineView | None:
    lease = ticket_of(tx, user)
    return view(tx, lease) if lease else None


def missed_turn(tx: Tx, user: str) -> MissedTurn | None:
    """If the last thing that the user did about a slice was to let their turn lapse."""
    last = tx.db.execute(_LAST_FOR_A_SLICE, {"user": user}).first()
    if last is None or not last.missed or tx.now - last.stopped_at > _TELL_OF_MISSED_TURN_S:
        return None
    lease = tx.need(Lease, last.id)
    return MissedTurn(
        at=moment(last.stopped_at), profile_name=lease.profile_name, options=lease.options
    )


def waiting_refusal(tx: Tx, lease: Lease) -> Refused:
    place, hold = view(tx, lease), format_duration(tx.settings.admission.hold_s)
    then = "your server starts" if place.start_when_ready else f"the slice is kept for {hold}"
    closed = closed_cards.of_pools(tx, pools_of(tx, lease))
    message = (f"{closed.message} " if closed else "") + (
        f"Nothing is free now, so you are number {place.position} in the line. Waiting is free, "
        f"and {then} when your turn comes."
    )
    return Refused(Reason.WAITING, message, 409)


def pools_with_a_line(tx: Tx) -> list[str]:
    rows = tx.db.execute(_WAITED_FOR)
    return sorted({pool_id for row in rows if row.pool for pool_id in _pools(tx, *row)})


def lines_of(tx: Tx, pool_ids: Iterable[str]) -> list[tuple[str, ...]]:
    """For each line that these pools have, all the pools that share it."""
    linked = {tuple(tx.settings.linked_pools(pool_id)) for pool_id in pool_ids}
    return sorted(linked - {()})
