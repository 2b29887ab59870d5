"""Logs each stop and each refusal as one line."""

from __future__ import annotations

import logging

from sqlalchemy import event
from sqlalchemy.orm import Session

from fracspawner.errors import Refused
from fracspawner.rules.log_lines import log_line
from fracspawner.store.transaction import Tx

log = logging.getLogger(__name__)
_PENDING = "lines_to_log"


def log_refusal(refusal: Refused, **about: object) -> None:
    log.info("%s", log_line("refused", reason=refusal.reason, **about, message=refusal.message))


def log_on_commit(tx: Tx, what: str, **fields: object) -> None:
    """A write that is rolled back logs nothing, so a stop that it made is logged once: by the
    later write that makes it again."""
    if _PENDING not in tx.db.info:
        tx.db.info[_PENDING] = []
        event.listen(tx.db, "after_commit", _log_pending)
    tx.db.info[_PENDING].append(log_line(what, **fields))


def _log_pending(session: Session) -> None:
    for line in session.info.pop(_PENDING, ()):
        log.info("%s", line)
