"""The spawner's routes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from fracspawner.errors import Refused
from fracspawner.messages.spawner import (
    LeaseGrant,
    Offer,
    Person,
    Release,
    Relocation,
    Started,
    StartRequest,
)
from fracspawner.service.admission import offer, starting, waiting
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses.permissions import Access
from fracspawner.service.leases import lifecycle, line, placing, reconcile, server_alerts
from fracspawner.service.runtime import outcomes
from fracspawner.store.tables import Lease, Server
from fracspawner.store.transaction import Tx

T = TypeVar("T")
_WAIT_FOR_CARDS_S = 8


async def _wait_for_cards(call: Call) -> None:
    """Just after the service starts, wait a little for it to find the machine's cards."""
    if not call.service.cards_found.is_set():
        await call.runner.read(lambda tx: None)
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_CARDS_S):
                await call.service.cards_found.wait()


async def _write(call: Call, request: StartRequest, work: Callable[[Tx], T]) -> T:
    """A start goes first, unless it is willing to wait: a class may join the line all at once."""
    call.service.activity.presence.note(request.user, call.service.now)
    return await (call.runner.write if request.options.get("wait") else call.runner.write_first)(
        work
    )


@contextmanager
def _logging_refusal(request: StartRequest) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        wanted = {key: request.options.get(key) for key in ("course", "profile")}
        who = {"user": request.user, "server": request.server_name}
        outcomes.log_refusal(refusal, request="start", **who, **wanted)
        raise


def _granted(answer: LeaseGrant | Refused) -> LeaseGrant:
    if isinstance(answer, Refused):
        raise answer
    return answer


@route("POST", "spawner/offer", Access.SPAWNER)
async def make_offer(call: Call, body: Person) -> Offer:
    """What the spawn page shows."""

    def work(tx: Tx) -> Offer:
        made = offer.offer_for(tx, body)
        made.hub_problem = server_alerts.hub_problem(tx)
        return made

    call.service.activity.presence.note(body.user, call.service.now)
    await _wait_for_cards(call)
    await call.service.follower.arrive(body.user, body.account, body.groups)
    return await call.runner.read(work)


class _WouldStart(Exception):
    """Rolls back a trial admission that succeeded."""


@route("POST", "spawner/try", Access.SPAWNER)
async def try_out(call: Call, body: StartRequest) -> None:
    """Check a start without making it. With `wait`, a refusal still takes a place in the line."""

    def work(tx: Tx) -> Refused:
        if isinstance(answer := starting.admit(tx, body), Refused):
            return answer
        raise _WouldStart

    await _wait_for_cards(call)
    await call.service.follower.arrive(body.user, body.account, body.groups)
    with suppress(_WouldStart), _logging_refusal(body):
        raise await _write(call, body, work)


@route("POST", "spawner/admit", Access.SPAWNER)
async def admit(call: Call, body: StartRequest) -> LeaseGrant:
    """Ask for a lease."""

    def work(tx: Tx) -> LeaseGrant | Refused:
        lease = starting.admit(tx, body)
        if isinstance(lease, Refused):
            return lease
        if body.token_digest:
            call.service.activity.servers[lease.id] = (body.token_digest, lease.user)
        return starting.grant_of(tx, lease, call.service.keys)

    await _wait_for_cards(call)
    await call.service.follower.arrive(body.user, body.account, body.groups)
    with _logging_refusal(body):
        return _granted(await _write(call, body, work))


@route("GET", "spawner/leases/{lease_id}", Access.SPAWNER)
async def read_grant(call: Call, lease_id: str) -> LeaseGrant:
    """A lease. The spawner polls it until its place is ready."""
    keys = call.service.keys
    return _granted(
        await call.runner.read(lambda tx: starting.grant_of(tx, tx.need(Lease, lease_id), keys))
    )


@route("POST", "spawner/leases/{lease_id}/relocate", Access.SPAWNER)
async def relocate(call: Call, lease_id: str, body: Relocation) -> LeaseGrant:
    """Ask for another place, since the server cannot run beside its card."""

    def work(tx: Tx) -> LeaseGrant | Refused:
        lease = tx.need(Lease, lease_id)
        placing.relocate(tx, lease, body.why)
        return starting.grant_of(tx, lease, call.service.keys)

    return _granted(await call.runner.write_first(work))


@route("POST", "spawner/leases/{lease_id}/ready", Access.SPAWNER)
async def ready(call: Call, lease_id: str, body: Started) -> None:
    """The hub calls the server ready, and the charge begins."""

    def work(tx: Tx) -> None:
        server = tx.need(Lease, lease_id).server
        if server is not None:
            server.processes = body.model_dump(exclude_none=True)
            lifecycle.mark_ready(tx, server)

    await call.runner.write_unsynced(work)


@route("POST", "spawner/leases/{lease_id}/stopping", Access.SPAWNER)
async def stopping(call: Call, lease_id: str) -> None:
    """The stop was asked for, and the charge ends."""

    def work(tx: Tx) -> None:
        if server := tx.db.get(Server, lease_id):
            reconcile.spawner_stopping(tx, server, call.service.watching_since)

    await call.runner.write_first(work)


@route("POST", "spawner/leases/{lease_id}/release", Access.SPAWNER)
async def release(call: Call, lease_id: str, body: Release) -> None:
    """The lease's processes are gone, and its place is free. Or the spawn page leaves the line."""

    def work(tx: Tx) -> bool:
        """Whether its server is to start again."""
        if server := tx.db.get(Server, lease_id):
            reconcile.spawner_released(tx, server, body.failure, call.service.watching_since)
            call.service.activity.roll_up(server.lease)
            waiting.serve(tx)
        elif ticket := tx.first(Lease, Lease.id == lease_id, line.IN_LINE):
            waiting.leave(tx, ticket)
        return server is not None and server.restart_by is not None

    if await call.runner.write_first(work):
        call.service.wake.set()
