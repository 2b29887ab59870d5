"""Lets users into the waiting line, and holds a slice for each whose turn has come."""

from __future__ import annotations

from dataclasses import replace

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState, LineView
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Options, Person
from fracspawner.rules.causes import Cause
from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.service.admission.evaluation import Evaluation
from fracspawner.service.leases import capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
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
    ticket = line.join(tx, person.user, choice)
    serve(tx)
    return line.view(tx, ticket)


def end_for_removed_profiles(tx: Tx) -> None:
    for lease in tx.all(Lease, line.IN_LINE, Lease.profile.not_in(tx.settings.profiles)):
        lifecycle.end(tx, lease, Cause.NO_LONGER_ALLOWED, "Its profile no longer exists.")


def leave(tx: Tx, ticket: Lease) -> None:
    lifecycle.end(tx, ticket, Cause.ASKED)
    serve(tx)


def serve(tx: Tx) -> None:
    """Hold a slice for each ticket whose turn has come."""
    for pool_id in line.pools_with_a_line(tx):
        serve_pool(tx, pool_id)


def serve_pool(tx: Tx, pool_id: str) -> None:
    free = capacity.of_pool(tx, pool_id) if pool_id in tx.settings.pools else None
    order, seen = line.order_in(tx, pool_id), set()
    for lease in line.leases_in(tx, order):
        if free is None:
            lifecycle.end(tx, lease, Cause.NO_LONGER_ALLOWED, "Its pool no longer exists.")
        elif free.all_kept:
            # Homes need no slice, and closed cards serve their own servers.
            if free.closed or any(room.home_slots > 0 for room in free.cards):
                rest = [
                    each for each in line.on_demand_order_in(tx, pool_id) if each[1] not in seen
                ]
                for each in line.leases_in(tx, rest):
                    _serve_one(tx, each, pool_id, free)
            break
        else:
            _serve_one(tx, lease, pool_id, free)
            seen.add(lease.id)


def _serve_one(tx: Tx, lease: Lease, pool_id: str, free: PoolCapacity) -> None:
    room = free.take(lease.shape, lease.avoided, lease.only_card)
    room = room or _own_place(tx, lease, pool_id, free)
    if room is None:
        free.keep(lease.shape, lease.avoided, lease.only_card)
    elif lease.home_id is not None:
        lifecycle.hold(lease)
    elif not room.ready:
        room.card_id = room.card_id or capacity.request_card(tx, pool_id).id
    elif lease.seat_id is None and (refusal := _refusal_now(tx, lease)):
        lifecycle.end(tx, lease, Cause.NO_LONGER_ALLOWED, refusal.message)
    else:
        capacity.assign(tx, lease, room)
        lifecycle.hold(lease, None if lease.seat_id else tx.now + tx.settings.admission.hold_s)


def _own_place(tx: Tx, lease: Lease, pool_id: str, free: PoolCapacity) -> CardCapacity | None:
    """The place that a ticket would have if its user stopped their own slices, provided that they
    must stop them to take it. Until they do, the card counts both, so nobody else is let in."""
    if lease.home_id is not None:
        return None
    slices = [x for x in lifecycle.serving(tx, lease.user) if x.pool is not None and x.server]
    own = [each for each in slices if each.pool == pool_id]
    if lease.seat_id is not None or not own:
        return None
    if len(slices) < tx.settings.admission.slices_per_user:
        alone = capacity.without_leases(tx, pool_id)
        for room in alone.cards:
            for shape in (each.shape for each in own if each.card_id == room.card_id):
                room.add(shape)
        if alone.free(lease.shape):
            return None
    theirs = {each.card_id for each in own}
    usable = {room.card_id: room for room in free.cards if room.card_id in theirs and not room.kept}
    freed = capacity.of_pool(tx, pool_id, *(each.id for each in own))
    freed.cards, freed.can_request = [room for room in freed.cards if room.card_id in usable], 0
    if found := freed.take(lease.shape, lease.avoided):
        usable[found.card_id].add(lease.shape)
    return found


def front_tickets(tx: Tx) -> list[tuple[str, str, str]]:
    """The id, user and state of each ticket that has a slice, or may have a card kept for it."""
    front = []
    for pool_id in line.pools_with_a_line(tx):
        count = len(capacity.cards_of(tx, pool_id)) + 1
        front += [lease_id for _, lease_id in line.order_in(tx, pool_id)[:count]]
    found = tx.all(Lease, line.IN_LINE, Lease.id.in_(front) | (Lease.state == LeaseState.HELD))
    return [(lease.id, lease.user, lease.state) for lease in found]


def end_if_useless(tx: Tx, ticket_id: str, user_deleted: bool) -> None:
    ticket = tx.need(Lease, ticket_id)
    if ticket.state in QUEUED and user_deleted:
        lifecycle.end(tx, ticket, Cause.NO_LONGER_ALLOWED, "The hub no longer had this user.")
    elif ticket.state == LeaseState.WAITING and (refusal := _refusal_now(tx, ticket)):
        lifecycle.end(tx, ticket, Cause.NO_LONGER_ALLOWED, refusal.message)
    else:
        return
    serve(tx)


def _refusal_now(tx: Tx, ticket: Lease) -> Refused | None:
    """Its user may have left the course, or spent their credits, since they joined the line."""
    try:
        choice = choices.resolve(tx, Person(user=ticket.user), choices.read_options(ticket.options))
        as_promised = replace(choice, rate=min(choice.rate, ticket.price))
        Evaluation(tx, ticket.user).check_allowed(as_promised, starts_now=False)
    except Refused as refusal:
        return refusal
    return None
