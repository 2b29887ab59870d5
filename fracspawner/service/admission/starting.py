"""Lets a server start: entitlement, credits and a place on a card, in one transaction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, select

from fracspawner.errors import Refused
from fracspawner.keys import Keys
from fracspawner.messages.common import CardState, EndReason, LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import LeaseGrant, Options, Person, Place, StartRequest
from fracspawner.rules.placement import CardCapacity
from fracspawner.service.admission.evaluation import Decision, Evaluation, nothing_free
from fracspawner.service.labs import attendance
from fracspawner.service.leases import capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases.choice import Choice
from fracspawner.store.tables import Card, Lease
from fracspawner.store.transaction import Tx

_CLAIMED = select(Lease).where(Lease.user == bindparam("user"), Lease.claimed_by == bindparam("by"))


def admit(tx: Tx, request: StartRequest) -> Lease | Refused:
    """The lease to start under. A refusal that is returned, not raised, keeps a place in line."""
    lease = tx.db.get(Lease, request.lease_id)
    if lease := lease or tx.run_first(_CLAIMED, user=request.user, by=request.lease_id):
        return lease
    # The hub runs one server under a name at a time, so any earlier one is gone.
    for earlier in lifecycle.serving(tx, request.user, request.server_name):
        lifecycle.end_unseen(tx, earlier)
    if seat := attendance.take_seat(tx, request):
        return seat

    choice = choices.resolve(tx, request, choices.read_options(request.options))
    evaluation = Evaluation(tx, request.user)
    decision = evaluation.decide(choice)
    if decision == Decision.WAIT:
        return _wait(tx, request, choice)
    if choice.pool is None:
        return _start(tx, request, choice)
    ticket = evaluation.ticket
    if ticket and decision == Decision.TAKE_HELD:
        lifecycle.claim(ticket, request)
        ticket.rate = min(ticket.rate, choice.rate)
        return ticket
    if ticket and (ticket.state == LeaseState.HELD or line.is_for(ticket, choice)):
        lifecycle.end(tx, ticket, EndReason.USER)
    return _start(tx, request, choice, evaluation.left_for(choice).take(choice.shape))


def _start(
    tx: Tx, request: StartRequest, choice: Choice, room: CardCapacity | None = None
) -> Lease:
    lease = choices.new_lease(tx, request.lease_id, request.user, choice, LeaseState.STARTING)
    lease.server_name = request.server_name
    if room is not None:
        capacity.assign(tx, lease, room)
    return lease


def _wait(tx: Tx, request: StartRequest, choice: Choice) -> Lease | Refused:
    if not choice.options.wait:
        raise nothing_free()
    meanwhile = _meanwhile(tx, request, choice)
    ticket = line.join(tx, request.user, choice)
    return _start(tx, request, meanwhile) if meanwhile else line.waiting_refusal(tx, ticket)


def _meanwhile(tx: Tx, person: Person, wanted: Choice) -> Choice | None:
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


def check_restart(tx: Tx, person: Person, options: Mapping[str, Any], current: Lease) -> None:
    """Refuse now what would be refused once `current` has stopped, so that it need not stop."""
    attendance.check_may_change(tx, person, current)
    choice = choices.resolve(tx, person, choices.read_options(options))
    must_wait = Evaluation(tx, person.user, current).decide(choice) == Decision.WAIT
    if must_wait and not (choice.options.wait and _meanwhile(tx, person, choice)):
        raise nothing_free()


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
        cpu_milli=lease.cpu_milli,
        ram_mib=lease.ram_mib,
        image=lease.image,
        grace_s=lease.grace_s,
        place=_place(tx, lease, keys),
        materials=course.terms.materials if course else None,
        notebook=attendance.notebook_of(tx, lease),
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
