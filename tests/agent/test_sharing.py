"""Real slices, the real library and a real agent on one simulated card.

The bounds are wide, for a loaded machine. `python -m benchmarks.meter` has the accuracy.
"""

import os
import signal
import time

import pytest

from fracspawner.simulator import Card
from tests.agent.rig import Rig, reading
from tests.agent.settling import settle

BUSY = "work(kernel_ms=20, kernels=25)"


def working(rig, **order):
    job = rig.job(lease := rig.lease(vram_mib=1024, **order))
    job.ask(BUSY)
    return lease, job


def settles_at(rig, expected):
    def shares():
        before = rig.card.record()
        time.sleep(1)
        after = rig.card.record()
        given_s = after.delivered_s - before.delivered_s
        return [given_s[job.pid] / (after.at_s - before.at_s) for job in expected]

    settle(shares, lambda found: found == pytest.approx(list(expected.values()), abs=0.06))


def meter_when(rig, lease, condition):
    return reading(rig.until(lambda r: condition(reading(r, lease).meter)), lease).meter


def test_a_burst_slice_takes_idle_time_and_yields_it_to_priority_and_to_its_owner(rig):
    _, bursting = working(rig, compute_bp=2000, burst=True)
    settles_at(rig, {bursting: 1})
    _, first = working(rig, compute_bp=2000, burst=True, priority=True)
    settles_at(rig, {bursting: 0.2, first: 0.78})
    _, fixed = working(rig, compute_bp=4000)
    settles_at(rig, {bursting: 0.2, first: 0.38, fixed: 0.38})


def test_a_stopped_or_dead_slice_does_not_disturb_another(rig):
    (lease, job), (_, other) = (working(rig, compute_bp=4000) for _ in range(2))
    settles_at(rig, {job: 0.4, other: 0.4})
    os.kill(other.pid, signal.SIGSTOP)
    settles_at(rig, {job: 0.4, other: 0})
    other.end()
    settles_at(rig, {job: 0.4})
    rig.until(lambda r: abs(reading(r, lease).gpu_percent - 40) < 10)


def test_a_slice_keeps_its_cap_without_the_agent_and_finds_the_next(rig):
    _, job = working(rig, compute_bp=2500, burst=True)
    settles_at(rig, {job: 1})
    os.kill(rig.agent.pid, signal.SIGSTOP)
    settles_at(rig, {job: 0.25})
    rig.stop_agent()
    rig.start_agent()
    settles_at(rig, {job: 1})


def test_alone_is_steady_beside_an_idle_stranger_and_a_hot_card_is_not_noisy(rig):
    rig.job()
    lease, _ = working(rig, compute_bp=2500)
    meter = meter_when(rig, lease, lambda m: m.level != "unknown")
    assert (meter.level, meter.cause, meter.causes["outside"]) == ("steady", "cap", 0)
    rig.card.throttle(30)
    meter = meter_when(rig, lease, lambda m: m.level != "steady" and m.causes["throttled"] > 30)
    assert (meter.level, meter.causes["slices"]) == ("noticeable", 0)
    assert rig.reports[-1].throttled and rig.reports[-1].interference_percent > 30


def test_a_healthy_card_at_its_power_cap_slows_nobody(rig):
    """A busy T4 falls from 1,590 to about 900 MHz."""
    rig.card.throttle(57, "power_cap")
    lease, _ = working(rig, compute_bp=2500)
    meter = meter_when(rig, lease, lambda m: m.level != "unknown")
    assert (meter.level, meter.causes["throttled"]) == ("steady", 0)
    assert not any(report.throttled for report in rig.reports)
    rig.card.throttle(50, "power_brake")
    rig.until(lambda r: r.throttled)


def test_other_slices_are_the_cause_and_are_not_named(rig):
    others = [working(rig)[0] for _ in range(2)]
    lease, _ = working(rig)
    meter = meter_when(rig, lease, lambda m: (m.slowdown_percent or 0) > 170)
    assert (meter.level, meter.cause, meter.causes["outside"]) == ("noisy", "slices", 0)
    assert meter.slowdown_percent < 230
    assert not any(other.lease_id in meter.model_dump_json() for other in others)


@pytest.mark.parametrize("pids", ["translated", "host", "hidden"])
def test_the_probe_finds_a_process_outside_any_slice(pids):
    with Rig(Card(pids=pids)) as rig:
        rig.job().ask(BUSY)
        lease, _ = working(rig, compute_bp=5000)
        meter = meter_when(rig, lease, lambda m: m.cause == "outside" and m.level == "noisy")
        assert meter.causes["slices"] == 0


def test_a_job_that_syncs_after_each_kernel_gets_a_level_and_no_percentage(rig):
    working(rig)
    job = rig.job(lease := rig.lease(compute_bp=5000))
    job.ask("work(kernel_ms=0.1, kernels=1)")
    meter = meter_when(rig, lease, lambda m: m.level != "unknown")
    assert meter.level != "steady" and meter.slowdown_percent is None
