"""Answers an agent's report of what its card's on-demand servers hold and want.

Each report is acted on from what it says and what the database holds, so one that is lost, repeated
or late does no harm. A charge begins only in the answer that lets the processes go ahead.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import bindparam, select

from fracspawner.backends.table import backend_of
from fracspawner.keys import Keys
from fracspawner.messages.agent import AgentOrders, AgentReport, Demand, GateOrder, SliceOrder
from fracspawner.messages.common import LeaseState
from fracspawner.rules import causes, on_demand
from fracspawner.rules.causes import Cause
from fracspawner.service.admission import attaching, waiting
from fracspawner.service.cards import reports
from fracspawner.service.leases import attachments, capacity, lifecycle, line
from fracspawner.service.leases.activity import Activity, LeaseActivity
from fracspawner.service.runtime import outcomes
from fracspawner.store.tables import QUEUED, SERVING, Card, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import format_duration

_MOVED_AWAY = select(Lease).where(
    Lease.state.in_(SERVING),
    Lease.first_card_id == bindparam("card"),
    Lease.card_id != Lease.first_card_id,
)
_REPORT_EVERY_S = 2
_REPORT_WHILE_WAITED_FOR_S = 1


@dataclass
class _Resident:
    """One on-demand server of the card."""

    home: Lease
    order: SliceOrder
    recent: LeaseActivity
    demand: Demand
    attachment: Lease | None
    refusal: str | None = None
    hurried: bool = False
    """Someone waits for its place, so it parks as soon as it can."""

    def is_in(self, *states: LeaseState) -> bool:
        return self.attachment is not None and self.attachment.state in states


def answer_report(
    tx: Tx, card_id: str, report: AgentReport, activity: Activity, keys: Keys
) -> AgentOrders:
    """Act on all of an agent's report, and give its orders."""
    orders = reports.note_report(tx, card_id, report, activity, keys)
    if orders.exit:
        return orders
    card, demands = tx.need(Card, card_id), {x.lease_id: x.demand for x in report.slices}
    orders.test_parking = tx.settings.parking.enabled
    homes = {home.id: home for home in capacity.homes_on(tx, card_id)}
    attached = attachments.on_card(tx, card_id) if homes else {}
    residents = [
        _Resident(
            homes[order.lease_id],
            order,
            activity.of(order.lease_id, tx.now),
            demands.get(order.lease_id) or Demand(),
            attached.get(order.lease_id),
        )
        for order in orders.slices
        if order.lease_id in homes
    ]
    if backend_of(tx.settings).moves_servers:
        moved = [
            resident for resident in residents if resident.demand.may_move and _move(tx, resident)
        ]
        residents = [resident for resident in residents if resident not in moved]
        away = {*tx.run(_MOVED_AWAY, card=card_id), *(resident.home for resident in moved)}
        redirects = {home.id: _redirect(tx, home, keys) for home in away}
        orders.slices = [x for x in orders.slices if x.lease_id not in redirects]
        orders.slices += redirects.values()
    if not residents:
        return orders

    wanting = _count_waiting(tx, card, residents)
    for resident in residents:
        _release_if_unused(tx, resident, others_wait=wanting > 0)
        _follow_want(tx, resident)
    if _count_waiting(tx, card, residents):
        waiting.serve_pool(tx, card.pool)
    for resident in residents:
        _attach_if_held(tx, resident)

    parks, wanting = activity.parks(tx, card_id), _count_waiting(tx, card, residents)
    _hurry(residents, wanting)
    # A new agent has yet to run its self-test, and nothing that it could park is ended meanwhile.
    may_park = tx.settings.parking.enabled and report.parks is not False
    for resident in residents:
        _write_order(tx, resident, parks, may_park)
    pause_s = _REPORT_WHILE_WAITED_FOR_S if wanting else _REPORT_EVERY_S
    orders.next_report_s = min(orders.next_report_s, pause_s)
    return orders


def _count_waiting(tx: Tx, card: Card, residents: list[_Resident]) -> int:
    """How many wait for a place that this card could give."""
    own = sum(
        resident.is_in(LeaseState.WAITING)
        or (resident.demand.wants and resident.attachment is None)
        for resident in residents
    )
    return own + line.count_for_any_card(tx, card.pool)


def _release_if_unused(tx: Tx, resident: _Resident, others_wait: bool) -> None:
    """A place is free only once the agent knows that nothing of the server is on the card."""
    demand, recent, attachment = resident.demand, resident.recent, resident.attachment
    if attachment is None or attachment.state in QUEUED or demand.holds is None:
        return
    running = attachment.state == LeaseState.RUNNING
    if demand.holds or (demand.wants and running):
        recent.held_at = tx.now
        return
    last_held = recent.held_at
    if last_held is None:  # The service was restarted, and only the agent has watched.
        idle_s = recent.reading.gpu_idle_s if recent.reading else None
        last_held = 0 if idle_s is None else tx.now - round(idle_s)
    at = on_demand.release_time(last_held, tx.now, at_once=others_wait or demand.parked_mib > 0)
    if at is not None or not running:
        lifecycle.release(tx, attachment, Cause.PARKED if demand.parked_mib else Cause.UNUSED, at)
        lifecycle.end(tx, attachment, Cause.UNUSED)
        resident.attachment = None


def _follow_want(tx: Tx, resident: _Resident) -> None:
    """A server is in the line for as long as one of its processes waits."""
    home, demand = resident.home, resident.demand
    resident.recent.refusal_logged &= demand.wants
    if demand.wants and resident.attachment is None:
        if home.state == LeaseState.STOPPING:
            resident.refusal = "Your server is stopping."
        elif home.state == LeaseState.RUNNING and _may_attach(tx, resident):
            resident.attachment = attaching.join_line(tx, home)
    elif not demand.wants and demand.holds is not None and resident.is_in(*QUEUED):
        assert resident.attachment is not None
        lifecycle.end(tx, resident.attachment, Cause.STOPPED_WAITING)
        resident.attachment = None


def _may_attach(tx: Tx, resident: _Resident) -> bool:
    home, recent = resident.home, resident.recent
    refusal = attaching.refusal(tx, home)
    if refusal is not None and not recent.refusal_logged:
        about = {"user": home.user, "course": home.course_id, "profile": home.profile}
        why = {"reason": refusal.reason, "request": "attach"}
        outcomes.log_on_commit(tx, "refused", **why, **about, message=refusal.message)
    recent.attach_refused = recent.refusal_logged = refusal is not None
    resident.refusal = refusal.message if refusal else None
    return refusal is None


def _attach_if_held(tx: Tx, resident: _Resident) -> None:
    attachment = resident.attachment
    if attachment is None or attachment.state != LeaseState.HELD or not resident.demand.wants:
        return
    if attachment.created_at == tx.now or _may_attach(tx, resident):
        lifecycle.attach(tx, attachment)
        resident.recent.held_at = tx.now
    else:
        lifecycle.end(tx, attachment, Cause.STOPPED_WAITING)
        resident.attachment = None


def _hurry(residents: list[_Resident], wanting: int) -> None:
    """For each who waits, one holder is to park as soon as it can, the longest idle first. Those
    that cannot be parked get their notice from `turns.py`."""
    wanting -= sum(each.is_in(LeaseState.STOPPING) for each in residents)
    holders = [x for x in residents if x.is_in(LeaseState.RUNNING) and not x.demand.declines]
    for resident in sorted(holders, key=lambda x: -(x.demand.idle_s or 0))[: max(0, wanting)]:
        resident.hurried = True


def _write_order(tx: Tx, resident: _Resident, parks: bool, may_park: bool) -> None:
    attachment, order = resident.attachment, resident.order
    after_s = tx.settings.parking.after_s
    park_after_s = min(after_s, on_demand.HURRIED_PARK_S) if resident.hurried else after_s
    if attachment is None:
        state: Literal["refused", "waiting", "detached"] = "detached"
        if resident.demand.wants:
            state = "refused" if resident.refusal else "waiting"
        message = f"No GPU was attached. {resident.refusal}" if resident.refusal else None
        order.gate = GateOrder(state=state, message=message)
    elif attachment.state in QUEUED:
        order.gate = GateOrder(state="waiting", message=waiting_message(tx, attachment))
    elif attachment.state == LeaseState.RUNNING:
        order.gate = GateOrder(state="attached", park_after_s=park_after_s if parks else None)
    elif resident.home.state == LeaseState.STOPPING:
        # Its processes keep the slice through their grace, to write a checkpoint.
        order.gate = GateOrder(state="attached")
    else:
        within_s = on_demand.time_to_leave_s(may_park, bool(resident.demand.declines))
        order.gate = GateOrder(
            state="leaving",
            message=causes.release_message(attachment.end_reason, attachment.end_detail),
            park_after_s=0 if parks else None,
            end_in_s=max(0, (attachment.stopped_at or 0) + within_s - tx.now),
        )


def waiting_message(tx: Tx, attachment: Lease) -> str:
    if attachment.state == LeaseState.HELD:
        return "Your turn has come."
    position, estimate_s = line.standing(tx, attachment)
    guess = "" if estimate_s is None else f", and the wait is about {format_duration(estimate_s)}"
    return (
        f"Waiting for a GPU: you are number {position} in the line{guess}. Waiting is free, and "
        "an interrupt ends it."
    )


def _move(tx: Tx, resident: _Resident) -> bool:
    """If the home card has no room for the slice, make one that has the server's home. It may be
    in any of the profile's pools."""
    home, recent = resident.home, resident.recent
    settled = recent.moved_at is None or tx.now - recent.moved_at >= on_demand.MOVE_AT_MOST_EVERY_S
    if resident.attachment or not settled or home.pool not in tx.settings.pools:
        return False
    assert home.pool is not None
    free = capacity.of_pools(tx, {home.pool, *line.pools_of(tx, home)}, home.id)
    if free[home.pool].attaches_at_once(home.shape, home.card_id):
        return False
    for pool_id, shape in free.shapes_of(line.wish_of(tx, home, free)).items():
        if room := free[pool_id].better_home(shape, home.card_id):
            break
    else:
        return False
    home.pool, home.compute_bp = pool_id, shape.compute_bp
    home.first_card_id, home.card_id = home.first_card_id or home.card_id, room.card_id
    recent.moved_at = tx.now
    if home.server is not None:
        home.server.drop_deadlines(Cause.DRAIN)
    return True


def _redirect(tx: Tx, home: Lease, keys: Keys) -> SliceOrder:
    """A server's limits name the card that it began on, whose agent sends its processes on."""
    card = tx.need(Card, home.card_id)
    gate = GateOrder(state="moved", card_uuid=card.uuid, agent_address=card.agent_address)
    processes = (home.server and home.server.processes) or {}
    return SliceOrder(lease_id=home.id, key=keys.lease(home.id), vram_mib=0, gate=gate, **processes)
