"""A pool's demand and waits over time, and how many cards would have been enough.

Both go through every lease in Python, so the service runs them with `child_process`.
"""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from functools import cache
from math import ceil, floor
from typing import Any

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.messages.reports import (
    Planning,
    PlanningQuery,
    PlanningStep,
    ReplayQuery,
    ReplayResult,
    Trial,
    WaitsQuery,
)
from fracspawner.rules import time_steps
from fracspawner.rules.quota import day_end, day_of, day_start
from fracspawner.rules.replay import Replay, Request
from fracspawner.service.reporting import demand, usage
from fracspawner.service.reporting.demand import Demand
from fracspawner.store.tables import Course
from fracspawner.store.transaction import Tx

_HOPELESS_AFTER = 1000
"""A trial is dropped once its long waits are this many more than twice those allowed. Its line
would be slow to play, and its figures tell nothing."""


@dataclass(frozen=True)
class _Scope:
    pool: str
    first: date
    last: date
    zone: str

    @classmethod
    def of(cls, tx: Tx, query: WaitsQuery) -> _Scope:
        pool_id = query.pool or next(iter(tx.settings.pools))
        if pool_id not in tx.settings.pools:
            message = f"There is no pool {pool_id}. Choose {' or '.join(tx.settings.pools)}."
            raise Refused(Reason.NOT_FOUND, message, 404)
        zone = query.time_zone or usage.shared_zone(tx.all(Course))
        last = query.end or day_of(tx.now, zone)
        first = query.start or min(
            last, day_of(demand.first_request_at(tx, pool_id) or tx.now, zone)
        )
        return cls(pool_id, first, last, zone)

    @property
    def span(self) -> tuple[int, int]:
        return day_start(self.first, self.zone), day_end(self.last, self.zone)


def over_time(tx: Tx, query: PlanningQuery) -> Planning:
    scope = _Scope.of(tx, query)
    days = (scope.last - scope.first).days + 1
    by: time_steps.Step = query.by or ("hour" if days <= 3 else "day" if days <= 366 else "month")
    names, edges = time_steps.divide(scope.first, scope.last, by, scope.zone)
    found = demand.read(tx, scope.pool, *scope.span)
    zeros = dict.fromkeys(PlanningStep.model_fields, 0)
    held = _peaks(((*card, 1) for card in found.cards), edges)
    rows: list[dict[str, Any]] = [
        zeros | {"name": name, "demand": round(wanted, 2), "cards": round(cards)}
        for name, wanted, cards in zip(names, _cards_wanted(found, edges), held, strict=True)
    ]
    for each in _counted(found):
        row = rows[bisect_right(edges, each.asked_at, hi=len(rows)) - 1]
        row["requests"] += 1
        row["spilled"] += each.spilled
        if each.waited_s or each.lapsed or not each.served:
            row["waited"] += each.waited_s > 0 or not each.served
            row["long_waits"] += _is_long(each.waited_s, each.served, query.within)
            row["longest_wait_s"] = max(row["longest_wait_s"], each.waited_s)
            row["gave_up"] += not each.served
            row["lapsed_turns"] += each.lapsed
    return Planning(
        pool=scope.pool,
        pools=list(tx.settings.pools),
        counts_places=not found.rules.card.shared,
        start=scope.first,
        end=scope.last,
        by=by,
        steps=[PlanningStep.model_validate(row) for row in rows],
    )


def _counted(found: Demand) -> Iterator[Request]:
    return (each for each in found.requests if each.counted and each.seat_due_at is None)


def _is_long(seconds: int, served: bool, within_s: int) -> bool:
    return seconds >= within_s or not served


def _cards_wanted(found: Demand, edges: Sequence[int]) -> list[float]:
    """Each slice counts as one over how many of it fit on a card. So does each on-demand server,
    and whichever kind needs more cards decides."""
    part = cache(lambda shape: shape.cards / max(1, found.rules.card.holds(shape)))

    def peaks(of_homes: bool) -> list[float]:
        theirs = (each for each in found.requests if each.shape.on_demand == of_homes)
        return _peaks(((x.asked_at, x.ended_at, part(x.shape)) for x in theirs), edges)

    return [max(both) for both in zip(peaks(False), peaks(True), strict=True)]


def _peaks(spans: Iterable[tuple[int, int, float]], edges: Sequence[int]) -> list[float]:
    """For each step, the highest sum of the amounts of (start, end, amount), given by start."""
    peaks, ends, level = list[float](), list[tuple[int, float]](), 0.0
    step_starts = ((edge, edge, None) for edge in edges)
    for start, end, amount in heapq.merge(step_starts, spans, key=lambda span: span[0]):
        while ends and ends[0][0] <= start:
            level -= heapq.heappop(ends)[1]
        if amount is None:
            peaks.append(max(0.0, level))
        elif end > start:
            heapq.heappush(ends, (end, amount))
            level += amount
            if peaks:
                peaks[-1] = max(peaks[-1], level)
    return peaks[:-1]


def fewest_cards(tx: Tx, query: ReplayQuery) -> ReplayResult:
    """Searches by halving, for a number that is enough while one fewer is not."""
    scope = _Scope.of(tx, query)
    found = demand.read(tx, scope.pool, *scope.span)
    tx.db.rollback()  # The search may take minutes, in which SQLite could not trim its log.
    requests = sum(1 for _ in _counted(found))
    seats = sum(each.counted and each.seat_due_at is not None for each in found.requests)
    held = round(max(_peaks(((*card, 1) for card in found.cards), scope.span), default=0))
    trials: dict[int, Trial | None] = {}

    def is_enough(cards: int) -> bool:
        if cards not in trials:
            trials[cards] = _trial(found, cards, requests, query, may_drop=cards != held)
        return (trial := trials[cards]) is not None and trial.enough

    too_few, enough = 0, 0
    if requests or seats:
        enough = max(1, ceil(max(_cards_wanted(found, scope.span))))
        # With its own cards for each request, nobody waits.
        most = sum(each.shape.cards for each in found.requests)
        while not is_enough(enough) and enough < most:
            too_few, enough = enough, 2 * enough
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
        if held:
            is_enough(held)
    really_long = sum(_is_long(x.waited_s, x.served, query.within) for x in _counted(found))
    return ReplayResult(
        cards=enough,
        requests=requests,
        seats=seats,
        too_large=found.too_large,
        spilled=sum(each.counted and each.spilled for each in found.requests),
        cards_held=held,
        short_percent=_short_percent(really_long, requests),
        trials=[trial for _, trial in sorted(trials.items()) if trial is not None],
    )


def _short_percent(long_waits: int, requests: int) -> float:
    return 1000 * (requests - long_waits) // requests / 10 if requests else 100


def _trial(
    found: Demand, cards: int, requests: int, query: ReplayQuery, may_drop: bool
) -> Trial | None:
    allowed = floor(requests * (100 - Fraction(str(query.percent))) / 100)
    replay, long_waits, longest_s, seats_short = Replay(found.rules, cards), 0, 0, 0
    for wait in replay.waits(found.playable):
        request = wait.request
        if not request.counted:
            continue
        if request.seat_due_at is None:
            long_waits += _is_long(wait.seconds, wait.served, query.within)
            longest_s = max(longest_s, wait.seconds)
        else:
            early_s = max(0, request.seat_due_at - request.asked_at)
            seats_short += wait.seconds - early_s >= query.within
        if may_drop and long_waits > 2 * allowed + _HOPELESS_AFTER:
            return None
    return Trial(
        cards=cards,
        enough=long_waits <= allowed and not seats_short,
        short_percent=_short_percent(long_waits, requests),
        longest_wait_s=longest_s,
        seats_short=seats_short,
        stopped=replay.stopped,
    )
