"""What a user's server, or the user, does with a lease of their own."""

from __future__ import annotations

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.server import GiveBack, Heartbeat, Status, StopRequest
from fracspawner.messages.spawner import Options
from fracspawner.rules.causes import Cause
from fracspawner.service.admission import attaching, changing, status, waiting
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import permissions
from fracspawner.service.courses.permissions import Access, Caller
from fracspawner.service.leases import lifecycle
from fracspawner.store.tables import QUEUED
from fracspawner.store.transaction import Tx


def _status(tx: Tx, call: Call, lease_id: str, beat: Heartbeat | None) -> Status:
    tx.run(status.WITH_DEADLINES, id=lease_id)
    lease, service = permissions.own_lease(tx, call.caller, lease_id), call.service
    if beat is not None and lease.state != LeaseState.ENDED:
        service.activity.note_heartbeat(lease.id, beat, service.now)
        service.activity.note_tab(lease.user, beat, service.now)
    return status.status_of(tx, lease, service.activity, service.page_url)


@route("GET", "leases/{lease_id}", Access.USER)
async def read_status(call: Call, lease_id: str) -> Status:
    """A lease's credits, card, meter and next stop. Asking is not activity."""
    call.note_presence()
    return await call.runner.read(_status, call, lease_id, None)


@route("POST", "leases/{lease_id}/heartbeat", Access.SERVER)
async def heartbeat(call: Call, lease_id: str, body: Heartbeat) -> Status:
    """Report a server's activity, and get its status."""
    return await call.runner.read(_status, call, lease_id, body)


def stop_server(tx: Tx, caller: Caller, lease_id: str, body: StopRequest) -> None:
    lease = permissions.own_lease(tx, caller, lease_id)
    if (server := lease.server) is None or lease.state != LeaseState.RUNNING:
        raise Refused(Reason.NOT_RUNNING, f"This lease is {lease.state}, not running.", 409)
    person = permissions.as_person(caller, lease.user, server.name)
    if body.then is not None:
        changing.check(tx, person, body.then, server, body.by_guest)
    # An empty body would make the hub reuse the last options.
    server.next_options = None if body.then is None else {"priority": False, **body.then}
    if body.when == "job_ends":
        server.job_end_asked_at = tx.now
    else:
        lifecycle.stop(tx, lease, Cause.ASKED, _who_asked(caller, lease.user, body))
        changing.keep_next_slice(tx, server, person.groups)


def _who_asked(caller: Caller, owner: str, body: StopRequest) -> str | None:
    """None if the server's own user did."""
    if caller.name != owner:
        return "An admin asked for that."
    return "Someone else who has access to it asked for that." if body.by_guest else None


@route("POST", "leases/{lease_id}/stop", Access.USER)
async def stop(call: Call, lease_id: str, body: StopRequest) -> None:
    """Stop a server, now or when its job ends, and perhaps start it again on another profile."""
    await call.runner.write(stop_server, call.caller, lease_id, body)
    call.service.wake.set()


@route("DELETE", "leases/{lease_id}/stop", Access.USER)
async def keep_running(call: Call, lease_id: str) -> None:
    """Withdraw the request to stop when the job ends."""

    def work(tx: Tx) -> None:
        lease = permissions.own_lease(tx, call.caller, lease_id)
        if lease.server and lease.state == LeaseState.RUNNING:
            lease.server.job_end_asked_at = lease.server.next_options = None

    await call.runner.write(work)


@route("POST", "leases/{lease_id}/release", Access.USER)
async def give_back(call: Call, lease_id: str, body: GiveBack) -> None:
    """End an on-demand server's charge. Its GPU processes are parked or, with `may_end`, ended."""

    def work(tx: Tx) -> None:
        home = permissions.own_lease(tx, call.caller, lease_id)
        attaching.give_back(tx, home, call.service.activity, body.may_end)

    await call.runner.write(work)


@route("PUT", "leases/{lease_id}/slice", Access.USER)
async def resize(call: Call, lease_id: str, body: Options) -> None:
    """Give an on-demand server another slice in the same pool, with no restart."""

    def work(tx: Tx) -> None:
        home = permissions.own_lease(tx, call.caller, lease_id)
        person = permissions.as_person(call.caller, home.user)
        attaching.resize(tx, person, home, body, call.service.activity.of(home.id, tx.now))

    await call.runner.write(work)


@route("DELETE", "leases/{lease_id}", Access.USER)
async def leave_line(call: Call, lease_id: str) -> None:
    """Give up a place in the line, or a slice that is being held."""

    def work(tx: Tx) -> None:
        lease = permissions.own_lease(tx, call.caller, lease_id)
        if lease.state in QUEUED and lease.seat_id is None and lease.home_id is None:
            waiting.leave(tx, lease)
        elif lease.state != LeaseState.ENDED:
            raise Refused(
                Reason.NOT_IN_LINE, "This lease is not in the line. Stop its server.", 409
            )

    await call.runner.write(work)
