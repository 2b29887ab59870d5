"""Lets a server start: entitlement, credits and a place on a card, in one transaction."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sqlalchemy import bindparam, select

from fracspawner.errors import Refused
from fracspawner.keys import Keys
from fracspawner.messages.common import CardState, EndReason, LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import LeaseGrant, Options, OtherCard, Person, Place, StartRequest
from fracspawner.rules.causes import Cause
from fracspawner.service.admission.evaluation import Decision, Evaluation, nothing_free
from fracspawner.service.labs import attendance
from fracspawner.service.leases import capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases.choice import Choice
from fracspawner.store.tables import Card, Lease, Server
from fracspawner.store.transaction import Tx

_STARTED = select(Server).where(
    (Server.id == bindparam("id"))
    | ((Server.claimed_by == bindparam("id")) & (Server.user == bindparam("user")))
)


def admit(tx: Tx, request: StartRequest) -> Lease | Refused:
    """The lease to start under. A refusal that is returned, not raised, keeps a place in line."""
    if server := tx.run_first(_STARTED, user=request.user, id=request.lease_id):
        return server.lease
    # The hub runs one server under a name at a time, so any earlier one is gone.
    if earlier := lifecycle.server_named(tx, request.user, request.server_name):
        lifecycle.end_unseen(tx, earlier)
    if seat := attendance.take_seat(tx, request):
        return seat

    choice = choices.resolve(tx, request, choices.read_options(request.options))
    evaluation = Evaluation(tx, request.user, request.server_name)
    if evaluation.decide(choice) == Decision.WAIT:
        if not choice.options.wait:
            raise nothing_free(tx, choice)
        free = meanwhile(tx, request, choice)
        ticket = line.join(tx, request.user, choice, server_name=request.server_name)
        if free is None:
            return line.waiting_refusal(tx, ticket)
        choice = free
    new = partial(choices.new_lease, tx, request.lease_id, request.user, choice)
    lease = take_place(tx, evaluation, choice, new)
    server = lifecycle.start(tx, lease, request.server_name, request.lease_id)
    waits = evaluation.ticket.ticket if evaluation.ticket else None
    if waits and waits.starts_server == server.name and not line.may_replace(server):
        waits.starts_server = None
    return server.lease


def take_place(tx: Tx, evaluation: Evaluation, choice: Choice, new: Callable[[], Lease]) -> Lease:
    """For a choice that need not wait: the lease that is kept for it, or else a `new` one, on a
    card. The user's tickets that this makes needless are ended."""
    lease, needless = evaluation.held_for(choice), [evaluation.kept_for_restart]
    goes_ahead, placement = False, None
    if choice.pool is not None:
        if lease is None:
            goes_ahead = evaluation.goes_ahead(choice)
            placement = evaluation.left_for(choice).take(choice.wish)
        ticket = evaluation.ticket
        needless += [*evaluation.held, ticket if ticket and line.is_for(ticket, choice) else None]
    for each in needless:
        if each is not None and each is not lease:
            lifecycle.end(tx, each, Cause.LEFT_LINE)
    lease = lease or new()
    lease.lower_price(choice.rate, choice.priority_extra)
    if placement is not None:
        lease.avoided = evaluation.avoided
        lease.set_went_ahead(goes_ahead)
        capacity.assign(tx, lease, placement)
        _displace_absent(tx, lease, evaluation.given_up)
    return lease


def _displace_absent(tx: Tx, lease: Lease, given_up: list[str]) -> None:
    """The lease's place may be one that was held for someone who has gone."""
    assert lease.pool is not None
    held = line.held_for_absent(tx, [lease.pool])
    own = set(lease.card_ids)
    held = [x for x in held if x.card_id == lease.card_id or own.intersection(x.card_ids)]
    if held:
        free = capacity.of_pools(tx, [lease.pool], lease.id, *given_up, *(x.id for x in held))
        for room in free[lease.pool].rooms_of(lease.card_ids):
            room.add(lease.shape)
        for each in held:
            line.keep_or_pass_on(tx, each, free)


def meanwhile(tx: Tx, person: Person, wanted: Choice) -> Choice | None:
    """The free profile to start on while waiting for `wanted`, if its options name one."""
    if wanted.options.meanwhile is None:
        return None
    course_id = wanted.course.id if wanted.course else None
    options = Options.model_validate({"profile": wanted.options.meanwhile, "course": course_id})
    choice = choices.resolve(tx, person, options)
    if not choice.profile.included:
        raise Refused(
            Reason.BAD_OPTION, "The profile to use meanwhile must be a free one with no slice."
        )
    return choice


def grant_of(tx: Tx, lease: Lease, keys: Keys) -> LeaseGrant | Refused:
    if lease.state == LeaseState.ENDED and lease.end_reason == EndReason.START_FAILED:
        if (place := line.ticket_of(tx, lease.user)) and place.profile == lease.profile:
            waiting = line.waiting_refusal(tx, place)
            return Refused(
                Reason.WAITING, f"{lease.end_detail or ''} {waiting.message}".strip(), 409
            )
        return Refused(Reason.START_FAILED, lifecycle.end_message(lease) or "", 409)
    course = tx.course(lease.course_id)
    paced = tx.settings.sharing.pacing and lease.pool is not None and not lease.dedicated
    return LeaseGrant(
        lease_id=lease.id,
        state=LeaseState(lease.state),
        profile=lease.profile,
        course=lease.course_id,
        vram_mib=lease.vram_mib,
        compute_bp=lease.compute_bp if paced else None,
        burst=lease.burst,
        priority=lease.priority,
        on_demand=lease.on_demand,
        parking_mib=lease.parking_mib,
        cpu_milli=lease.cpu_milli,
        ram_mib=lease.ram_mib,
        image=lease.image,
        grace_s=(lease.server or lifecycle.limits_of(tx, lease)).grace_s,
        place=_place(tx, lease, keys),
        materials=course.terms.materials if course else None,
        environment=course.terms.environment if course else {},
        datasets=course.terms.datasets if course else {},
        notebook=attendance.notebook_of(tx, lease),
    )


def _place(tx: Tx, lease: Lease, keys: Keys) -> Place | None:
    if lease.pool is None:
        return None
    pool, context_mib = tx.settings.pools.get(lease.pool), tx.settings.sharing.context_mib
    model, vendor = (pool.model, pool.vendor) if pool else (None, "nvidia")
    if lease.card_id is None:
        return Place(
            pool=lease.pool, vendor=vendor, ready=True, model=model, context_mib=context_mib
        )
    card, *others = cards = [tx.need(Card, card_id) for card_id in lease.card_ids]
    return Place(
        pool=lease.pool,
        vendor=vendor,
        card_id=card.id,
        ready=all(each.state == CardState.READY for each in cards),
        waiting_for=next((each.waiting_for for each in cards if each.waiting_for), None),
        card_uuid=card.uuid,
        model=card.model or model,
        simulated=card.simulated,
        context_mib=card.context_mib if context_mib is None else context_mib,
        agent_address=card.agent_address,
        agent_key=keys.lease(lease.id),
        details=card.details,
        compute_units=lease.compute_units,
        other_cards=[OtherCard(card_id=x.id, card_uuid=x.uuid, details=x.details) for x in others],
    )
