"""The timeline, on a clock of our own. Times here are milliseconds."""

import random

import pytest
from pytest import approx

from fracspawner.agent.overlap import Source, Span, Timeline
from fracspawner.agent.tenants import Tenants
from fracspawner.messages.agent import SliceOrder
from fracspawner.messages.common import Meter
from fracspawner.rules.contention import total

MS = 1_000_000
ZERO = 5_000_000


def at(ms):
    return round((ZERO + ms) * MS)


def span(start, end, busy=None, present=None, queued=0):
    busy = end - start if busy is None else busy
    return Span(at(start), at(end), *(round(x * MS) for x in (busy, present or busy, queued)))


def refunds(*processes):
    """Each is a lease and its spans."""
    timeline, sources = Timeline(), [Source(name) for name, *_ in processes]
    for source, (_, *spans) in zip(sources, processes, strict=True):
        for each in spans:
            timeline.add(source, each, at(500))
    timeline.settle(at(600))
    return [source.collect()[1] / MS for source in sources]


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        ([("a", span(0, 400))], [0]),
        ([("a", span(0, 200)), ("b", span(200, 400))], [0, 0]),
        ([("a", span(0, 400)), ("b", span(0, 400))], [200, 200]),
        ([("a", span(0, 400)), ("b", span(300, 400))], [50, 50]),
        ([(name, span(0, 400)) for name in "abcd"], [300] * 4),
        # A slice's processes are not each other's neighbours, but each takes its own turns.
        ([("a", span(0, 400)), ("a", span(0, 400, 0, 400))], [0, 0]),
        ([("a", span(0, 300)), ("a", span(0, 300, 0, 300)), ("b", span(0, 300))], [100, 0, 200]),
        # Work that fits in one turn was not interrupted, and cost its neighbour all of its time.
        ([("a", span(0, 400)), ("b", *(span(t, t + 1.5) for t in range(4, 400, 4)))], [148.5, 0]),
        # The same for work that is measured at a little over a turn.
        ([("a", span(0, 400)), ("b", *(span(t, t + 2.1) for t in range(8, 400, 8)))], [102.9, 0]),
        ([("a", span(0, 400)), ("b", span(0, 400, busy=40))], [40, 0]),
    ],
)
def test_each_is_refunded_its_neighbours_turns(processes, expected):
    assert refunds(*processes) == approx(expected, abs=1.1)


def test_a_late_report_corrects_what_was_settled():
    timeline, early, late = Timeline(), Source("a"), Source("b")
    timeline.add(early, span(0, 100), at(100))
    timeline.settle(at(200))
    assert early.collect() == approx((100 * MS, 0), abs=1)
    timeline.add(late, span(0, 100), at(600))
    timeline.settle(at(600))
    assert early.collect() == (0, 0)
    timeline.add(early, span(600, 700), at(700))
    timeline.settle(at(800))
    assert early.collect() == approx((100 * MS, 50 * MS), abs=MS)


@pytest.mark.parametrize("wild", [span(-9000, -8000), span(9000, 10_000)])
def test_time_out_of_reach_is_settled_with_no_refund(wild):
    timeline, first, second = Timeline(), Source("a"), Source("b")
    for source in (first, second):
        timeline.add(source, wild, at(0))
    timeline.settle(at(20_000))
    assert first.collect() == (1000 * MS, 0)


def test_claiming_the_same_time_often_takes_no_more_from_a_neighbour():
    victim, _ = refunds(("a", span(0, 400)), ("b", *[span(0, 400)] * 50))
    assert victim == approx(200, abs=1.1)


def test_all_time_is_settled_and_the_card_is_never_billed_twice():
    choose = random.Random(3)
    for _ in range(20):
        timeline, lines, covered = Timeline(), [], set()
        sources = [Source(str(index)) for index in range(choose.randint(2, 8))]
        for source in sources:
            edges = sorted(choose.sample(range(0, 800, 5), 12))
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                lines.append((source, span(start, end)))
                covered.update(range(start, end))
        choose.shuffle(lines)
        for source, line in lines:
            timeline.add(source, line, at(900))
            timeline.settle(at(900))
        told = [source.collect() for source in sources]
        assert sum(s for s, _ in told) == approx(sum(line.busy_ns for _, line in lines), abs=10)
        assert sum(s - others for s, others in told) == approx(len(covered) * MS, rel=0.02)


def worked(lines, holds=()):
    """What is recorded of lease a, when each line arrives as it ends."""
    timeline, sources, found = Timeline(), {name: Source(name) for name in "ab"}, []
    for now in range(0, 8000, 50):
        for name, line in lines:
            if at(now - 50) < line.end_ns <= at(now):
                timeline.add(sources[name], line, at(now))
        for start, end in holds:
            if now - 50 < end <= now:
                timeline.hold("a", at(start), at(end))
        timeline.settle(at(now))
        found += [(work, crowd) for name, work, crowd in timeline.close(at(now)) if name == "a"]
    assert not (timeline._bins or timeline._held or timeline._changed)
    return total(work for work, _ in found), [crowd for _, crowd in found]


def test_a_gap_within_a_job_is_working_time_and_a_pause_between_jobs_is_not():
    job = [("a", span(t, t + 10)) for t in range(30, 1031, 50)]
    work, _ = worked([*job, ("a", span(4010, 4060))])
    assert (work.wall_s, work.busy_s) == approx((1.01 + 0.05, 0.21 + 0.05))


def test_a_long_hold_is_working_time():
    lines = [("a", span(0, 200)), ("a", span(1600, 1800)), ("b", span(0, 100))]
    work, crowds = worked(lines, [(t, t + 20) for t in range(200, 1600, 20)])
    assert (work.wall_s, work.held_s, work.gaps_s) == approx((1.8, 1.4, 0))
    assert crowds == approx([0.5] + [0] * 8)


def test_no_run_of_reports_breaks_the_meter():
    choose = random.Random(5)
    for _ in range(12):
        tenants = Tenants()
        order = {"key": "k", "vram_mib": 1, "compute_bp": choose.choice([None, 1, 2500])}
        tenants.apply_orders(
            [SliceOrder(lease_id=name, burst=name == "a", **order) for name in "abc"]
        )
        sources = [Source(name) for name in "aabc"]
        longest = choose.choice([0.001, 1, 30, 600])
        for now in range(0, 7000, 100):
            for source in choose.choices(sources, k=choose.randrange(6)):
                start, length = now - choose.uniform(-60, 300), choose.uniform(0, longest)
                busy = choose.choice([0, length, choose.uniform(0, length)])
                present, queued = choose.choice([busy, length]), choose.choice([0, 1, 1e12])
                line = span(start, start + length, busy, present, queued)
                tenants.timeline.add(source, line, at(now))
                tenants.timeline.hold(source.lease_id, at(now - choose.choice([0, 500])), at(now))
            tenants.tick(at(now), choose.choice([None, 0, 0, 0.5, 3]), choose.choice([1, 0.3]))
        for tenant in tenants.placed.values():
            meter = Meter.model_validate(tenant.meter(at(now) / 1e9).model_dump())
            assert all(0 <= percent <= 100 for percent in meter.causes.values())
        assert 0 <= (tenants.interference(at(now) / 1e9, True) or 0) <= 5000
