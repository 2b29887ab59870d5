"""Prometheus metrics. They are read from the database at each scrape, so a restart loses none.
`wait_histogram.py` has the one that is not a gauge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import aliased

from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.service.billing import balances
from fracspawner.service.leases.activity import Activity
from fracspawner.service.reporting import views
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import HELD_CARDS, LIVE, SERVING, Alert, Course, Fund, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S, MIB, MICRO

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
Samples = Iterable[tuple[tuple[str, ...], float | None]]


def _gauge(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    """What is unknown is left out."""
    family = GaugeMetricFamily(f"fracspawner_{name}", meaning, labels=labels.split())
    for values, number in samples:
        if number is not None:
            family.add_metric(values, number)
    return family


def gather(tx: Tx, activity: Activity) -> list[Metric]:
    kinds = Counter(tx.db.scalars(select(Alert.kind).where(alerts.STANDING)))
    standing = (((kind,), count) for kind, count in kinds.items())
    return [
        *_cards(tx, activity),
        *_leases(tx),
        *_on_demand(tx),
        *_money(tx),
        _gauge("alerts", "Alerts that have not cleared.", "kind", standing),
    ]


def _cards(tx: Tx, activity: Activity) -> Iterator[Metric]:
    cards = views.card_views(tx, activity)
    counts = Counter((card.pool, card.state.value) for card in cards)
    keys = [(pool, state.value) for pool in tx.settings.pools for state in HELD_CARDS]
    yield _gauge("cards", "Cards, by state.", "pool state", ((key, counts[key]) for key in keys))
    ready = [card for card in cards if card.state != "requested"]
    for name, meaning, field, factor in (
        ("simulated", "1 if the card is simulated.", "simulated", 1),
        ("in_service", "1 if the card takes new slices.", "in_service", 1),
        ("slices", "Slices on the card.", "slices", 1),
        ("on_demand_servers", "On-demand servers that have it as home.", "on_demand_servers", 1),
        ("vram_leasable_bytes", "VRAM that slices may have.", "leasable_mib", MIB),
        ("vram_leased_bytes", "VRAM that slices have.", "leased_mib", MIB),
        ("vram_used_bytes", "VRAM in use, while its agent reports.", "used_mib", MIB),
        ("compute_leased_ratio", "The share of its time that is leased.", "leased_percent", 0.01),
        ("busy_ratio", "The share of its time that is in use.", "busy_percent", 0.01),
        ("slowdown_ratio", "How much its slices slow each other.", "interference_percent", 0.01),
    ):
        found = (((card.pool, card.id), getattr(card, field)) for card in ready)
        samples = ((key, None if value is None else value * factor) for key, value in found)
        yield _gauge(f"card_{name}", meaning, "pool card", samples)


def _leases(tx: Tx) -> Iterator[Metric]:
    """An on-demand server's free lease has no slice, so it counts as in no pool."""
    kind = (Lease.pool, Lease.state, Lease.on_demand)
    rows = select(*kind, func.count(), func.min(Lease.created_at)).where(Lease.state.in_(LIVE))
    counts = {(pool, state.value): 0 for pool in ("", *tx.settings.pools) for state in LIVE}
    waits = {(pool,): 0 for pool in tx.settings.pools}
    for pool, state, on_demand, count, oldest in tx.db.execute(rows.group_by(*kind)):
        key = ("" if on_demand else pool or "", state)
        counts[key] = counts.get(key, 0) + count
        if state == LeaseState.WAITING:
            waits[(pool or "",)] = max(tx.now - oldest, waits.get((pool or "",), 0))
    meaning = "Leases, by state. Those with no slice have no pool."
    yield _gauge("leases", meaning, "pool state", counts.items())
    yield _gauge("longest_wait_seconds", "The longest wait in the line.", "pool", waits.items())
    lately = (Lease.stopped_at > tx.now - HOUR_S) & Lease.home_id.is_(None)
    ends = Counter(tx.db.scalars(select(Lease.end_reason).where(lately)))
    recent = (((reason.value,), ends[reason.value]) for reason in EndReason)
    meaning = "Leases that ended, by reason, without on-demand servers' uses of their slices."
    yield _gauge("leases_ended_last_hour", meaning, "reason", recent)


def _on_demand(tx: Tx) -> Iterator[Metric]:
    pools = list(tx.settings.pools)
    counts = {(pool, state): 0 for pool in pools for state in ("detached", "waiting", "attached")}
    own = aliased(Lease)
    live = select(Lease.pool, own.state).where(Lease.state.in_(SERVING), Lease.on_demand)
    for pool, state in tx.db.execute(
        live.outerjoin(own, (own.home_id == Lease.id) & own.state.in_(LIVE))
    ):
        key = (pool or "", "attached" if state in SERVING else "waiting" if state else "detached")
        counts[key] = counts.get(key, 0) + 1
    meaning = "On-demand servers, by whether they have their slice."
    yield _gauge("on_demand_servers", meaning, "pool state", counts.items())

    # A wait counts whether it ended in a slice, was given up, or goes on.
    waited_s = func.coalesce(Lease.ready_at, Lease.stopped_at, tx.now) - Lease.created_at
    asked = select(Lease.pool, waited_s).where(Lease.home_id.is_not(None))
    waits_s: dict[str, list[int]] = {pool: [] for pool in pools}
    ended_lately = Lease.ended_at.is_not(None) & (Lease.stopped_at > tx.now - HOUR_S)
    for which in (Lease.state.in_(LIVE), ended_lately):
        for pool, seconds in tx.db.execute(asked.where(which)):
            waits_s.setdefault(pool or "", []).append(seconds)
    asks = (((pool,), len(found)) for pool, found in waits_s.items())
    meaning = "Requests to attach that are under way, or ended in the last hour."
    yield _gauge("attaches_last_hour", meaning, "pool", asks)
    slow = (((pool,), sorted(x)[ceil(0.95 * len(x)) - 1]) for pool, x in waits_s.items() if x)
    meaning = "95% of those waited no longer than this."
    yield _gauge("attach_wait_p95_seconds", meaning, "pool", slow)


def _money(tx: Tx) -> Iterator[Metric]:
    """In one query, however many courses there are."""
    owed = Counter[str | None]()
    running = select(Lease.course_id, Lease.rate, Lease.billed_until).where(balances.PAYING)
    for course_id, rate, billed_until in tx.db.execute(running):
        owed[course_id] += rate * max(0, tx.now - (billed_until or tx.now)) // HOUR_S
    courses, funds = tx.all(Course), tx.all(Fund)
    booked = Counter[str | None]()
    for course in courses:
        owed[f"fund/{course.fund_id}"] += owed[course.id]
        booked[course.fund_id] += course.booked
    # An archived course has no budget to run out of, and must not keep a rule firing.
    budgets = [None if c.archived_at else c.terms.budget_micro for c in courses]
    for name, meaning, amounts in (
        ("spent", "What the course has spent.", [c.spent + owed[c.id] for c in courses]),
        ("booked", "What it keeps for labs.", [c.booked for c in courses]),
        ("budget", "The most that it may spend.", budgets),
    ):
        keys = ((course.id, course.terms.department) for course in courses)
        samples = zip(keys, map(views.credits, amounts), strict=True)
        yield _gauge(f"course_{name}_credits", meaning, "course department", samples)
    spent = (((f.id,), (f.spent + owed[f"fund/{f.id}"]) / MICRO) for f in funds)
    yield _gauge("fund_spent_credits", "What the fund's courses have spent.", "fund", spent)
    kept = (((fund.id,), booked[fund.id] / MICRO) for fund in funds)
    yield _gauge("fund_booked_credits", "What they keep for labs.", "fund", kept)
    limits = (((fund.id,), fund.amount / MICRO) for fund in funds)
    yield _gauge("fund_amount_credits", "The most that they may spend.", "fund", limits)


@dataclass(eq=False)
class _Gathered(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def render(found: list[Metric] | None) -> bytes:
    """None stands for a database that could not be read."""
    up = _gauge("database_up", "1 if the database can be read.", "", [((), found is not None)])
    registry = CollectorRegistry()
    registry.register(_Gathered([up, *(found or ())]))
    return generate_latest(registry)
