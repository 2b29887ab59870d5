"""A change of slice: the server stops and starts again, and the new slice is kept meanwhile."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Person
from fracspawner.rules.causes import Cause
from fracspawner.service.admission import starting
from fracspawner.service.admission.evaluation import Decision, Evaluation, nothing_free
from fracspawner.service.labs import attendance
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases import lifecycle, line
from fracspawner.store.tables import Lease, Server
from fracspawner.store.transaction import Tx


def check(
    tx: Tx, person: Person, wanted: Mapping[str, Any], server: Server, by_guest: bool = False
) -> None:
    """Refuse now what would be refused once the server has stopped, so that it need not stop."""
    attendance.check_may_change(tx, person, server.lease)
    choice = choices.resolve(tx, person, choices.read_options(wanted))
    if by_guest and choice.rate + choice.priority_extra > _most_paid(server.lease):
        message = f"Only {server.user}, who pays for this server, can move it to a dearer slice."
        raise Refused(Reason.FORBIDDEN, message, 403)
    if by_guest and choice.rate and choice.team_id != server.lease.team_id:
        message = f"Only {server.user} can choose which allowance pays for this server."
        raise Refused(Reason.FORBIDDEN, message, 403)
    must_wait = Evaluation(tx, person.user, server.name).decide(choice) == Decision.WAIT
    if must_wait and not (choice.options.wait and starting.meanwhile(tx, person, choice)):
        raise nothing_free(tx, choice)


def _most_paid(lease: Lease) -> int:
    return lease.price + (lease.priority_extra if lease.on_demand else 0)


def keep_next_slice(tx: Tx, server: Server, groups: list[str] | None = None) -> None:
    """Call it in the write that stops the server. If the slice has gone since the change was asked
    for, the user joins the line."""
    if server.restart_by is None or (wanted := server.next_options) is None:
        return
    user, evaluation = server.user, Evaluation(tx, server.user, server.name)
    try:
        choice = choices.resolve(tx, Person(user=user, groups=groups), choices.read_options(wanted))
        decision = evaluation.decide(choice)
    except Refused as refusal:
        why = f"It was to start again on another profile. {refusal.message}"
        lifecycle.correct_cause(server, Cause.JOB_ENDED, why)
        return
    if decision == Decision.WAIT:
        line.join(tx, user, choice, server_name=server.name)
    elif choice.pool is not None:
        lease = starting.take_place(
            tx, evaluation, choice, lambda: line.join(tx, user, choice, restart_of=server.name)
        )
        assert lease.ticket is not None
        lease.ticket.for_restart_of = server.name
        lifecycle.hold(lease, server.restart_by)


def options(tx: Tx, server: Server) -> dict[str, Any]:
    """What to start it again with. While its next slice is waited for, it gets a free profile."""
    wanted, ticket = server.next_options or {}, line.ticket_of(tx, server.user)
    if ticket is None or ticket.profile != wanted.get("profile"):
        return wanted
    free = wanted.get("meanwhile") or choices.free_profile(tx.settings)
    return {**wanted, "wait": True, "meanwhile": free}
