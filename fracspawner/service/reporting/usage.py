"""Usage over any dates.

Each lease and each entry is spread evenly over its own time, so reports on adjoining dates add up,
and a past day stays as it was when a server that ran through it stops. The database does the sums.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import gcd
from typing import Any

from sqlalchemy import Float, case, cast, func, select

from fracspawner.messages.console import Usage, UsageQuery
from fracspawner.rules import time_steps
from fracspawner.rules.quota import day_end, day_of, day_start
from fracspawner.rules.time_steps import Step, Steps
from fracspawner.service.billing import balances
from fracspawner.service.courses import departments
from fracspawner.service.reporting import savings
from fracspawner.store.tables import Course, Entry, EntryKind, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import DAY_S, HOUR_S, MICRO

Sums = defaultdict[str, defaultdict[str, float]]
"""By name, and then by measure."""


@dataclass(frozen=True)
class _Source:
    """Rows that each last from `start` to `end`, and how much of each measure they use a second."""

    table: type[Lease] | type[Entry]
    start: Any
    end: Any
    rates: dict[str, Any]
    where: list[Any]

    def only(self, *where: Any) -> _Source:
        return replace(self, where=[*self.where, *where])

    def name(self, key: str) -> Any:
        """An entry has the pool and the profile of its lease, or of its seat's first lease."""
        if self.table is Lease or key not in ("pool", "profile"):
            return getattr(self.table, key)
        column = select(getattr(Lease, key))
        of_seat = column.where(Lease.seat_id == Entry.seat_id).order_by(Lease.number).limit(1)
        of_lease = column.where(Lease.id == Entry.lease_id)
        return func.coalesce(of_lease.scalar_subquery(), of_seat.scalar_subquery())


@dataclass(frozen=True)
class _Unrecorded:
    """Credits or card time that are not written to the database yet, as of a running lease."""

    lease: Any
    """It has `user`, `course_id`, `pool` and `profile`."""
    start: int
    end: int
    measure: str
    amount: float

    def within(self, start: int, end: int) -> float:
        overlap = min(end, self.end) - max(start, self.start)
        return self.amount * overlap / (self.end - self.start) if overlap > 0 else 0


def report(tx: Tx, query: UsageQuery, course_ids: list[str] | None) -> list[Usage]:
    """Of these courses, or with None of all. In the order of time, or else of names."""
    courses = tx.all(Course, *([] if course_ids is None else [Course.id.in_(course_ids)]))
    zone = query.time_zone or shared_zone(courses)
    sources = _sources(tx, course_ids)
    unrecorded = list(_unrecorded(tx, {course.id: course for course in courses}))
    if query.by == "hour" or query.by == "day" or query.by == "month":
        steps = _steps(tx, sources, query, query.by, zone)
        sums = _by_time(tx, sources, unrecorded, steps)
        return [_view(name, sums[name]) for name in steps.names]
    # A seat may be charged ahead of its time, which "by default, today" must not cut off.
    start = day_start(query.start, zone) if query.start else 0
    end = day_end(query.end, zone) if query.end else tx.now + 2 * DAY_S
    if query.by == "department":
        sums = _by_department(tx, sources, unrecorded, courses, start, end)
    else:
        key = "course_id" if query.by == "course" else query.by
        sums = _by_name(tx, sources, unrecorded, key, start, end)
    return [_view(name, sums[name]) for name in sorted(sums)]


def occupied_s_by_pool(tx: Tx, courses: list[Course], start: int, end: int) -> dict[str, float]:
    """The seconds in which cards had slices on them."""
    leases = [source for source in _sources(tx, None) if source.table is Lease]
    unrecorded = list(_unrecorded(tx, {course.id: course for course in courses}))
    sums = _by_name(tx, leases, unrecorded, "pool", start, end)
    return {pool_id: each["slice_s"] - each["saved_s"] for pool_id, each in sums.items()}


def shared_zone(courses: list[Course]) -> str:
    """That of the courses if they share one, and otherwise UTC."""
    zones = {course.terms.time_zone for course in courses}
    return zones.pop() if len(zones) == 1 else "UTC"


def _no_sums() -> Sums:
    return defaultdict(lambda: defaultdict(float))


def _sources(tx: Tx, course_ids: list[str] | None) -> list[_Source]:
    stopped = func.coalesce(Lease.stopped_at, tx.now)
    lasted = cast(stopped - Lease.ready_at, Float)
    rates = {
        "slice_s": cast(Lease.cards, Float),
        "leased_mib_s": cast(Lease.vram_mib * Lease.cards, Float),
        "used_mib_s": Lease.vram_used_mib_s / lasted,
        "sampled_mib_s": Lease.vram_mib * Lease.sampled_s / lasted,
        "saved_s": Lease.saved_ms / lasted / 1000.0,
    }
    ran = [Lease.pool.is_not(None), ~Lease.on_demand, stopped > Lease.ready_at]
    spans = Entry.end_at > Entry.start_at
    start = case((spans, Entry.start_at), else_=Entry.counts_at)
    end = case((spans, Entry.end_at), else_=Entry.counts_at + 1)
    cost = {"micro": Entry.amount / cast(end - start, Float)}
    sources = [
        _Source(Lease, Lease.ready_at, stopped, rates, ran),
        _Source(Entry, start, end, cost, [Entry.kind != EntryKind.GRANT]),
    ]
    if course_ids is not None:
        for source in sources:
            source.where.append(source.table.course_id.in_(course_ids))
    return sources


def _unrecorded(tx: Tx, courses: dict[str, Course]) -> Iterator[_Unrecorded]:
    for lease in tx.run(balances.ALL_PAYING):
        if course := courses.get(lease.course_id or ""):
            owed = balances.unbilled(lease, course, tx.now)
            yield _Unrecorded(lease, lease.billed_until or 0, tx.now, "micro", owed)
    rows = [row for row in savings.unrecorded(tx) if row.course_id in courses]
    saved = savings.work_out(tx, rows)
    for row in rows:
        if seconds := saved.get(row.id):
            yield _Unrecorded(row, row.ready_at, row.end, "saved_s", seconds)


def _clipped(source: _Source, start: int, end: int) -> tuple[Any, Any, list[Any]]:
    return (
        case((source.start < start, start), else_=source.start),
        case((source.end > end, end), else_=source.end),
        [*source.where, source.start < end, source.end > start],
    )


def _by_name(
    tx: Tx, sources: list[_Source], unrecorded: list[_Unrecorded], key: str, start: int, end: int
) -> Sums:
    sums = _no_sums()
    for source in sources:
        first, last, where = _clipped(source, start, end)
        # As an expression, or SQLite would visit the rows in an index's order, which is slower.
        name = func.coalesce(source.name(key), "").label("name")
        totals = (func.sum(rate * (last - first)) for rate in source.rates.values())
        for found, *amounts in tx.db.execute(select(name, *totals).where(*where).group_by("name")):
            sums[found].update(zip(source.rates, (x or 0 for x in amounts), strict=True))
    for each in unrecorded:
        if amount := each.within(start, end):
            sums[getattr(each.lease, key) or ""][each.measure] += amount
    return sums


def _by_department(
    tx: Tx,
    sources: list[_Source],
    unrecorded: list[_Unrecorded],
    courses: list[Course],
    start: int,
    end: int,
) -> Sums:
    """Each second counts toward the department that its course was in then."""
    sums, moved = _no_sums(), departments.of_moved(tx, courses, start, end)

    def add(department: str, measures: dict[str, float]) -> None:
        for measure, amount in measures.items():
            sums[department][measure] += amount

    present = {course.id: course.terms.department for course in courses}
    for course_id, measures in _by_name(tx, sources, unrecorded, "course_id", start, end).items():
        if course_id not in moved:
            add(present.get(course_id, ""), measures)
    for course_id, stretches in moved.items():
        own = [source.only(source.table.course_id == course_id) for source in sources]
        for each in stretches:
            found = _by_name(tx, own, unrecorded, "course_id", each.start, each.end)
            add(each.department, found.get(course_id, {}))
    return sums


def _steps(tx: Tx, sources: list[_Source], query: UsageQuery, step: Step, zone: str) -> Steps:
    last, first = query.end or day_of(tx.now, zone), query.start
    if first is None:
        starts = (tx.db.scalar(select(func.min(each.start)).where(*each.where)) for each in sources)
        first = min([last, *(day_of(at, zone) for at in starts if at is not None)])
    return time_steps.divide(first, last, step, zone)


def _by_time(tx: Tx, sources: list[_Source], unrecorded: list[_Unrecorded], steps: Steps) -> Sums:
    """Steps differ in length, so the database sums by slots: the longest that fit every step."""
    sums, (names, edges) = _no_sums(), steps
    if not names:
        return sums
    slot_s = gcd(*(later - earlier for earlier, later in pairwise(edges)))
    for source in sources:
        first, last, where = _clipped(source, edges[0], edges[-1])
        # Each row switches its rate on at one time and off at another.
        changes: list[list[float]] = [[0] * len(source.rates) for _ in edges]
        for at, sign in ((first, 1), (last, -1)):
            slot, into = ((at - edges[0]) // slot_s).label("slot"), (at - edges[0]) % slot_s
            totals = [func.sum(x) for rate in source.rates.values() for x in (rate, rate * into)]
            for number, *found in tx.db.execute(
                select(slot, *totals).where(*where).group_by("slot")
            ):
                begins = edges[0] + int(number) * slot_s
                if (step := bisect_right(edges, begins) - 1) == len(names):
                    continue
                for index, measure in enumerate(source.rates):
                    rate, missed = found[2 * index] or 0, found[2 * index + 1] or 0
                    sums[names[step]][measure] += sign * (
                        rate * (edges[step + 1] - begins) - missed
                    )
                    changes[step + 1][index] += sign * rate
        for index, measure in enumerate(source.rates):
            rate = 0.0
            for step, name in enumerate(names):
                rate += changes[step][index]
                sums[name][measure] += rate * (edges[step + 1] - edges[step])
    for each in unrecorded:
        step = max(0, bisect_right(edges, each.start) - 1)
        while step < len(names) and edges[step] < each.end:
            sums[names[step]][each.measure] += each.within(edges[step], edges[step + 1])
            step += 1
    return sums


def _view(name: str, sums: dict[str, float]) -> Usage:
    def hours(seconds: float) -> float:
        return round(seconds / HOUR_S, 6) or 0.0

    measured = sums["sampled_mib_s"] >= 1
    return Usage(
        name=name,
        credits=round(sums["micro"]) / MICRO,
        slice_hours=hours(sums["slice_s"]),
        vram_leased_gib_hours=hours(sums["leased_mib_s"] / 1024),
        vram_used_gib_hours=hours(sums["used_mib_s"] / 1024),
        vram_used_percent=(
            abs(round(100 * sums["used_mib_s"] / sums["sampled_mib_s"], 1)) if measured else None
        ),
        card_hours=hours(sums["slice_s"] - sums["saved_s"]),
        card_hours_saved=hours(sums["saved_s"]),
    )
