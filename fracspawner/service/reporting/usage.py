"""Usage over any dates.

Each lease and each entry is spread evenly over its own time, so reports on adjoining dates add up,
and a past day stays as it was when a server that ran through it stops. The database does the sums.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from math import gcd
from typing import Any

from sqlalchemy import Float, case, cast, func, literal, select

from fracspawner.errors import Refused
from fracspawner.messages.console import MAX_DAYS, Usage, UsageQuery
from fracspawner.messages.reasons import Reason
from fracspawner.rules.quota import day_end, day_of, day_start
from fracspawner.service.billing import balances
from fracspawner.service.reporting import savings
from fracspawner.store.tables import Course, Entry, EntryKind, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S, MICRO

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


@dataclass(frozen=True)
class _Unrecorded:
    """Credits or card time that are not written to the database yet, as of a running lease."""

    user: str
    course_id: str
    start: int
    end: int
    measure: str
    amount: float

    def within(self, start: int, end: int) -> float:
        overlap = min(end, self.end) - max(start, self.start)
        return self.amount * overlap / (self.end - self.start) if overlap > 0 else 0


def report(tx: Tx, query: UsageQuery, course_ids: list[str] | None) -> list[Usage]:
    """Of these courses, or with None of all. By day in order, and otherwise by name."""
    courses = tx.all(Course, *([] if course_ids is None else [Course.id.in_(course_ids)]))
    zones = {course.terms.time_zone for course in courses}
    zone = query.time_zone or (zones.pop() if len(zones) == 1 else "UTC")
    # A seat may be charged ahead of its time, which "by default, today" must not cut off.
    start = day_start(query.start, zone) if query.start else 0
    end = day_end(query.end, zone) if query.end else tx.now + 2 * 86400
    sources = _sources(tx, course_ids)
    unrecorded = list(_unrecorded(tx, {course.id: course for course in courses}))
    if query.by == "day":
        sums = _by_day(tx, sources, unrecorded, _days(tx, sources, query, zone), zone)
    else:
        sums = _by_name(
            tx, sources, unrecorded, "user" if query.by == "user" else "course_id", start, end
        )
    if query.by == "department":
        departments = {course.id: course.terms.department for course in courses}
        by_course, sums = sums, _no_sums()
        for course_id, measures in by_course.items():
            for measure, amount in measures.items():
                sums[departments.get(course_id, "")][measure] += amount
    return [_view(name, sums[name]) for name in sorted(sums)]


def _no_sums() -> Sums:
    return defaultdict(lambda: defaultdict(float))


def _sources(tx: Tx, course_ids: list[str] | None) -> list[_Source]:
    stopped = func.coalesce(Lease.stopped_at, tx.now)
    lasted = cast(stopped - Lease.ready_at, Float)
    rates = {
        "slice_s": literal(1.0, Float),
        "leased_mib_s": cast(Lease.vram_mib, Float),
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
            yield _Unrecorded(lease.user, course.id, lease.billed_until or 0, tx.now, "micro", owed)
    rows = [row for row in savings.unrecorded(tx) if row.course_id in courses]
    saved = savings.work_out(tx, rows)
    for row in rows:
        if seconds := saved.get(row.id):
            yield _Unrecorded(row.user, row.course_id, row.ready_at, row.end, "saved_s", seconds)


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
        name = func.coalesce(getattr(source.table, key), "").label("name")
        totals = (func.sum(rate * (last - first)) for rate in source.rates.values())
        for found, *amounts in tx.db.execute(select(name, *totals).where(*where).group_by("name")):
            sums[found].update(zip(source.rates, (x or 0 for x in amounts), strict=True))
    for each in unrecorded:
        if amount := each.within(start, end):
            sums[getattr(each, key)][each.measure] += amount
    return sums


def _days(tx: Tx, sources: list[_Source], query: UsageQuery, zone: str) -> list[date]:
    last, first = query.end or day_of(tx.now, zone), query.start
    if first is None:
        starts = (tx.db.scalar(select(func.min(each.start)).where(*each.where)) for each in sources)
        first = min([last, *(day_of(at, zone) for at in starts if at is not None)])
    if (last - first).days >= MAX_DAYS:
        raise Refused(Reason.BAD_REQUEST, f"A report by day covers at most {MAX_DAYS:,} days.")
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def _by_day(
    tx: Tx, sources: list[_Source], unrecorded: list[_Unrecorded], days: list[date], zone: str
) -> Sums:
    """Days differ in length, so the database sums by slots: the longest that fit every day."""
    sums, names = _no_sums(), [day.isoformat() for day in days]
    if not days:
        return sums
    edges = [*(day_start(day, zone) for day in days), day_end(days[-1], zone)]
    slot_s = gcd(*(later - earlier for earlier, later in pairwise(edges)))
    for name in names:
        sums[name].clear()
    for source in sources:
        first, last, where = _clipped(source, edges[0], edges[-1])
        # Each row switches its rate on at one time and off at another.
        steps: list[list[float]] = [[0] * len(source.rates) for _ in edges]
        for at, sign in ((first, 1), (last, -1)):
            slot, into = ((at - edges[0]) // slot_s).label("slot"), (at - edges[0]) % slot_s
            totals = [func.sum(x) for rate in source.rates.values() for x in (rate, rate * into)]
            for number, *found in tx.db.execute(
                select(slot, *totals).where(*where).group_by("slot")
            ):
                begins = edges[0] + int(number) * slot_s
                if (day := bisect_right(edges, begins) - 1) == len(days):
                    continue
                for index, measure in enumerate(source.rates):
                    rate, missed = found[2 * index] or 0, found[2 * index + 1] or 0
                    sums[names[day]][measure] += sign * (rate * (edges[day + 1] - begins) - missed)
                    steps[day + 1][index] += sign * rate
        for index, measure in enumerate(source.rates):
            rate = 0.0
            for day, name in enumerate(names):
                rate += steps[day][index]
                sums[name][measure] += rate * (edges[day + 1] - edges[day])
    for each in unrecorded:
        day = max(0, bisect_right(edges, each.start) - 1)
        while day < len(days) and edges[day] < each.end:
            sums[names[day]][each.measure] += each.within(edges[day], edges[day + 1])
            day += 1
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
