"""Problems that staff should know of. An alert is *standing* from when it is raised until
cleared."""

from __future__ import annotations

import logging
from typing import Any

from fracspawner.store.tables import Alert
from fracspawner.store.transaction import Tx

log = logging.getLogger(__name__)
STANDING = Alert.cleared_at.is_(None)


def raise_alert(tx: Tx, kind: str, subject: str, message: str, **about: Any) -> None:
    """Raise an alert, unless the same one stands."""
    if tx.first(Alert, STANDING, Alert.kind == kind, Alert.subject == subject) is None:
        log.warning("%s", message)
        tx.add(Alert(kind=kind, subject=subject, message=message, raised_at=tx.now, **about))


def clear(tx: Tx, kind: str, subject: str) -> None:
    for alert in tx.all(Alert, STANDING, Alert.kind == kind, Alert.subject == subject):
        alert.cleared_at = tx.now
