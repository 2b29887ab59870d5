"""How sending to each receiver is going, and the alert about those that fail."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import case, func, select

from fracspawner.messages.alerts import ReceiverView
from fracspawner.messages.common import moment
from fracspawner.service.notifications import receivers
from fracspawner.service.notifications.outbox import WAITING
from fracspawner.service.notifications.receivers import Receiver
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert
from fracspawner.store.tables.deliveries import AlertEvent, Delivery
from fracspawner.store.transaction import Tx

RECEIVER_FAILING = "receiver_failing"
_FAILING_AFTER_TRIES = 3
_FAILED = Delivery.problem.is_not(None)
_LAST_SENT = func.max(case((~_FAILED, Delivery.tried_at)))


def in_use(tx: Tx) -> list[Receiver]:
    """Those in the settings, and the staff who have been sent something."""
    staff = select(Delivery.receiver).where(Delivery.receiver.startswith("staff:")).distinct()
    found = filter(None, (receivers.find(tx, each) for each in tx.run(staff)))
    return [*receivers.in_settings(tx.settings), *sorted(found, key=lambda each: each.name)]


def views_of(tx: Tx, found: Sequence[Receiver]) -> list[ReceiverView]:
    return [_view(tx, each) for each in found]


def _view(tx: Tx, receiver: Receiver) -> ReceiverView:
    theirs = Delivery.receiver == receiver.id
    totals = select(
        _LAST_SENT,
        func.min(Delivery.due_at),
        func.count(Delivery.due_at),
        func.count(case((~WAITING & _FAILED & (Delivery.event != AlertEvent.TEST), 1))),
        func.count(case((WAITING & (Delivery.event == AlertEvent.TEST), 1))),
    )
    sent_at, due_at, waiting, given_up, tests = tx.db.execute(totals.where(theirs)).one()
    tried = select(Delivery).where(theirs, Delivery.tried_at.is_not(None))
    last = tx.run_first(tried.order_by(Delivery.tried_at.desc(), Delivery.id.desc()).limit(1))
    hook = receiver.webhook
    return ReceiverView(
        id=receiver.id,
        name=receiver.name,
        kind="mail" if hook is None else "slack" if hook.is_slack else "json",
        address=receiver.address,
        courses=None if receiver.courses is None else sorted(receiver.courses),
        last_sent=moment(sent_at),
        last_tried=moment(last.tried_at) if last else None,
        problem=last.problem if last else None,
        testing=tests > 0,
        waiting=waiting - tests,
        next_try=moment(due_at),
        given_up=given_up,
    )


def _failure_message(tx: Tx) -> str | None:
    """It names no receiver, since it is itself sent out."""
    hopeless = _FAILED & (Delivery.tries >= _FAILING_AFTER_TRIES)
    last_failed = func.max(case((hopeless, Delivery.tried_at)))
    failing = select(Delivery.receiver).group_by(Delivery.receiver)
    failing = failing.having(last_failed > func.coalesce(_LAST_SENT, 0))
    count = sum(receivers.find(tx, each) is not None for each in tx.run(failing))
    whom = "a receiver" if count == 1 else f"{count} receivers"
    return f"Alerts are not reaching {whom}. The Alerts page says why." if count else None


def alert_is_stale(tx: Tx) -> bool:
    standing = tx.first(Alert, alerts.STANDING, Alert.kind == RECEIVER_FAILING)
    return _failure_message(tx) != (standing.message if standing else None)


def update_alert(tx: Tx) -> None:
    if message := _failure_message(tx):
        alerts.raise_alert(tx, RECEIVER_FAILING, "", message)
    else:
        alerts.clear(tx, RECEIVER_FAILING, "")
