"""Shares what the cards cost among departments and courses.

A pool's bill is the time that its cards were held, at the cost of each moment. It is divided in
whole cents by the VRAM-hours that each course leased there, so empty time is shared too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import case, func, select

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.messages.reports import (
    Chargeback,
    ChargebackQuery,
    CourseShare,
    DepartmentShare,
    PoolBill,
)
from fracspawner.rules.quota import day_end, day_start
from fracspawner.rules.shares import apportion
from fracspawner.service.courses import departments
from fracspawner.service.reporting import pool_costs, spreadsheet, usage
from fracspawner.store.tables import Card, Course, Lease
from fracspawner.store.tables.reports import PoolCost
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S, MICRO

HELD_SINCE = func.coalesce(Card.came_at, Card.requested_at)
CAME = Card.uuid.is_not(None)
"""A card that was requested and never came was not held."""
_UNUSED = "(pools that nobody used)"


class _Payer(NamedTuple):
    department: str | None
    course: str | None


_NOBODY = _Payer(None, None)


@dataclass
class _Bill:
    held_s: int = 0
    unpriced_s: int = 0
    cost_hour_s: int = 0
    """The sum, over the seconds held, of their `cost_hour`."""
    currencies: set[str] = field(default_factory=set)

    @property
    def cents(self) -> int:
        per_cent = HOUR_S * MICRO // 100
        return (self.cost_hour_s + per_cent // 2) // per_cent


def report(tx: Tx, query: ChargebackQuery) -> Chargeback:
    courses = tx.all(Course)
    zone = query.time_zone or usage.shared_zone(courses)
    start = day_start(query.start, zone) if query.start else 0
    end = min(tx.now, day_end(query.end, zone)) if query.end else tx.now
    weights, with_places = _weights(tx, courses, start, end)
    costs, bills = pool_costs.by_pool(tx), dict[str, _Bill]()
    for pool_id in sorted({*with_places, *tx.db.scalars(select(Card.pool).distinct())}):
        rows = costs.get(pool_id, [])
        rows = rows[-1:] if query.prices == "today" else rows
        if (bill := _bill(tx, pool_id, rows, pool_id in with_places, start, end)).held_s:
            bills[pool_id] = bill
    cents, seconds = Counter[_Payer](), Counter[_Payer]()
    for pool_id, bill in bills.items():
        shares = dict(sorted(weights[pool_id].items())) or {_NOBODY: 1}
        cents.update(apportion(bill.cents, shares))
        seconds.update(apportion(bill.held_s, shares))
    payers = sorted(seconds, key=lambda each: (each == _NOBODY, each))
    occupied_s = usage.occupied_s_by_pool(tx, courses, start, end)
    return Chargeback(
        currency=_currency(tx, list(bills.values())),
        cost=cents.total() / 100,
        card_hours=_hours(seconds.total()),
        pools=[
            PoolBill(
                pool=pool_id,
                card_hours=_hours(bill.held_s),
                empty_card_hours=_hours(max(0, bill.held_s - occupied_s.get(pool_id, 0))),
                unpriced_card_hours=_hours(bill.unpriced_s),
                cost=bill.cents / 100,
            )
            for pool_id, bill in bills.items()
        ],
        departments=[
            DepartmentShare(
                department=name,
                card_hours=_hours(sum(seconds[x] for x in payers if x.department == name)),
                cost=sum(cents[x] for x in payers if x.department == name) / 100,
            )
            for name in dict.fromkeys(each.department for each in payers)
        ],
        courses=[
            CourseShare(**each._asdict(), card_hours=_hours(seconds[each]), cost=cents[each] / 100)
            for each in payers
        ],
    )


def _hours(seconds: float) -> float:
    return round(seconds / HOUR_S, 6)


def _within(first: Any, last: Any, start: int, end: int) -> tuple[Any, list[Any]]:
    """For rows that last from `first` to `last`: their seconds in a span, and which have any."""
    seconds = case((last > end, end), else_=last) - case((first < start, start), else_=first)
    return seconds, [first < end, last > start, last > first]


def _slices(tx: Tx, start: int, end: int) -> tuple[Any, list[Any]]:
    seconds, where = _within(Lease.ready_at, func.coalesce(Lease.stopped_at, tx.now), start, end)
    return seconds, [*where, Lease.pool.is_not(None), ~Lease.on_demand]


def _weights(
    tx: Tx, courses: list[Course], start: int, end: int
) -> tuple[dict[str, Counter[_Payer]], set[str]]:
    """By pool, the MiB-seconds that each payer leased; and the pools in which places were taken.
    A place is taken whole, whatever its profile's size."""
    weights, with_places = defaultdict[str, Counter[_Payer]](Counter), set[str]()
    size = case((Lease.card_id.is_(None), 1), else_=Lease.vram_mib * Lease.cards)
    # As an expression, or SQLite would visit the rows in an index's order, which is slower.
    course_id = func.coalesce(Lease.course_id, "").label("course")

    def add(department_of: dict[str, str], start: int, end: int, *only: Any) -> None:
        seconds, where = _slices(tx, start, end)
        cardless = func.count() - func.count(Lease.card_id)
        rows = select(Lease.pool, course_id, func.sum(size * seconds), cardless)
        for pool_id, course, weight, places in tx.db.execute(
            rows.where(*where, *only).group_by(Lease.pool, "course")
        ):
            assert pool_id is not None
            if course in department_of and weight:
                weights[pool_id][_Payer(department_of[course], course)] += int(weight)
            if places:
                with_places.add(pool_id)

    moved = departments.of_moved(tx, courses, start, end)
    stayed = {each.id: each.terms.department for each in courses if each.id not in moved}
    add({"": "", **stayed}, start, end)
    for key, stretches in moved.items():
        for each in stretches:
            add({key: each.department}, each.start, each.end, Lease.course_id == key)
    return weights, with_places


def _bill(
    tx: Tx, pool_id: str, costs: list[PoolCost], has_places: bool, start: int, end: int
) -> _Bill:
    """The first of `costs` also covers the time before it."""
    bill, costs = _Bill(), costs or [PoolCost()]
    edges = [start, *(min(end, max(start, each.since_at)) for each in costs[1:]), end]
    for cost, since, until in zip(costs, edges, edges[1:], strict=False):
        if since < until and (held_s := _held_s(tx, pool_id, has_places, since, until)):
            bill.held_s += held_s
            if cost.cost_hour is None:
                bill.unpriced_s += held_s
            else:
                bill.cost_hour_s += held_s * cost.cost_hour
                bill.currencies |= {cost.currency} if cost.currency else set()
    return bill


def _held_s(tx: Tx, pool_id: str, has_places: bool, start: int, end: int) -> int:
    seconds, where = _within(HELD_SINCE, func.coalesce(Card.gone_at, tx.now), start, end)
    sums = [select(func.sum(seconds)).where(*where, CAME, Card.pool == pool_id)]
    if has_places:
        seconds, where = _slices(tx, start, end)
        theirs = (Lease.pool == pool_id, Lease.card_id.is_(None))
        sums.append(select(func.sum(seconds)).where(*where, *theirs))
    return sum(int(tx.db.scalar(each) or 0) for each in sums)


def _currency(tx: Tx, bills: list[_Bill]) -> str | None:
    found = sorted({currency for bill in bills for currency in bill.currencies})
    if len(found) > 1:
        message = (
            f"These days have costs in {' and '.join(found)}, which cannot be added up. "
            "Choose days in one currency, or use today's costs."
        )
        raise Refused(Reason.BAD_REQUEST, message)
    return found[0] if found else tx.settings.currency


def to_csv(found: Chargeback, by: str) -> bytes:
    """One of its tables, with no row for the total, so that the column of costs adds up to it."""
    tables: dict[str, tuple[list[Any], list[str]]] = {
        "pool": (found.pools, ["pool", "card_hours", "empty_card_hours", "unpriced_card_hours"]),
        "department": (found.departments, ["department", "card_hours"]),
        "course": (found.courses, ["department", "course", "card_hours"]),
    }
    rows, columns = tables[by]

    def cells(row: Any) -> list[spreadsheet.Cell]:
        values = (getattr(row, column) for column in columns)
        cost = Decimal(f"{row.cost:.2f}")
        return [*(_UNUSED if x is None else x for x in values), cost, found.currency]

    return spreadsheet.to_csv([*columns, "cost", "currency"], map(cells, rows))
