"""The share, by the simulated card's record. A busy host can slow a job but never speed it up, so
these check the cap and the bill. benchmarks/shares.py shows that the share is also reached.
"""

import signal
import time

import pytest

from benchmarks.shares import FRAGILE, LIGHT, MS, US, WORKLOADS
from fracspawner.agent.driver import SPIN_PTX
from tests.library.host import go, until

SAVINGS_S = 0.05
# What a process with several streams may borrow, so that they run side by side.
GROUP_S = 0.05


def start_load(host, own, load, **options):
    process = host.start(own, load, SPIN_PTX, *(f"{k}={v}" for k, v in options.items()))
    go(process)
    return process


def delivered_s(host):
    return host.card.record().busy_s


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_slice_never_outruns_its_cap(host, load, name):
    options, processes = WORKLOADS[name]
    options = options | {"after_ns": 300 * MS}
    own, began = host.slice(compute_bp=2500), time.monotonic()
    for _ in range(processes):
        start_load(host, own, load, **options)
    longest_s = max(options["kernel_ns"], options.get("then_ns", 0)) / 1e9
    until(lambda: delivered_s(host) > 0.3 + 3 * longest_s)
    record = host.card.record()
    ahead_s = SAVINGS_S + 0.02 + 2 * longest_s
    if "streams" in options or "threads" in options:
        ahead_s += GROUP_S
    assert record.busy_s <= 0.27 * (record.at_s - began) + ahead_s


@pytest.mark.parametrize("name", [name for name in FRAGILE if "autotuning" in name])
def test_a_kernel_that_waits_for_the_host_is_not_left_spinning(host, load, name):
    """Each candidate is 2 ms of work, and one that is held spins for up to 100 ms."""
    own = host.slice(compute_bp=2500)
    assert start_load(host, own, load, rounds=100, **FRAGILE[name]).wait() == 0
    assert own.usage().held_s > 0
    assert delivered_s(host) < 0.6


@pytest.mark.parametrize(
    "name", ["4 streams of 2 ms", "4 streams of 50 ms", "4 streams, each filled with 100 ms"]
)
def test_streams_run_side_by_side_under_a_cap(host, load, name):
    options = FRAGILE[name]
    rounds = 4000 * MS // (options["kernel_ns"] * options["kernels"])
    own = host.slice(compute_bp=4000)
    assert start_load(host, own, load, rounds=rounds, **options).wait() == 0
    assert own.usage().held_s > 0
    assert delivered_s(host) < 2  # 1 s side by side, and 4 s one at a time.


def test_long_kernels_of_one_thread_are_held_like_any_others(host):
    own, began = host.slice(compute_bp=2500), time.monotonic()
    host.start(own, "work", "single_threads")
    until(lambda: delivered_s(host) > 0.5)
    record = host.card.record()
    assert record.busy_s <= 0.27 * (record.at_s - began) + SAVINGS_S + 0.02 + 2 * 0.02


def test_a_step_of_small_launches_below_the_cap_needs_few_events(host, load):
    own, steps = host.slice(compute_bp=5000), 20
    options = {"kernel_ns": 2 * US, "kernels": 2000, "gap_ns": 20 * MS, "timed": 1}
    job = start_load(host, own, load, **options)

    def event_calls_after(count):
        for _ in range(count):
            job.stdout.readline()
        return host.card.record().event_calls, time.monotonic()

    (before, began), (after, ended) = event_calls_after(10), event_calls_after(steps)
    # The library's own thread looks 50 times a second, however slow a busy host makes the steps.
    assert after - before <= 15 * steps + 6 * 50 * (ended - began)


def test_with_no_cap_nothing_is_held(host, load):
    own = host.slice(timed=True)
    assert start_load(host, own, load, kernel_ns=20 * MS, rounds=15).wait() == 0
    assert own.usage().held_s == 0
    assert own.usage().gpu_s == pytest.approx(0.3, rel=0.05)


def test_time_held_by_the_cap_is_counted(host, load):
    own, began = host.slice(compute_bp=1000), time.monotonic()
    assert start_load(host, own, load, kernel_ns=20 * MS, rounds=10).wait() == 0
    assert 0.1 < own.usage().held_s < time.monotonic() - began - 0.19


@pytest.mark.parametrize("name", LIGHT)
def test_gaps_are_not_billed(host, load, name):
    own = host.slice(compute_bp=2500)
    rounds = 100 * MS // (LIGHT[name]["kernel_ns"] * LIGHT[name].get("kernels", 1))
    assert start_load(host, own, load, rounds=rounds, **LIGHT[name]).wait() == 0
    assert own.usage().gpu_s == pytest.approx(delivered_s(host), rel=0.3)
    assert own.usage().held_s == 0


def test_streams_and_processes_that_overlap_are_billed_once(host, load):
    own = host.slice(timed=True)
    options = {"kernel_ns": MS, "kernels": 40, "streams": 8, "rounds": 4}
    jobs = [start_load(host, own, load, **options) for _ in range(3)]
    assert [job.wait() for job in jobs] == [0] * 3
    assert own.usage().gpu_s == pytest.approx(delivered_s(host), rel=0.15)


def test_time_stopped_is_not_billed(host, load):
    own = host.slice(timed=True)
    job = start_load(host, own, load, kernel_ns=300 * US, sync=1, rounds=1000)
    for _ in range(10):
        time.sleep(0.01)
        job.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        job.send_signal(signal.SIGCONT)
    assert job.wait() == 0
    assert own.usage().gpu_s == pytest.approx(0.3, rel=0.25)


@pytest.mark.parametrize("scenario", ["captures", "crowd", "ending_contexts", "other_launches"])
def test_work_is_billed_and_not_broken(each_host, scenario):
    own = each_host.slice(compute_bp=5000)
    each_host.run(own, "work", scenario)
    assert 0.75 * delivered_s(each_host) < own.usage().gpu_s


def test_captured_work_is_neither_billed_nor_held(host):
    own = host.slice(compute_bp=100)
    host.run(own, "work", "captured_only")
    assert (own.usage().gpu_s, own.usage().held_s) == (0, 0)


def test_a_long_kernel_is_billed_as_it_runs_and_no_further(host, load):
    own = host.slice(compute_bp=5000)
    process = host.start(own, "work", "long_kernel")
    until(lambda: own.usage().gpu_s > 0.2)
    seen = own.usage().last_active_at
    until(lambda: own.usage().last_active_at > seen)
    process.kill()
    assert start_load(host, own, load, rounds=5).wait(50) == 0


def test_activity_is_noted_with_no_meter(host, load):
    own = host.slice()
    process = host.start(own, load, SPIN_PTX)
    assert own.usage().last_active_at is None
    go(process)
    assert until(lambda: own.usage().last_active_at) <= time.time()
