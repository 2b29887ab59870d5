"""Turns alerts into deliveries, and says which are due.

A delivery stays in the database until it is sent or given up, so a restart loses none. One that was
being sent just then is sent again. All that waits for a receiver goes in one message.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial

from sqlalchemy import ColumnElement, delete, func, insert, select
from sqlalchemy.orm import joinedload

from fracspawner.messages.alerts import AlertMessage, AlertNews
from fracspawner.messages.common import moment
from fracspawner.service.notifications import receivers
from fracspawner.service.notifications.receivers import Receiver
from fracspawner.store.tables import Alert
from fracspawner.store.tables.cards import Announcement
from fracspawner.store.tables.deliveries import AlertEvent, Delivery
from fracspawner.store.transaction import Tx
from fracspawner.units import DAY_S

WAITING = Delivery.due_at.is_not(None)
CLEAR_FOR_S = 600
"""An alert that comes back within this time is not news, so its clearing is told only after it."""
_MOST_MESSAGES, _IN_S = 3, 180
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 10, 900
_GIVE_UP_AFTER_S = DAY_S
_KEPT_S = 30 * DAY_S
_ALERTS_A_WRITE = 50
_MOST_IN_A_MESSAGE = 500


@dataclass(frozen=True)
class Batch:
    """One message, and the deliveries that it carries out."""

    receiver: Receiver
    message: AlertMessage
    delivery_ids: list[int]


def _news(tx: Tx) -> list[Alert]:
    """Raisings come first, since one can make a clearing untrue."""
    raised = select(Alert).where(Alert.to_announce == Announcement.RAISING)
    cleared = select(Alert).where(
        Alert.to_announce == Announcement.CLEARING, Alert.cleared_at <= tx.now - CLEAR_FOR_S
    )
    first, second = (rows.order_by(Alert.id).limit(_ALERTS_A_WRITE) for rows in (raised, cleared))
    return tx.run(first) or tx.run(second)


def has_news(tx: Tx) -> bool:
    return bool(_news(tx))


def queue_news(tx: Tx) -> None:
    """Queue some of what is to be announced. Call it until `has_news` is false."""
    receivers_for = cache(partial(receivers.of_alert, tx))
    for alert in _news(tx):
        found = receivers_for(alert.course_id)
        if alert.to_announce == Announcement.CLEARING:
            alert.to_announce = None
            _queue(tx, found, AlertEvent.CLEARED, alert.id)
            continue
        same = (Alert.kind == alert.kind) & (Alert.subject == alert.subject)
        if earlier := tx.first(Alert, same, Alert.to_announce == Announcement.CLEARING):
            earlier.to_announce = None
        else:
            _queue(tx, found, AlertEvent.RAISED, alert.id)
        alert.to_announce = Announcement.CLEARING if found else None


def queue_test(tx: Tx, found: Iterable[Receiver]) -> None:
    """A test goes at once, and takes along what was waiting for a retry."""
    _queue(tx, found, AlertEvent.TEST, None)


def _queue(tx: Tx, found: Iterable[Receiver], event: AlertEvent, alert_id: int | None) -> None:
    shared = {"event": event, "alert_id": alert_id, "queued_at": tx.now, "due_at": tx.now}
    if rows := [{"receiver": each.id, **shared} for each in found]:
        tx.db.execute(insert(Delivery), rows)


def due_receivers(tx: Tx) -> list[str]:
    # No pause is longer than the longest, unless the clock has been set back since it began.
    due = WAITING & ((Delivery.due_at <= tx.now) | (Delivery.due_at > tx.now + _LONGEST_PAUSE_S))
    events = tx.db.execute(select(Delivery.receiver, Delivery.event).where(due).distinct()).all()
    tested = {receiver for receiver, event in events if event == AlertEvent.TEST}
    others = {receiver for receiver, _ in events} - tested
    return sorted(tested | {each for each in others if not _has_had_enough(tx, each)})


def _has_had_enough(tx: Tx, receiver_id: str) -> bool:
    lately = Delivery.tried_at.between(tx.now - _IN_S + 1, tx.now)
    sent = (Delivery.receiver == receiver_id) & lately & Delivery.problem.is_(None)
    messages = select(func.count(Delivery.tried_at.distinct())).where(sent)
    return (tx.run_first(messages.where(Delivery.event != AlertEvent.TEST)) or 0) >= _MOST_MESSAGES


def next_batch(tx: Tx, receiver_id: str) -> Batch | None:
    """A write, since it drops what the receiver is no longer entitled to."""
    receiver, kept = receivers.find(tx, receiver_id), []
    rows = select(Delivery).where(WAITING, Delivery.receiver == receiver_id)
    rows = rows.order_by(Delivery.event != AlertEvent.TEST, Delivery.id).limit(_MOST_IN_A_MESSAGE)
    for each in tx.run(rows.options(joinedload(Delivery.alert))):
        if receiver and (
            each.event == AlertEvent.TEST or (each.alert and receiver.may_see(each.alert.course_id))
        ):
            kept.append(each)
        else:
            tx.db.delete(each)
    if receiver is None or not kept:
        return None
    message = AlertMessage(
        test=any(each.event == AlertEvent.TEST for each in kept),
        alerts=[_news_of(each.event, each.alert) for each in kept if each.alert],
    )
    return Batch(receiver, message, [each.id for each in kept])


def _news_of(event: str, alert: Alert) -> AlertNews:
    return AlertNews(
        id=alert.id,
        event="raised" if event == AlertEvent.RAISED else "cleared",
        kind=alert.kind,
        message=alert.message,
        course=alert.course_id,
        card=alert.card_id,
        raised=moment(alert.raised_at),
        cleared=moment(alert.cleared_at),
    )


def note_try(tx: Tx, batch: Batch, problem: str | None, retry: bool = True) -> None:
    """With no `problem`, it was sent."""
    for each in tx.all(Delivery, Delivery.id.in_(batch.delivery_ids)):
        each.tries, each.tried_at, each.problem, each.due_at = each.tries + 1, tx.now, problem, None
        is_stale = each.event == AlertEvent.TEST or tx.now >= each.queued_at + _GIVE_UP_AFTER_S
        if problem and retry and not is_stale:
            each.due_at = tx.now + min(_FIRST_PAUSE_S * 2 ** (each.tries - 1), _LONGEST_PAUSE_S)
    old: ColumnElement[bool] = ~WAITING & (Delivery.tried_at < tx.now - _KEPT_S)
    tx.db.execute(delete(Delivery).where(Delivery.receiver == batch.receiver.id, old))
