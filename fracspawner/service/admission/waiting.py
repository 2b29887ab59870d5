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
    for pool_id in line.pools_with_a_line(tx):
        serve_pool(tx, pool_id)


def serve_pool(tx: Tx, pool_id: str) -> None:
    """Those who are present are served as if nothing were held for the absent, who then keep or
    get what is left."""
    if pool_id not in tx.settings.pools:
        for lease in line.leases_in(tx, line.order_in(tx, pool_id)):
            lifecycle.end(tx, lease, Cause.NO_LONGER_ALLOWED, "Its pool no longer exists.")
        return
    yielding = line.held_for_absent(tx, pool_id)
    free = capacity.of_pool(tx, pool_id, *(lease.id for lease in yielding))
    untouched = free.copy()
    _serve_in_order(tx, pool_id, free, line.present_order_in(tx, pool_id))
    wanted = {x.card_id for x in (*free.cards, *free.closed) if x != untouched.card(x.card_id)}
    for lease in yielding:
        if (room := free.card(lease.card_id)) is None:
            continue
        if lease.card_id in wanted:
            line.keep_or_pass_on(tx, lease, room)
        else:
            room.add(lease.shape)
    if not free.all_kept or _takes_on_demand(free):
        _serve_in_order(tx, pool_id, free, line.absent_order_in(tx, pool_id))


def _takes_on_demand(free: PoolCapacity) -> bool:
    """Homes need no slice, and some cards serve their own servers, whatever is kept."""
    return free.may_attach_more or any(room.home_slots > 0 for room in free.cards)


def _serve_in_order(tx: Tx, pool_id: str, free: PoolCapacity, order: Order) -> None:
    for index, lease in enumerate(line.leases_in(tx, order)):
        if free.all_kept:
            if _takes_on_demand(free) and (on_demand := set(line.on_demand_order_in(tx, pool_id))):
                rest = [each for each in order[index:] if each in on_demand]
                for each in line.leases_in(tx, rest):
                    _serve_one(tx, each, pool_id, free)
            return
        before = free.copy() if lease.priority_extra and not lease.on_demand else None
        _serve_one(tx, lease, pool_id, free)
        if before is not None and lease.state == LeaseState.HELD:
            (queued_at, _), *behind = order[index:]
            where = (lease.avoided, lease.only_card)
            lease.set_went_ahead(
                line.priority_helps(tx, before, behind, lease.shape, queued_at, *where)
            )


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
        for order in (line.present_order_in(tx, pool_id), line.absent_order_in(tx, pool_id)):
            front += [lease_id for _, lease_id in order[:count]]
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
