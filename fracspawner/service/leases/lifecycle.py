"""The only module that changes the state of a server or of a lease.

Each step is safe to repeat, and does nothing to a server or lease that is past it.
"""

from __future__ import annotations

from sqlalchemy import bindparam, select

from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.rules import causes
from fracspawner.rules.causes import ON_REQUEST, TICKET_CAUSES, Cause
from fracspawner.service.billing import grants, ledger
from fracspawner.service.leases import attachments, compute_units, seating
from fracspawner.service.runtime import outcomes
from fracspawner.settings import Autostop
from fracspawner.store.tables import QUEUED, SERVING, Entry, EntryKind, Lease, Server, ServerState
from fracspawner.store.transaction import Tx

RESTART_WITHIN_S = 600
_SERVING = select(Lease).where(Lease.user == bindparam("user"), Lease.state.in_(SERVING))


def serving(tx: Tx, user: str) -> list[Lease]:
    """The user's leases that have a server, and those that are attached to one."""
    return tx.run(_SERVING, user=user)


def server_named(tx: Tx, user: str, name: str) -> Server | None:
    servers = (lease.server for lease in serving(tx, user))
    return next((server for server in servers if server and server.name == name), None)


def limits_of(tx: Tx, lease: Lease) -> Autostop:
    """What a server that started now under this lease would be given. A seat's never idles out,
    and a device that is not measured is never taken for unused."""
    course, profile = tx.course(lease.course_id), tx.settings.profiles.get(lease.profile)
    limits = tx.settings.autostop.overridden_by(
        course.terms.autostop if course else None, profile.autostop if profile else None
    )
    never = ("idle_s", "max_runtime_s", "gpu_idle_s") if lease.seat_id else ()
    unseen = ("gpu_idle_s",) if lease.pool and not lease.vram_mib else ()
    return limits.model_copy(update=dict.fromkeys((*never, *unseen)))


def hold(lease: Lease, until: int | None = None) -> None:
    """Keep a lease's place for it until then or, for a seat, while the seat is open."""
    if lease.state in QUEUED:
        lease.state = LeaseState.HELD
        if until is not None:
            lease.set_deadline(until, Cause.TURN_LAPSED, replacing=TICKET_CAUSES)


def return_to_line(tx: Tx, lease: Lease) -> None:
    """Take back a place that was held for a user's ticket. They keep their order."""
    if lease.state == LeaseState.HELD:
        lease.state, lease.card_id, lease.placed_at = LeaseState.WAITING, None, None
        lease.other_card_ids = []
        lease.set_went_ahead(False)
        until = max(tx.now + 1, lease.created_at + tx.settings.admission.max_wait_s)
        lease.set_deadline(until, Cause.WAIT_LAPSED, replacing=TICKET_CAUSES)


def start(tx: Tx, lease: Lease, server_name: str, start_id: str) -> Server:
    """Give a server to a lease that has its place. A retry finds it again by `start_id`."""
    if lease.server is None:
        lease.drop_deadlines(*TICKET_CAUSES)
        lease.server = Server(
            id=lease.id,
            person_id=lease.person_id,
            name=server_name,
            state=ServerState.STARTING,
            claimed_by=None if start_id == lease.id else start_id,
            deadlines=[],
            **dict(limits_of(tx, lease)),
        )
        lease.state = LeaseState.STARTING
        compute_units.give(tx, lease)
    return lease.server


def mark_ready(tx: Tx, server: Server) -> None:
    """The hub has called the server ready, and the charge begins."""
    if server.state != ServerState.STARTING:
        return
    lease = server.lease
    server.state, lease.state = ServerState.RUNNING, LeaseState.RUNNING
    server.ready_at = server.seen_at = lease.ready_at = lease.billed_until = tx.now
    if lease.seat_id is not None:
        seating.note_ready(tx, lease)
    if lease.rate and (course := tx.course(lease.course_id)):
        ledger.forecast(tx, course, [lease.user])


def attach(tx: Tx, lease: Lease) -> None:
    """An attachment has its place, and the charge begins."""
    if lease.state in QUEUED:
        lease.state, lease.deadlines = LeaseState.RUNNING, []
        lease.ready_at = lease.billed_until = tx.now
        if lease.rate and (course := tx.course(lease.course_id)):
            ledger.forecast(tx, course, [lease.user])


def release(
    tx: Tx, lease: Lease, cause: Cause, at: int | None = None, detail: str | None = None
) -> None:
    """End an attachment's charge: now, or `at` an earlier time that is not billed yet. It keeps
    its place until its processes have left the card."""
    if lease.state in QUEUED:
        end(tx, lease, cause, detail)
    elif lease.state == LeaseState.RUNNING:
        _close(tx, lease, cause, detail, max(lease.billed_until or 0, tx.now if at is None else at))


def stop(tx: Tx, lease: Lease, cause: Cause, detail: str | None = None) -> None:
    """Decide that a lease is over. If it has a server, the hub will be asked to stop that. An
    attachment's server stays."""
    if lease.home_id is not None:
        release(tx, lease, cause, detail=detail)
    elif (server := lease.server) is None:
        end(tx, lease, cause, detail)
    elif server.end_cause is None:
        mark_stopping(tx, server, cause, detail)
        server.hub_must_stop = True
        if cause in ON_REQUEST and server.next_options is not None:
            server.restart_by = tx.now + server.grace_s + RESTART_WITHIN_S


def mark_stopping(
    tx: Tx, server: Server, cause: Cause, detail: str | None = None, at: int | None = None
) -> None:
    """End the charge: now, or `at` the earlier time when the server was last seen."""
    if server.end_cause is None:
        server.state, server.end_cause, server.deadlines = ServerState.STOPPING, cause, []
        at = tx.now if at is None else min(at, tx.now)
        _close(tx, server.lease, cause, detail, at)
        if attachment := attachments.of(tx, server.lease):
            release(tx, attachment, Cause.SERVER_STOPPED, at)


def _close(tx: Tx, lease: Lease, cause: Cause, detail: str | None, at: int) -> None:
    course, at = tx.course(lease.course_id), max(at, lease.ready_at or 0)
    was_paying = lease.state == LeaseState.RUNNING and lease.rate > 0
    ledger.bill(tx, course, [lease], at)
    lease.state, lease.stopped_at, lease.deadlines = LeaseState.STOPPING, at, []
    lease.end_reason, lease.end_detail = cause.reason, detail or cause.detail
    if was_paying and course:
        ledger.forecast(tx, course, [lease.user])


def correct_cause(server: Server, cause: Cause, detail: str | None) -> None:
    """Say why a server stopped, when that is learnt after the stop."""
    server.end_cause, server.lease.end_reason, server.lease.end_detail = cause, cause.reason, detail


def end(tx: Tx, lease: Lease, cause: Cause, detail: str | None = None) -> None:
    """Free a lease's place. If it has a server, that server's processes must be gone."""
    if lease.state == LeaseState.ENDED:
        return
    if (server := lease.server) is not None:
        mark_stopping(tx, server, cause, detail)
        server.state, server.hub_must_stop = ServerState.ENDED, False
        if attachment := attachments.of(tx, lease):
            end(tx, attachment, Cause.SERVER_STOPPED)
    elif lease.state != LeaseState.STOPPING:
        _close(tx, lease, cause, detail, tx.now)
    lease.state, lease.ended_at = LeaseState.ENDED, tx.now
    _log_end(tx, lease)
    successor = seating.note_end(tx, server) if server and lease.seat_id is not None else None
    if successor is not None and successor.pool is None:
        hold(successor)


def _log_end(tx: Tx, lease: Lease) -> None:
    """Only at the end, since the cause of a stop may be corrected until its processes are gone."""
    if lease.server is not None:
        what = "stopped"
    elif lease.ready_at is not None:
        what = "released"
    elif lease.seat_id is None and lease.end_reason != EndReason.USER:
        what = "wait_ended"
    else:
        return
    outcomes.log_on_commit(
        tx,
        what,
        reason=lease.end_reason,
        cause=lease.server and lease.server.end_cause,
        user=lease.user,
        server=lease.server and lease.server.name,
        course=lease.course_id,
        profile=lease.profile,
        lease=lease.id,
        message=end_message(lease),
    )


def charge_until_seen(tx: Tx, server: Server) -> None:
    """For a server that vanished at an unknown time: charge it only until it was last seen."""
    unwitnessed = server.state == ServerState.RUNNING or server.hub_must_stop
    if server.ready_at is None or not unwitnessed:
        return
    lease, seen_at = server.lease, server.seen_at or server.ready_at
    mark_stopping(tx, server, Cause.VANISHED, at=seen_at)
    billed_until, course = lease.billed_until or 0, tx.course(lease.course_id)
    if course and billed_until > seen_at:
        which, why = Entry.lease_id == lease.id, "The server was last seen before this."
        grants.give_back(
            tx, course, which, (seen_at, billed_until), None, why, EntryKind.CORRECTION
        )
        lease.stopped_at = seen_at


def end_unseen(tx: Tx, server: Server) -> None:
    charge_until_seen(tx, server)
    end(tx, server.lease, Cause.START_FAILED if server.ready_at is None else Cause.VANISHED)


def end_message(lease: Lease) -> str | None:
    if lease.end_reason is None:
        return None
    reason, detail = EndReason(lease.end_reason), lease.end_detail
    if lease.home_id is not None:
        return causes.release_message(reason, detail)
    if lease.server_id is None and lease.server is None:
        return causes.wait_end_message(reason, detail)
    return causes.end_message(reason, detail)
