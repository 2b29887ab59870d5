"""Counts every request for a slice by how long it waited, for Prometheus.

The counts come from the database, so they do not fall at a restart. Leases up to the oldest that
still waits are counted once, and each later scrape reads only those after it.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily
from sqlalchemy import ColumnElement, case, func, literal_column, select

from fracspawner.messages.common import LeaseState
from fracspawner.store.tables import QUEUED, Card, Lease, Ticket
from fracspawner.store.transaction import Tx

BOUNDS_S = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200)
_UNDECIDED = Lease.state.in_((*QUEUED, LeaseState.STARTING))
_STARTED = Lease.ready_at.is_not(None)
_IN_LINE = Ticket.lease_id.is_not(None)
# Seats are booked ahead, a home holds no slice, and a change of slice takes over its own place.
_IS_REQUEST = (
    Lease.pool.is_not(None) & Lease.seat_id.is_(None) & ~Lease.on_demand,
    Ticket.for_restart_of.is_(None) & Lease.turn_began_at.is_(None),
)
_OVER_AT = func.coalesce(Lease.ready_at, Lease.stopped_at, Lease.created_at)
_PLACED_AT = func.coalesce(Lease.placed_at, case((_IN_LINE, _OVER_AT), else_=Lease.created_at))
# A place on a card that is still on its way is waited for too.
_WAITED_UNTIL = case((Card.came_at.between(_PLACED_AT, _OVER_AT), Card.came_at), else_=_PLACED_AT)
_WAITS = (
    select(Lease.pool, _STARTED.label("started"))
    .add_columns((_WAITED_UNTIL - Lease.created_at).label("wait_s"), func.count())
    .outerjoin(Ticket, Ticket.lease_id == Lease.id)
    .outerjoin(Card, Card.id == Lease.card_id)
    .where(*_IS_REQUEST, _STARTED | (_IN_LINE & Lease.stopped_at.is_not(None)))
    .group_by(Lease.pool, literal_column("started"), literal_column("wait_s"))
)
_COUNTED_FOR_GOOD = select(
    func.coalesce(
        # With `+ 0`, SQLite goes by the index of states, and does not walk all the numbers.
        select(func.min(Lease.number + 0) - 1).where(_UNDECIDED).scalar_subquery(),
        select(func.max(Lease.number)).scalar_subquery(),
        0,
    )
)


@dataclass(frozen=True)
class _Tally:
    """Of the leases up to a number. Keys begin with the pool and the outcome."""

    through: int = 0
    counts: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    """By the index of the bucket."""
    seconds: Counter[tuple[str, str]] = field(default_factory=Counter)

    def plus(self, tx: Tx, through: int, which: ColumnElement[bool]) -> _Tally:
        counts, seconds = self.counts.copy(), self.seconds.copy()
        rows = _WAITS.where(Lease.number > self.through, which)
        for pool, started, wait_s, leases in tx.db.execute(rows):
            key = (pool or "", "started" if started else "left")
            counts[*key, sum(wait_s > bound for bound in BOUNDS_S)] += leases
            seconds[key] += max(0, wait_s) * leases
        return _Tally(through, counts, seconds)


class WaitHistogram:
    def __init__(self) -> None:
        self._kept: _Tally | None = None

    @property
    def is_quick(self) -> bool:
        """False until it has once gone through every lease."""
        return self._kept is not None

    def read(self, tx: Tx) -> HistogramMetricFamily:
        through, kept = tx.run_first(_COUNTED_FOR_GOOD) or 0, self._kept or _Tally()
        if through > kept.through:
            kept = kept.plus(tx, through, Lease.number <= through)
        self._kept = kept
        now = kept.plus(tx, kept.through, ~_UNDECIDED)
        family = HistogramMetricFamily(
            "fracspawner_wait_seconds",
            "Waits for a slice, by whether the slice was then used or its user left the line.",
            labels=["pool", "outcome"],
        )
        names = [*(str(float(bound)) for bound in BOUNDS_S), "+Inf"]
        for key in ((pool, end) for pool in tx.settings.pools for end in ("started", "left")):
            totals = accumulate(now.counts[*key, index] for index in range(len(names)))
            family.add_metric(key, list(zip(names, totals, strict=True)), now.seconds[key])
        return family
