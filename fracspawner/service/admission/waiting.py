"""Lets users into the waiting line, and holds a slice for each whose turn has come."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState, LineView
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Options, Person
from fracspawner.rules.causes import Cause
from fracspawner.rules.placement import PoolCapacity
from fracspawner.rules.pools import Placement, Pools, Wish
from fracspawner.service.admission.evaluation import Evaluation
from fracspawner.service.leases import attachments, capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases.line import MOVED_UP, Order
from fracspawner.service.runtime import audit
from fracspawner.store.tables import QUEUED, Lease
from fracspawner.store.transaction import Tx


def queue(tx: Tx, person: Person, options: Options) -> LineView:
    """Take a place in the line without starting anything."""
    choice, evaluation = choices.resolve(tx, person, options), Evaluation(tx, person.user)
    if choice.pool is None:
        message = "This profile has no slice, so there is nothing to wait for."
        raise Refused(Reason.BAD_OPTION, message)
    evaluation.check_possible(choice)
    evaluation.check_allowed(choice, starts_now=False)
    name = _server_to_start(tx, person) if options.start_when_ready else None
    ticket = line.join(tx, person.user, choice, server_name=name)
    serve(tx)
    return line.view(tx, ticket)


def _server_to_start(tx: Tx, person: Person) -> str:
    """The request names no server. For a user who has just one, that is meant."""
    names = [lease.server.name for lease in lifecycle.serving(tx, person.user) if lease.server]
    return names[0] if len(names) == 1 else person.server_name


def move_up(tx: Tx, lease: Lease) -> None:
    """To the front of the line, at no cost. For an on-demand server, move its wait to attach."""
    lease = attachments.of(tx, lease) or lease
    if lease.ticket is None or not (lease.state in QUEUED or lease.ticket.queued_at == MOVED_UP):
        raise Refused(Reason.NOT_IN_LINE, f"{lease.user} is no longer waiting for this.", 409)
    if lease.state == LeaseState.WAITING and lease.ticket.queued_at > MOVED_UP:
        before = {"position": _position(tx, lease)}
        lease.ticket.queued_at = MOVED_UP
        audit.record(
            tx,
            "line.moved_up",
            course=lease.course_id,
            person=lease.user,
            subject=f"the line for {lease.profile_name}",
            before={**before, "moved_up": False},
            after={"position": _position(tx, lease), "moved_up": True},
        )
        serve(tx)


def _position(tx: Tx, lease: Lease) -> int:
    tx.db.flush()
    return line.standing(tx, lease)[0] if lease.home_id else line.view(tx, lease).position


def end_for_removed_profiles(tx: Tx) -> None:
    for lease in tx.all(Lease, line.IN_LINE, Lease.profile.not_in(tx.settings.profiles)):
        lifecycle.end(tx, lease, Cause.NO_LONGER_ALLOWED, "Its profile no longer exists.")


def leave(tx: Tx, ticket: Lease) -> None:
    lifecycle.end(tx, ticket, Cause.LEFT_LINE)
    serve(tx)


def serve(tx: Tx) -> None:
    """Hold a slice for each ticket whose turn has come."""
    waited_for = line.pools_with_a_line(tx)
    if removed := [pool_id for pool_id in waited_for if pool_id not in tx.settings.pools]:
        stranded = [waiter for waiter in line.order_in(tx, removed) if waiter.pools[0] in removed]
        for lease in line.leases_in(tx, stranded):
            lifecycle.end(tx, lease, Cause.NO_LONGER_ALLOWED, "Its pool no longer exists.")
    for pool_ids in line.lines_of(tx, waited_for):
        _serve_line(tx, pool_ids)


def serve_pool(tx: Tx, pool_id: str) -> None:
    """Serve the line that this pool has, or shares."""
    if pool_id in tx.settings.pools:
        _serve_line(tx, tx.settings.linked_pools(pool_id))
    else:
        serve(tx)


def _serve_line(tx: Tx, pool_ids: Sequence[str]) -> None:
    """Those who are present are served as if nothing were held for the absent, who then keep or
    get what is left."""
    yielding = line.held_for_absent(tx, pool_ids)
    free = capacity.of_pools(tx, pool_ids, *(lease.id for lease in yielding))
    untouched = free.copy() if yielding else free
    _serve_in_order(tx, free, line.present_order_in(tx, pool_ids))
    wanted = {
        (pool_id, room.card_id)
        for pool_id, pool in (free.items() if yielding else ())
        for room in (*pool.cards, *pool.closed)
        if room != untouched[pool_id].card(room.card_id)
    }
    for lease in (each for each in yielding if each.state == LeaseState.HELD):
        rooms = free[lease.pool or ""].rooms_of(lease.card_ids)
        if any((lease.pool, room.card_id) in wanted for room in rooms):
            line.keep_or_pass_on(tx, lease, free)
        else:
            for room in rooms:
                room.add(lease.shape)
    if any(not pool.all_kept or pool.takes_on_demand for pool in free.values()):
        _serve_in_order(tx, free, line.absent_order_in(tx, pool_ids))


def _serve_in_order(tx: Tx, free: Pools, order: Order) -> None:
    for lease in line.with_a_chance(tx, free, order, on_demand_too=True):
        may_pass = lease.priority_extra and not lease.on_demand
        before, wish = free.copy() if may_pass else None, line.wish_of(tx, lease, free)
        _serve_one(tx, lease, wish, free)
        if before is not None and lease.state == LeaseState.HELD:
            own, *behind = order[[waiter.lease_id for waiter in order].index(lease.id) :]
            lease.set_went_ahead(line.priority_helps(tx, before, behind, wish, own.queued_at))


def _serve_one(tx: Tx, lease: Lease, wish: Wish, free: Pools) -> None:
    """Someone who has waited gets a card that is there, sooner than one that may yet come."""
    placement = free.take(wish, ready_first=True) or _own_place(tx, lease, wish, free)
    if placement is None:
        free.keep(wish)
    elif lease.home_id is not None:
        lifecycle.hold(lease)
    elif not placement.ready:
        capacity.request_new_cards(tx, placement)
    elif lease.seat_id is None and (refusal := _refusal_now(tx, lease)):
        lifecycle.end(tx, lease, Cause.NO_LONGER_ALLOWED, refusal.message)
    else:
        capacity.assign(tx, lease, placement)
        lifecycle.hold(lease, None if lease.seat_id else tx.now + tx.settings.admission.hold_s)


def _own_place(tx: Tx, lease: Lease, wish: Wish, free: Pools) -> Placement | None:
    """The place that a ticket would have if its user stopped their own slices, provided that they
    must stop them to take it. Until they do, the card counts both, so nobody else is let in."""
    if lease.home_id is not None or lease.seat_id is not None:
        return None
    slices = [x for x in lifecycle.serving(tx, lease.user) if x.pool is not None and x.server]
    shapes = free.shapes_of(wish)
    own = [each for each in slices if each.pool in shapes]
    may_have_both = len(slices) < tx.settings.admission.slices_per_user
    if not own or (may_have_both and _beside_alone(tx, list(shapes), own).free(wish)):
        return None
    freed = Pools({pool_id: _freed(tx, pool_id, free[pool_id], own) for pool_id in shapes})
    if placement := freed.take(wish):
        for room in placement.rooms:
            counted = free[placement.pool].card(room.card_id)
            assert counted is not None
            counted.add(placement.shape)
    return placement


def _beside_alone(tx: Tx, pool_ids: list[str], own: list[Lease]) -> Pools:
    """The pools, if they had no leases but these."""
    alone = Pools({pool_id: capacity.without_leases(tx, pool_id) for pool_id in pool_ids})
    for lease in own:
        for room in alone[lease.pool or ""].rooms_of(lease.card_ids):
            room.add(lease.shape)
    return alone


def _freed(tx: Tx, pool_id: str, left: PoolCapacity, own: list[Lease]) -> PoolCapacity:
    """A copy of what is left of a pool, with these leases off their cards. It cannot grow."""
    here = (lease for lease in own if lease.pool == pool_id)
    theirs = {card_id for lease in here for card_id in (lease.card_id, *lease.other_card_ids)}
    without = capacity.of_pool(tx, pool_id, *(lease.id for lease in own)) if theirs else left
    rooms = [
        without.card(room.card_id) if room.card_id in theirs else room
        for room in left.cards
        if not room.kept
    ]
    return PoolCapacity([replace(room) for room in rooms if room], left.new_card)


def front_tickets(tx: Tx) -> list[tuple[str, str, str]]:
    """The id, user and state of each ticket that has a slice, or may have a card kept for it."""
    front = []
    for pool_id in line.pools_with_a_line(tx):
        count = len(capacity.cards_of(tx, pool_id)) + 1
        for order in (line.present_order_in(tx, [pool_id]), line.absent_order_in(tx, [pool_id])):
            front += [waiter.lease_id for waiter in order[:count]]
    found = tx.all(Lease, line.IN_LINE, Lease.id.in_(front) | (Lease.state == LeaseState.HELD))
    return [(lease.id, lease.user, lease.state) for lease in found]


def end_if_useless(tx: Tx, ticket_id: str, user_deleted: bool) -> None:
    ticket = tx.need(Lease, ticket_id)
    if ticket.state in QUEUED and user_deleted:
        lifecycle.end(tx, ticket, Cause.NO_LONGER_ALLOWED, "The hub no longer had this user.")
    elif ticket.state in QUEUED and (refusal := _refusal_now(tx, ticket)):
        lifecycle.end(tx, ticket, Cause.NO_LONGER_ALLOWED, refusal.message)
    else:
        return
    serve(tx)


def _refusal_now(tx: Tx, ticket: Lease) -> Refused | None:
    """Its user may have left the course, or spent their credits, since they joined the line.
    Once a slice is held, only the first counts: the start itself checks the rest."""
    try:
        choice = choices.resolve(tx, Person(user=ticket.user), choices.read_options(ticket.options))
        if ticket.state == LeaseState.WAITING:
            as_promised = replace(choice, rate=min(choice.rate, ticket.price))
            Evaluation(tx, ticket.user).check_allowed(as_promised, starts_now=False)
    except Refused as refusal:
        return refusal
    return None
