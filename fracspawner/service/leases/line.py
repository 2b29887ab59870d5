"""The waiting line. A place in it is a `Ticket`, whose lease is `waiting` and then `held`.

Those who are present are served first, in order, and then those who are absent.
"""

from __future__ import annotations

import uuid
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Integer, bindparam, cast, func, select, tuple_
from sqlalchemy.orm import joinedload

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState, LineView, MissedTurn, moment
from fracspawner.messages.reasons import Reason
from fracspawner.rules.causes import Cause
from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.leases import closed_cards, estimating, lifecycle
from fracspawner.service.leases.choice import Choice, new_lease
from fracspawner.store.tables import QUEUED, Lease, Server, ServerState, Ticket
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_duration

Order = Sequence[tuple[int, str]]
"""A part of a line, first to last, as (`queued_at`, the lease's id)."""
MOVED_UP = 1
"""The `queued_at` of those whom staff have moved up. Only lab seats come before them."""
_TELL_OF_MISSED_TURN_S = 12 * 3600
IN_LINE = Lease.state.in_(QUEUED) & Lease.seat_id.is_(None) & Lease.home_id.is_(None)
"""Users' own tickets. Seats and attachments wait in the same order, and are not theirs to keep."""
_THEIRS = (
    select(Lease).where(IN_LINE, Lease.user == bindparam("user")).options(joinedload(Lease.ticket))
)
_ORDER = (
    select(Ticket.queued_at, Ticket.lease_id)
    .join(Lease)
    .where(Lease.state == LeaseState.WAITING, Lease.pool == bindparam("pool"))
    .order_by(Ticket.queued_at, Lease.number)
)
_PRESENT_ORDER = _ORDER.where(~Ticket.absent | (Ticket.lease_id == bindparam("also")))
_ABSENT_ORDER = _ORDER.where(Ticket.absent)
_ON_DEMAND_ORDER = _ORDER.where(Lease.on_demand | Lease.home_id.is_not(None))
_LENGTH = _ORDER.with_only_columns(func.count()).order_by(None)
_FOR_ANY_CARD = _LENGTH.where(
    Lease.home_id.is_(None), ~Lease.on_demand, ~Lease.dedicated, ~Ticket.absent
)
_IS_RIVAL = ~Ticket.absent & (Lease.on_demand == bindparam("home"))
_AHEAD = _LENGTH.add_columns(
    func.sum(cast(Ticket.absent, Integer)),
    func.count().filter(_IS_RIVAL),
    func.sum(Lease.vram_mib).filter(_IS_RIVAL),
).where(tuple_(Ticket.queued_at, Lease.number) < tuple_(bindparam("at"), bindparam("number")))
_AHEAD_FOR_CARD = _AHEAD.where(Lease.home_id.is_(None) | (Lease.card_id == bindparam("card")))
_HELD_FOR_ABSENT = (
    select(Lease)
    .join(Lease.ticket)
    .where(Lease.state == LeaseState.HELD, Lease.pool == bindparam("pool"), Ticket.absent)
    .order_by(Ticket.queued_at, Lease.number)
)
_LAST_FOR_A_SLICE = (
    select(Lease.id, Lease.stopped_at, Ticket.missed)
    .outerjoin(Lease.ticket)
    .where(Lease.user == bindparam("user"), Lease.pool.is_not(None), Lease.home_id.is_(None))
    .order_by(Lease.number.desc())
    .limit(1)
)
_WITH_IDS = select(Lease).where(Lease.id.in_(bindparam("ids")))
_PAGE = 20


def tickets_of(tx: Tx, user: str) -> dict[str | None, Lease]:
    """By a server's name, what is kept for its restart; and under None, their place in the line."""
    return {lease.ticket.for_restart_of: lease for lease in tx.run(_THEIRS, user=user)}


def ticket_of(tx: Tx, user: str) -> Lease | None:
    return tickets_of(tx, user).get(None)


def order_in(tx: Tx, pool_id: str) -> list[tuple[int, str]]:
    """The pool's line, first to last, as (`queued_at`, the lease's id)."""
    return [(at, lease_id) for at, lease_id in tx.db.execute(_ORDER, {"pool": pool_id}).all()]


def present_order_in(tx: Tx, pool_id: str, also: Lease | None = None) -> list[tuple[int, str]]:
    """The part of the pool's line that is present, and `also` that ticket even if it is not."""
    rows = tx.db.execute(_PRESENT_ORDER, {"pool": pool_id, "also": also.id if also else ""})
    return [(at, lease_id) for at, lease_id in rows.all()]


def absent_order_in(tx: Tx, pool_id: str) -> list[tuple[int, str]]:
    rows = tx.db.execute(_ABSENT_ORDER, {"pool": pool_id})
    return [(at, lease_id) for at, lease_id in rows.all()]


def length_in(tx: Tx, pool_id: str) -> int:
    return tx.run_first(_LENGTH, pool=pool_id) or 0


def held_for_absent(tx: Tx, pool_id: str) -> list[Lease]:
    """In their order. Whoever is present may have these places."""
    return tx.run(_HELD_FOR_ABSENT, pool=pool_id)


def keep_or_pass_on(tx: Tx, held: Lease, room: CardCapacity) -> None:
    """For one of `held_for_absent`. `room` is its card, now that the present have been served."""
    if room.holds(held.shape):
        room.add(held.shape)
    else:
        lifecycle.return_to_line(tx, held)


def play(tx: Tx, free: PoolCapacity, order: Order) -> None:
    """Take from `free` what serving this part of the line would, and change nothing else."""
    for lease in leases_in(tx, order):
        if free.all_kept:
            break
        if not free.take(lease.shape, lease.avoided, lease.only_card):
            free.keep(lease.shape, lease.avoided, lease.only_card)


def priority_helps(
    tx: Tx,
    free: PoolCapacity,
    others: Order,
    shape: Shape,
    queued_at: int,
    avoided: Collection[str] = (),
    only_card: str | None = None,
) -> bool:
    """Whether a request that fits now would have to wait if it had no head start over `others`.
    It uses up `free`."""
    came_at = queued_at + tx.settings.admission.priority_head_start_s
    earlier = [each for each in others if each[0] <= came_at]
    if queued_at <= MOVED_UP or not earlier:
        return False
    play(tx, free, earlier)
    return not free.take(shape, avoided, only_card)


def on_demand_order_in(tx: Tx, pool_id: str) -> list[tuple[int, str]]:
    """The part of the pool's line that waits for a home, or to attach."""
    return [(at, lease_id) for at, lease_id in tx.db.execute(_ON_DEMAND_ORDER, {"pool": pool_id})]


def count_for_any_card(tx: Tx, pool_id: str) -> int:
    """How many who are present wait for a slice that any of the pool's shared cards could give."""
    return tx.run_first(_FOR_ANY_CARD, pool=pool_id) or 0


def standing(tx: Tx, attachment: Lease) -> tuple[int, int | None]:
    """A waiting attachment's position among those who wait for its card, and its likely wait."""
    ahead = _ahead_of(tx, attachment)
    return ahead.rivals + 1, ahead.estimate_s


def newcomers_wait_s(tx: Tx, pool_id: str, shape: Shape) -> int | None:
    """The likely wait of someone who joined now."""
    return _ahead(tx, pool_id, shape, None, (order_for(tx, shape) + 1, 0)).estimate_s


class _Ahead(NamedTuple):
    everyone: int
    absent: int
    rivals: int
    """Those who are present, and want the same kind of place: a slice, or a home."""
    estimate_s: int | None


def _ahead_of(tx: Tx, lease: Lease) -> _Ahead:
    assert lease.ticket is not None and lease.pool is not None
    rank = (lease.ticket.queued_at, lease.number)
    return _ahead(tx, lease.pool, lease.shape, lease.only_card, rank)


def _ahead(
    tx: Tx, pool_id: str, shape: Shape, only_card: str | None, rank: tuple[int, int]
) -> _Ahead:
    wanted = {"pool": pool_id, "card": only_card, "home": shape.on_demand}
    values = {**wanted, "at": rank[0], "number": rank[1]}
    row = tx.db.execute(_AHEAD_FOR_CARD if only_card else _AHEAD, values).one()
    everyone, absent, rivals, vram_mib = (int(each or 0) for each in row)
    places = round(vram_mib / shape.vram_mib) if shape.vram_mib and not shape.on_demand else rivals
    estimate_s = estimating.wait_s(tx, pool_id, shape, only_card, places)
    return _Ahead(everyone, absent, rivals, estimate_s)


def leases_in(tx: Tx, order: Order) -> Iterator[Lease]:
    """Read a few at a time, since most callers stop near the front."""
    for start in range(0, len(order), _PAGE):
        ids = [lease_id for _, lease_id in order[start : start + _PAGE]]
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
    return same_kind and (whole or lease.shape == choice.shape)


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
    closed = closed_cards.of_pool(tx, lease.pool or "")
    message = (f"{closed.message} " if closed else "") + (
        f"Nothing is free now, so you are number {place.position} in the line. Waiting is free, "
        f"and {then} when your turn comes."
    )
    return Refused(Reason.WAITING, message, 409)


def pools_with_a_line(tx: Tx) -> list[str]:
    waiting = select(Lease.pool).where(Lease.state == LeaseState.WAITING).distinct()
    return [pool for pool in tx.db.scalars(waiting) if pool is not None]
