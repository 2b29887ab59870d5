"""The card time that each lease saved by sharing. Once a lease is over, it is kept in its row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, func, select, update

from fracspawner.rules.usage import time_saved
from fracspawner.store.tables import Lease
from fracspawner.store.transaction import Tx

_MOST_AT_ONCE = 20_000


def unrecorded(tx: Tx, *where: ColumnElement[bool], limit: int | None = None) -> Sequence[Any]:
    columns = (Lease.id, Lease.user, Lease.course_id, Lease.card_id, Lease.ready_at)
    end = func.coalesce(Lease.stopped_at, tx.now).label("end")
    rows = select(*columns, Lease.pool, Lease.profile, end)
    return tx.db.execute(rows.where(Lease.saved_ms.is_(None), *where).limit(limit)).all()


def work_out(tx: Tx, leases: Sequence[Any]) -> dict[str, float]:
    """Seconds by lease id, for rows from `unrecorded`."""
    ran = [lease for lease in leases if lease.card_id and lease.ready_at is not None]
    if not ran:
        return {}
    first, last = min(lease.ready_at for lease in ran), max(lease.end for lease in ran)
    beside = Lease.card_id.in_({lease.card_id for lease in ran}) & (Lease.ready_at < last)
    by_card: dict[str | None, dict[str, Any]] = defaultdict(dict)
    rows = select(Lease.id, Lease.card_id, Lease.ready_at, func.coalesce(Lease.stopped_at, tx.now))
    # Two queries, so that each is a range of one index.
    for overlaps in (Lease.stopped_at.is_(None), Lease.stopped_at > first):
        for key, card, start, end in tx.db.execute(rows.where(overlaps, beside, ~Lease.on_demand)):
            by_card[card][key] = (start, end)
    saved: dict[str, float] = {}
    for spans in by_card.values():
        saved.update(zip(spans, time_saved(list(spans.values())), strict=True))
    return saved


def of_ended(tx: Tx) -> list[dict[str, Any]]:
    """Rows for `record`, for leases that have ended since it was last called."""
    leases = unrecorded(tx, Lease.ended_at.is_not(None), limit=_MOST_AT_ONCE)
    saved = work_out(tx, leases)
    return [{"id": x.id, "saved_ms": round(1000 * saved.get(x.id, 0))} for x in leases]


def record(tx: Tx, rows: list[dict[str, Any]]) -> None:
    tx.db.execute(update(Lease), rows)
