"""What an on-demand server is told about its slice."""

from __future__ import annotations

from typing import Literal

from fracspawner.messages.common import EndReason, LeaseState, moment
from fracspawner.messages.server import ComingRelease, OnDemand
from fracspawner.rules import causes
from fracspawner.service.admission import attaching, gates
from fracspawner.service.leases import attachments, deadlines, line
from fracspawner.service.leases.activity import Activity
from fracspawner.store.tables import QUEUED, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

State = Literal["detached", "waiting", "attached", "leaving", "parked"]
_STATES: dict[str, State] = {
    LeaseState.WAITING: "waiting",
    LeaseState.HELD: "waiting",
    LeaseState.RUNNING: "attached",
    LeaseState.STOPPING: "leaving",
}


def view(
    tx: Tx, home: Lease, latest: Lease | None, attached_s: int, activity: Activity
) -> OnDemand:
    """`latest` is its newest attachment, which may have ended."""
    recent = activity.of(home.id, tx.now)
    demand = recent.demand(tx.now)
    parks = activity.parks(tx, home.card_id)
    without_slice: State = "parked" if demand.parked_mib else "detached"
    attached = latest is not None and latest.state == LeaseState.RUNNING
    # Credits may have come since it was refused.
    refusal = attaching.refusal(tx, home) if recent.attach_refused else None
    found = OnDemand(
        state=_STATES.get(latest.state, without_slice) if latest else without_slice,
        message=refusal.message if refusal else None,
        price=(latest.rate if latest and attached else home.attach_rate) / MICRO,
        pool=home.pool or "",
        options=home.options,
        attached_s=attached_s,
        saved=attachments.saved(tx, home, attached_s) / MICRO,
        parks_after_s=tx.settings.parking.after_s if parks else None,
        parked_mib=demand.parked_mib,
        declines=demand.declines if parks else None,
    )
    if latest is None:
        return found
    if latest.state in QUEUED:
        found.message = gates.waiting_message(tx, latest)
        if latest.state == LeaseState.WAITING:
            found.position, found.estimate_s = line.standing(tx, latest)
    elif latest.state == LeaseState.RUNNING:
        found.release = _coming_release(tx, home, latest, parks and not demand.declines)
    elif found.message is None and latest.end_reason != EndReason.USER:
        found.message = causes.release_message(latest.end_reason, latest.end_detail)
    return found


def _coming_release(tx: Tx, home: Lease, attachment: Lease, parks: bool) -> ComingRelease | None:
    assert home.server is not None
    first = min(deadlines.of_lease(tx, attachment), key=lambda stop: stop.at, default=None)
    if first is None:
        return None
    return ComingRelease(
        at=moment(first.at),
        reason=first.cause.reason,
        message=first.warning,
        warn=first.at - tx.now <= home.server.notice_s,
        parks=parks,
    )
