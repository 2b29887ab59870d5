"""Acts on what a card's agent reports: errors, overruns, strangers and interference."""

from __future__ import annotations

from fracspawner.keys import Keys
from fracspawner.messages.agent import AgentOrders, AgentReport, SliceOrder
from fracspawner.messages.common import CardState, LeaseState
from fracspawner.service import alerts, cards, stock
from fracspawner.service.activity import Activity, CardPulse
from fracspawner.store.tables import SERVING, Card, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import format_duration, format_size

_QUICKEST_S = 2
_REPORTS_PER_S = 10
_OUTSIDE_STEP_MIB = 32


def hear(tx: Tx, card_id: str, report: AgentReport, activity: Activity, keys: Keys) -> AgentOrders:
    card = tx.db.get(Card, card_id)
    if card is not None and card.state != CardState.GONE:
        _update_card(tx, card, report)
    if card is None or card.state == CardState.GONE:
        activity.cards.pop(card_id, None)
        return AgentOrders(exit=True)
    watch = activity.cards.setdefault(card.id, CardPulse(report, tx.now))
    watch.report, watch.read_at = report, tx.now

    slices = [lease for lease in cards.leases_on(tx, card) if lease.state != LeaseState.HELD]
    others = []
    if not stock.is_elastic(tx):
        no_slice = Lease.pool.is_(None) & Lease.processes.is_not(None)
        others = tx.all(Lease, Lease.state.in_(SERVING), no_slice)
    readings = {reading.lease_id: reading for reading in report.slices}
    for lease in slices:
        if lease.id in readings:
            activity.read(readings[lease.id], tx.now)
        _watch_ceiling(tx, lease, activity, lease.id in readings)
    strays = [lease for lease in others if lease.id in readings and readings[lease.id].vram_mib]
    _watch_outside(tx, card, report.outside_mib, strays)
    _watch_interference(tx, card, watch, slices, activity)
    return AgentOrders(
        slices=[_order(tx, lease, activity, keys) for lease in (*slices, *others)],
        next_report_s=max(_QUICKEST_S, len(activity.cards) / _REPORTS_PER_S),
    )


def _update_card(tx: Tx, card: Card, report: AgentReport) -> None:
    if report.lost:
        cards.lose(tx, card, report.error or "Its agent can no longer find it.")
        return
    if report.card is not None:
        cards.note_reading(tx, card, report.card)
    if report.leaving and stock.is_elastic(tx):
        cards.abandon(tx, card)
    if report.context_mib is not None:
        card.context_mib = report.context_mib
    if report.error != card.error:
        card.error = report.error
        alerts.clear(tx, "card_error", card.id)
        if report.error:
            message = f"The card {card.id} is out of service: {report.error}"
            alerts.sound(tx, "card_error", card.id, message, card_id=card.id)
    usable = report.card is not None and card.agent_address and not report.error
    if card.state == CardState.REQUESTED and usable:
        card.state, card.waiting_for, card.empty_since = CardState.READY, None, None


def _order(tx: Tx, lease: Lease, activity: Activity, keys: Keys) -> SliceOrder:
    paced = tx.settings.sharing.pacing and lease.pool is not None and not lease.dedicated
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
        **(lease.processes or {}),
    )


def _watch_ceiling(tx: Tx, lease: Lease, activity: Activity, was_read: bool) -> None:
    pulse = activity.of(lease.id, tx.now)
    used_mib = pulse.reading.vram_mib if was_read and pulse.reading else None
    if used_mib is None or used_mib <= lease.vram_mib + tx.settings.sharing.overrun_margin_mib:
        if pulse.over_since is not None:
            alerts.clear(tx, "overrun", lease.id)
        pulse.over_since = None
    elif pulse.over_since is None:
        pulse.over_since = tx.now
        held, size = format_size(used_mib), format_size(lease.vram_mib)
        about = {"card_id": lease.card_id, "course_id": lease.course_id, "lease_ids": [lease.id]}
        alerts.sound(
            tx, "overrun", lease.id, f"{lease.user} holds {held} in a slice of {size}.", **about
        )


def _watch_outside(tx: Tx, card: Card, outside_mib: int | None, strays: list[Lease]) -> None:
    if outside_mib is None:
        return
    stepped_mib = -(-outside_mib // _OUTSIDE_STEP_MIB) * _OUTSIDE_STEP_MIB
    if stepped_mib == card.outside_mib:
        return
    card.outside_mib = stepped_mib
    if not stepped_mib:
        alerts.clear(tx, "outside", card.id)
        return
    who = ", ".join(f"{lease.user} (profile {lease.profile})" for lease in strays)
    message = (
        f"{format_size(outside_mib)} of the card {card.id} is held outside any slice, by "
        f"{who or 'an unknown process'}. That much less of it can be leased."
    )
    ids = [lease.id for lease in strays]
    alerts.sound(tx, "outside", card.id, message, card_id=card.id, lease_ids=ids)


def _watch_interference(
    tx: Tx, card: Card, watch: CardPulse, slices: list[Lease], activity: Activity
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
    alerts.sound(tx, "interference", card.id, message.strip(), card_id=card.id, lease_ids=ids)


def _what_began(watch: CardPulse, slices: list[Lease], activity: Activity, now: int) -> str:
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
