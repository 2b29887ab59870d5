"""Problems that staff should know of. An alert is *standing* from when it is raised until
cleared."""

from __future__ import annotations

import logging
from typing import Any

from fracspawner.store.tables import Alert
from fracspawner.store.tables.cards import Announcement
from fracspawner.store.transaction import Tx

log = logging.getLogger(__name__)
STANDING = Alert.cleared_at.is_(None)


def raise_alert(tx: Tx, kind: str, subject: str, message: str, **about: Any) -> None:
    """Raise an alert or, if the same one stands, bring it up to date."""
    alert = tx.first(Alert, STANDING, Alert.kind == kind, Alert.subject == subject)
    if alert is None:
        log.warning("%s", message)
        alert = Alert(kind=kind, subject=subject, message=message, raised_at=tx.now)
        alert.to_announce = Announcement.RAISING
        tx.add(alert)
    for name, value in {"message": message, **about}.items():
        setattr(alert, name, value)


def clear(tx: Tx, kind: str, subject: str) -> None:
    for alert in tx.all(Alert, STANDING, Alert.kind == kind, Alert.subject == subject):
        alert.cleared_at = tx.now
