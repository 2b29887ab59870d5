"""Acts on what a card's agent reports: errors, overruns, strangers and interference."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import contains_eager

from fracspawner.backends.table import backend_of
from fracspawner.keys import Keys
from fracspawner.messages.agent import AgentOrders, AgentReport, SliceOrder, SliceReading
from fracspawner.messages.common import CardState, LeaseState
from fracspawner.rules import overrun
from fracspawner.rules.on_demand import MUST_HAVE_LEFT_S
from fracspawner.rules.overrun import SliceUse
from fracspawner.service.cards import inventory
from fracspawner.service.leases import attachments, capacity
from fracspawner.service.leases.activity import FRESH_S, Activity, CardActivity, LeaseActivity
from fracspawner.service.runtime import alerts
from fracspawner.settings.hub import DRIVER_MIB
from fracspawner.store.tables import SERVING, Alert, Card, Lease, Server
from fracspawner.store.transaction import Tx
from fracspawner.units import format_duration, format_size

_QUICKEST_S = 2
_REPORTS_PER_S = 10
_OUTSIDE_STEP_MIB = 32
_SAME_GPU = (
    "it is the same GPU as the card {}. Turn off the device plugin's time-slicing on the pool's "
    "nodes, or give the pool `places`."
)
_SERVING = (
    select(Lease)
    .join(Lease.server)
    .options(contains_eager(Lease.server))
    .where(Lease.state.in_(SERVING))
)
_ON_CARD = _SERVING.where(Lease.card_id == bindparam("card")).order_by(Lease.number)
_ELSEWHERE = _SERVING.where(
    Lease.card_id.is_distinct_from(bindparam("card")), Server.processes.is_not(None)
)
_WITH_NO_SLICE = _ELSEWHERE.where(Lease.card_id.is_(None))


def note_report(
    tx: Tx, card_id: str, report: AgentReport, activity: Activity, keys: Keys
) -> AgentOrders:
    card = tx.db.get(Card, card_id)
    if card is not None and card.state != CardState.GONE:
        _update_card(tx, card, report)
    if card is None or card.state == CardState.GONE:
        activity.cards.pop(card_id, None)
        return AgentOrders(exit=True)
    watch = activity.cards.setdefault(card.id, CardActivity(report, tx.now))
    watch.report, watch.read_at = report, tx.now

    slices = tx.run(_ON_CARD, card=card.id)
    if not slices:
        several = capacity.with_several_cards(tx)
        slices = [x for x in several if x.state in SERVING and card.id in x.other_card_ids]
    others = []
    if backend_of(tx.settings).one_machine:
        # Any server's process can find its way to this card. Other cards' slices are many, and
        # seldom do, so the agent is told of them only when it has seen a stranger.
        others = tx.run(_ELSEWHERE if report.outside_mib else _WITH_NO_SLICE, card=card.id)
        others = [lease for lease in others if card.id not in lease.other_card_ids]
    readings = {reading.lease_id: reading for reading in report.slices}
    for lease in slices:
        if lease.id in readings:
            activity.read(readings[lease.id], tx.now)
    uses = {
        lease.id: _use(lease, readings.get(lease.id), activity.of(lease.id, tx.now), tx.now)
        for lease in slices
        if lease.cards == 1  # With several it has no library, and no ceiling but the cards' own.
    }
    if homes := [lease for lease in slices if lease.on_demand]:
        attached = attachments.on_card(tx, card.id)
        uses |= {x.id: _as_attached(tx, x, attached.get(x.id), uses[x.id]) for x in homes}
    _watch_parking(tx, card, report)
    _watch_ceilings(tx, card, report.used_mib, slices, uses, activity)
    _withhold(tx, card, report.outside_mib, uses)
    strays = [lease for lease in others if lease.id in readings and readings[lease.id].vram_mib]
    _watch_outside(tx, card, report.outside_mib, strays)
    _watch_interference(tx, card, watch, slices, activity)
    return AgentOrders(
        slices=[
            *(_order(tx, lease, activity, keys) for lease in slices),
            *map(_order_to_name, others),
        ],
        next_report_s=max(_QUICKEST_S, len(activity.cards) / _REPORTS_PER_S),
    )


def _update_card(tx: Tx, card: Card, report: AgentReport) -> None:
    if report.lost:
        inventory.lose(tx, card, report.error or "Its agent can no longer find it.")
        return
    if report.card is not None:
        inventory.note_reading(tx, card, report.card)
    if report.leaving and capacity.is_elastic(tx):
        inventory.abandon(tx, card)
    if report.context_mib is not None:
        inventory.note_context(tx, card, report.context_mib)
    twin = inventory.earlier_hold(tx, card)
    error = _SAME_GPU.format(twin.id) if twin else report.error
    if error != card.error:
        card.error = error
        alerts.clear(tx, "card_error", card.id)
        if error:
            message = f"The card {card.id} is out of service: {error}"
            alerts.raise_alert(tx, "card_error", card.id, message, card_id=card.id)
    if twin:
        inventory.move_unlaunched(tx, card, "Its card was already held.")
    if report.card is not None and card.agent_address and not error:
        inventory.mark_ready(card)


def _order(tx: Tx, lease: Lease, activity: Activity, keys: Keys) -> SliceOrder:
    paced = tx.settings.sharing.pacing and not lease.dedicated
    over_since = activity.of(lease.id, tx.now).over_since
    grace_s = tx.settings.sharing.overrun_grace_s
    return SliceOrder(
        lease_id=lease.id,
        key=keys.lease(lease.id),
        vram_mib=lease.vram_mib,
        compute_bp=lease.compute_bp if paced else None,
        burst=lease.burst,
        priority=lease.priority,
        stop_in_s=None if over_since is None else max(0, over_since + grace_s - tx.now),
        card_uuids=_uuids(tx, lease) if lease.cards > 1 else [],
        **_processes(lease),
    )


def _uuids(tx: Tx, lease: Lease) -> list[str]:
    return [uuid for card_id in lease.card_ids if (uuid := tx.need(Card, card_id).uuid)]


def _order_to_name(lease: Lease) -> SliceOrder:
    """For a lease with no place on the card: only what the agent needs to know its processes."""
    return SliceOrder(lease_id=lease.id, key="", vram_mib=0, **_processes(lease))


def _processes(lease: Lease) -> dict[str, Any]:
    return (lease.server and lease.server.processes) or {}


def _use(lease: Lease, reading: SliceReading | None, recent: LeaseActivity, now: int) -> SliceUse:
    use = SliceUse.of(lease.vram_mib, reading, warned=recent.over_since is not None)
    if use.counted_mib == 0 and recent.vram_used_mib and now - (recent.heartbeat_at or 0) < FRESH_S:
        # Its server sees the library at work, and the agent hears nothing: a firewall is between
        # them, say. So a process with no connection may well have the library.
        return replace(
            use, without_library=tuple(p for p in use.without_library if p.on_other_card)
        )
    return use


def _as_attached(tx: Tx, home: Lease, attachment: Lease | None, use: SliceUse) -> SliceUse:
    """An on-demand server may have of the card only what its attachment gives it."""
    if attachment is None or attachment.state not in SERVING:
        return replace(use, ceiling_mib=0, leased=False)
    overdue = tx.now - (attachment.stopped_at or tx.now) >= MUST_HAVE_LEFT_S
    leased = not overdue or home.state == LeaseState.STOPPING
    return replace(use, ceiling_mib=attachment.vram_mib, leased=leased)


def _watch_parking(tx: Tx, card: Card, report: AgentReport) -> None:
    if tx.settings.parking.enabled and report.parks is False:
        why = report.parking_problem or "Its self-test failed."
        message = f"Nothing is parked on the card {card.id}. {why}"
        alerts.raise_alert(tx, "no_parking", card.id, message, card_id=card.id)
    elif report.parks or not tx.settings.parking.enabled:
        alerts.clear(tx, "no_parking", card.id)


def _watch_ceilings(
    tx: Tx,
    card: Card,
    used_mib: int | None,
    slices: list[Lease],
    uses: dict[str, SliceUse],
    activity: Activity,
) -> None:
    free_mib = None if used_mib is None or card.vram_mib is None else card.vram_mib - used_mib
    found = overrun.find(uses, free_mib, tx.settings.sharing.overrun_margin_mib)
    for alert in tx.all(Alert, alerts.STANDING, Alert.kind == "overrun", Alert.card_id == card.id):
        if alert.subject not in found:
            alert.cleared_at = tx.now
    for lease in slices:
        recent, new = activity.of(lease.id, tx.now), found.get(lease.id)
        old, recent.overrun = recent.overrun, new
        if new is None:
            recent.over_since = None
        elif recent.over_since is None or old is None or old.cause != new.cause:
            recent.over_since = recent.over_since or tx.now
            message = f"{lease.user} uses the GPU beyond their slice. {new.explanation}"
            about = {"card_id": card.id, "course_id": lease.course_id, "lease_ids": [lease.id]}
            alerts.clear(tx, "overrun", lease.id)
            alerts.raise_alert(tx, "overrun", lease.id, message, **about)


def _withhold(tx: Tx, card: Card, outside_mib: int | None, uses: dict[str, SliceUse]) -> None:
    """Keeps what strangers hold, and what slices hold beyond their ceilings, from being leased."""
    spare_mib = tx.settings.reserve_mib(card.context_mib) - (card.context_mib or 0) - DRIVER_MIB
    excess_mib = overrun.withheld_mib(uses, tx.settings.sharing.overrun_margin_mib, spare_mib)
    stepped_mib = -(-((outside_mib or 0) + excess_mib) // _OUTSIDE_STEP_MIB) * _OUTSIDE_STEP_MIB
    # An agent that has just started does not know yet, and nothing is given back until it does.
    card.outside_mib = max(card.outside_mib, stepped_mib) if outside_mib is None else stepped_mib


def _watch_outside(tx: Tx, card: Card, outside_mib: int | None, strays: list[Lease]) -> None:
    if outside_mib is None:
        return
    if not outside_mib:
        alerts.clear(tx, "outside", card.id)
        return
    who = ", ".join(
        f"{lease.user} ({'whose slice is elsewhere' if lease.pool else f'profile {lease.profile}'})"
        for lease in strays
    )
    message = (
        f"{format_size(outside_mib)} of the card {card.id} is held outside any slice, by "
        f"{who or 'an unknown process'}. That much less of it can be leased."
    )
    ids = [lease.id for lease in strays]
    alerts.raise_alert(tx, "outside", card.id, message, card_id=card.id, lease_ids=ids)


def _watch_interference(
    tx: Tx, card: Card, watch: CardActivity, slices: list[Lease], activity: Activity
) -> None:
    sharing, percent = tx.settings.sharing, watch.report.interference_percent
    if percent is None or percent <= sharing.alert_slowdown:
        watch.noisy_since, watch.quiet_since = None, watch.quiet_since or tx.now
        if card.noisy and tx.now - watch.quiet_since >= sharing.alert_after_s:
            card.noisy = False
            alerts.clear(tx, "interference", card.id)
        return
    watch.noisy_since, watch.quiet_since = watch.noisy_since or tx.now, None
    if card.noisy or tx.now - watch.noisy_since < sharing.alert_after_s:
        return
    card.noisy = True
    together = ", ".join(f"{lease.user} ({lease.profile})" for lease in slices) or "none"
    message = (
        f"Work on the card {card.id} is slowed by about {percent:.0f}%, so nothing new is placed "
        f"there. Running together: {together}. {_what_began(watch, slices, activity, tx.now)}"
    )
    ids = [lease.id for lease in slices]
    alerts.raise_alert(tx, "interference", card.id, message.strip(), card_id=card.id, lease_ids=ids)


def _what_began(watch: CardActivity, slices: list[Lease], activity: Activity, now: int) -> str:
    onset, found = watch.noisy_since or now, []
    began = [(activity.of(lease.id, now).gpu_began, lease.user) for lease in slices]
    if before := [(at, user) for at, user in began if at is not None and at <= onset]:
        at, user = max(before)
        found.append(
            f"The last to begin GPU work was {user}, {format_duration(onset - at)} before."
        )
    if watch.report.outside_mib:
        found.append("A process outside any slice is on the card.")
    if watch.report.throttled:
        found.append("The card is throttled.")
    return " ".join(found)
