"""Lets a server start: entitlement, credits and a place on a card, in one transaction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, select

from fracspawner.errors import Refused
from fracspawner.keys import Keys
from fracspawner.messages.common import CardState, EndReason, LeaseState, LineView
from fracspawner.messages.spawner import Grant, Options, Person, Place, StartRequest
from fracspawner.rules.placement import Room, Stock
from fracspawner.rules.prices import Shape
from fracspawner.service import choice as choices
from fracspawner.service import leases, line, stock
from fracspawner.service.choice import Choice
from fracspawner.service.labs import entry
from fracspawner.store.tables import Card, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import format_size

_CLAIMED = select(Lease).where(Lease.user == bindparam("user"), Lease.claimed_by == bindparam("by"))


def admit(tx: Tx, request: StartRequest) -> Lease | Refused:
    """The lease to start under. A refusal that is returned, not raised, keeps a place in line."""
    lease = tx.db.get(Lease, request.lease_id)
    if lease := lease or tx.run_first(_CLAIMED, user=request.user, by=request.lease_id):
        return lease
    # The hub runs one server under a name at a time, so any earlier one is gone.
    for earlier in leases.serving(tx, request.user, request.server_name):
        leases.end_unseen(tx, earlier)
    if seat := entry.take_seat(tx, request):
        return seat

    options = choices.read_options(request.options)
    choice = choices.resolve(tx, request, options)
    entry.check_no_exam(tx, request.user, choice)
    if choice.pool is not None:
        choices.check_slice_count(tx, request.user)
    choices.check_affordable(tx, request.user, choice)
    if choice.pool is None:
        return _start(tx, request, choice, None)

    queued = line.place_of(tx, request.user)
    if queued and queued.state == LeaseState.HELD and line.is_for(queued, choice):
        queued.state, queued.expires_at = LeaseState.STARTING, None
        queued.server_name, queued.claimed_by = request.server_name, request.lease_id
        queued.rate = min(queued.rate, choice.rate)
        return queued
    if room := _find_room(tx, request.user, choice, queued):
        if queued and (queued.state == LeaseState.HELD or line.is_for(queued, choice)):
            leases.end(tx, queued, EndReason.USER)
        return _start(tx, request, choice, room)
    if not options.wait:
        raise nothing_free()
    meanwhile = _meanwhile(tx, request, choice)
    place = line.join(tx, request.user, choice)
    return _start(tx, request, meanwhile, None) if meanwhile else line.you_are_waiting(tx, place)


def _start(tx: Tx, request: StartRequest, choice: Choice, room: Room | None) -> Lease:
    lease = choices.new_lease(tx, request.lease_id, request.user, choice, LeaseState.STARTING)
    lease.server_name = request.server_name
    if room is not None:
        stock.put(tx, lease, room)
    return lease


def _find_room(
    tx: Tx, user: str, choice: Choice, queued: Lease | None, without: Lease | None = None
) -> Room | None:
    assert choice.pool is not None
    given_up = without or (queued if queued and queued.state == LeaseState.HELD else None)
    whole = stock.of_pool(tx, choice.pool, given_up.id if given_up else None)
    check_possible(tx, choice.pool, choice.shape, whole)
    keeps_turn = queued is not None and line.is_for(queued, choice)
    turn = queued.queued_at if queued and keeps_turn else None
    waiting = stock.waiting_in(tx, choice.pool)
    free = stock.after_line(whole, waiting, user, turn or line.order_for(tx, choice.shape))
    return free.take(choice.shape)


def check_possible(tx: Tx, pool_id: str, shape: Shape, whole: Stock) -> None:
    """Refuse what no wait could bring."""
    pool = tx.settings.pools[pool_id]
    if not (whole.rooms or stock.cards_of(tx, pool_id)) and (
        not stock.is_elastic(tx) or pool.max_cards == 0
    ):
        raise choices.no_cards(pool_id)
    largest = max(room.size_mib for room in (whole.blank, *whole.rooms))
    if shape.vram_mib > largest:
        message = f"The largest slice here is {format_size(largest)}. Pick a smaller profile."
        raise Refused("too_large", message, 409)
    if not pool.direct and not stock.empty_room(tx, pool, None, largest).holds(shape):
        message = "That is more CPU or RAM than goes with a card. Ask for less."
        raise Refused("too_large", message, 409)


def nothing_free() -> Refused:
    message = (
        "No such slice is free now. Take a place in the line, or use a free profile meanwhile."
    )
    return Refused("nothing_free", message, 409)


def _meanwhile(tx: Tx, person: Person, wanted: Choice) -> Choice | None:
    if wanted.options.meanwhile is None:
        return None
    course_id = wanted.course.id if wanted.course else None
    options = Options.model_validate({"profile": wanted.options.meanwhile, "course": course_id})
    choice = choices.resolve(tx, person, options)
    if not choice.profile.included:
        raise Refused(
            "bad_option", "The profile to use meanwhile must be a free one with no slice."
        )
    return choice


def check_restart(tx: Tx, person: Person, options: Mapping[str, Any], current: Lease) -> None:
    """Refuse now what would be refused once `current` has stopped, so that it need not stop."""
    entry.check_may_change(tx, person, current)
    choice = choices.resolve(tx, person, choices.read_options(options))
    choices.check_affordable(tx, person.user, choice, current)
    if choice.pool is None:
        return
    choices.check_slice_count(tx, person.user, current)
    queued = line.place_of(tx, person.user)
    if queued and queued.state == LeaseState.HELD and line.is_for(queued, choice):
        return
    if _find_room(tx, person.user, choice, queued, current) is None and not (
        choice.options.wait and _meanwhile(tx, person, choice)
    ):
        raise nothing_free()


def queue(tx: Tx, person: Person, options: Options) -> LineView:
    """Take a place in the line without starting anything."""
    choice = choices.resolve(tx, person, options)
    if choice.pool is None:
        raise Refused("bad_option", "This profile has no slice, so there is nothing to wait for.")
    check_possible(tx, choice.pool, choice.shape, stock.of_pool(tx, choice.pool))
    choices.check_affordable(tx, person.user, choice)
    lease = line.join(tx, person.user, choice)
    line.serve(tx)
    return line.view(tx, lease)


def relocate(tx: Tx, lease: Lease, why: str) -> None:
    """Move a start away from a card beside which it cannot run, and from that card's node."""
    if lease.state != LeaseState.STARTING or lease.pool is None:
        return
    if card := tx.db.get(Card, lease.card_id) if lease.card_id else None:
        node = card.details.get("node")
        beside = [
            c.id for c in stock.cards_of(tx, lease.pool) if node and c.details.get("node") == node
        ]
        lease.avoided = sorted({*lease.avoided, card.id, *beside})
    if card is None:
        send_to_line(tx, lease, why)
    else:
        move(tx, lease, why)


def move(tx: Tx, lease: Lease, why: str) -> None:
    """Find a lease that does not run yet another place, or else a place in the line."""
    pool_id = lease.pool or ""
    known = pool_id in tx.settings.pools
    room = stock.of_pool(tx, pool_id, lease.id).take(lease.shape, lease.avoided) if known else None
    if room is not None:
        stock.put(tx, lease, room)
    else:
        send_to_line(tx, lease, why)


def send_to_line(tx: Tx, lease: Lease, why: str) -> None:
    """End a start that has no place, and keep its turn. The spawner learns it at its next call."""
    leases.end(tx, lease, EndReason.START_FAILED, why)
    if lease.seat_id is not None or lease.profile not in tx.settings.profiles:
        return
    try:
        options = choices.read_options(lease.options)
        choice = choices.priced(tx, lease.profile, tx.course(lease.course_id), options)
    except Refused:
        return
    place = line.join(tx, lease.user, choice)
    place.queued_at = lease.queued_at or lease.created_at


def grant_of(tx: Tx, lease: Lease, keys: Keys) -> Grant | Refused:
    if lease.state == LeaseState.ENDED and lease.end_reason == EndReason.START_FAILED:
        if (place := line.place_of(tx, lease.user)) and place.profile == lease.profile:
            waiting = line.you_are_waiting(tx, place)
            return Refused("waiting", f"{lease.end_detail or ''} {waiting.message}".strip(), 409)
        return Refused("start_failed", leases.what_happened(lease) or "", 409)
    course = tx.course(lease.course_id)
    paced = tx.settings.sharing.pacing and lease.pool is not None and not lease.dedicated
    return Grant(
        lease_id=lease.id,
        state=LeaseState(lease.state),
        profile=lease.profile,
        course=lease.course_id,
        vram_mib=lease.vram_mib,
        compute_bp=lease.compute_bp if paced else None,
        burst=lease.burst,
        priority=lease.priority,
        cpu_milli=lease.cpu_milli,
        ram_mib=lease.ram_mib,
        image=lease.image,
        grace_s=lease.grace_s,
        place=_place(tx, lease, keys),
        materials=course.terms.materials if course else None,
        notebook=entry.notebook_of(tx, lease),
    )


def _place(tx: Tx, lease: Lease, keys: Keys) -> Place | None:
    if lease.pool is None:
        return None
    pool, context_mib = tx.settings.pools.get(lease.pool), tx.settings.sharing.context_mib
    model = pool.model if pool else None
    if lease.card_id is None:
        return Place(pool=lease.pool, ready=True, model=model, context_mib=context_mib)
    card = tx.need(Card, lease.card_id)
    return Place(
        pool=lease.pool,
        card_id=card.id,
        ready=card.state == CardState.READY,
        waiting_for=card.waiting_for,
        card_uuid=card.uuid,
        model=card.model or model,
        simulated=card.simulated,
        context_mib=card.context_mib if context_mib is None else context_mib,
        agent_address=card.agent_address,
        agent_key=keys.lease(lease.id),
        details=card.details,
    )
