"""Lets users into the waiting line, and holds a slice for each whose turn has come."""

from __future__ import annotations

from dataclasses import replace

from fracspawner.errors import Refused
from fracspawner.messages.common import EndReason, LeaseState, LineView
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Options, Person
from fracspawner.service.admission.evaluation import Evaluation
from fracspawner.service.leases import capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.store.tables import Lease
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


def serve(tx: Tx) -> None:
    """End the tickets that are of no more use, and hold a slice for each whose turn has come."""
    for lease in tx.all(Lease, line.IN_LINE, Lease.expires_at <= tx.now):
        detail = "Your slice was not taken in time." if lease.state == LeaseState.HELD else None
        lifecycle.end(tx, lease, EndReason.EXPIRED, detail)
    for lease in tx.all(Lease, line.IN_LINE, Lease.profile.not_in(tx.settings.profiles)):
        lifecycle.end(tx, lease, EndReason.EXPIRED, "Its profile no longer exists.")
    for pool_id in line.pools_with_a_line(tx):
        free = capacity.of_pool(tx, pool_id) if pool_id in tx.settings.pools else None
        for lease in capacity.waiting_in(tx, pool_id):
            if free is None:
                lifecycle.end(tx, lease, EndReason.EXPIRED, "Its pool no longer exists.")
            elif (room := free.take_or_keep(lease.shape, lease.avoided)) is None:
                continue
            elif not room.ready:
                room.card_id = room.card_id or capacity.request_card(tx, pool_id).id
            elif lease.seat_id is None and (refusal := _refusal_now(tx, lease)):
                lifecycle.end(tx, lease, EndReason.EXPIRED, refusal.message)
            else:
                capacity.assign(tx, lease, room)
                lifecycle.hold(lease, tx.now + tx.settings.admission.hold_s)


def held_tickets(tx: Tx) -> list[tuple[str, str]]:
    """The id and the user of each ticket for which a slice is being kept."""
    held = tx.all(Lease, line.IN_LINE, Lease.state == LeaseState.HELD)
    return [(ticket.id, ticket.user) for ticket in held]


def end_for_deleted_user(tx: Tx, ticket_id: str) -> None:
    if (ticket := tx.need(Lease, ticket_id)).state == LeaseState.HELD:
        lifecycle.end(tx, ticket, EndReason.EXPIRED, "The hub no longer had this user.")
        serve(tx)


def _refusal_now(tx: Tx, ticket: Lease) -> Refused | None:
    """Its user may have left the course, or spent their credits, since they joined the line."""
    try:
        choice = choices.resolve(tx, Person(user=ticket.user), choices.read_options(ticket.options))
        as_promised = replace(choice, rate=min(choice.rate, ticket.rate))
        Evaluation(tx, ticket.user).check_allowed(as_promised, starts_now=False)
    except Refused as refusal:
        return refusal
    return None
