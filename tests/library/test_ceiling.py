"""The scenarios of programs/ceiling.c, and what takes more than one process."""

import os
import random
import signal
import time

import pytest

from fracspawner.units import MIB
from tests.library.host import go, until

ALONE = [
    "every_way",
    "small_blocks",
    "pools",
    "pool_steps",
    "handles",
    "graphs",
    "costs_nothing",
    "contexts",
    "mistakes",
    "changed_variables",
    "racing_threads",
    "relaunch_during_trims",
    "forks",
]


@pytest.mark.parametrize("scenario", ALONE)
def test_one_process(each_host, scenario):
    own = each_host.slice(compute_bp=9000)
    each_host.run(own, "ceiling", scenario)
    usage = own.usage()
    assert usage.used_bytes == 0
    assert 100 <= usage.peak_mib <= 1024


@pytest.mark.parametrize("seed", range(3))
def test_the_books_are_the_cards_own_after_every_random_step(each_host, seed):
    each_host.run(each_host.slice(), "ceiling", "model", seed)


def test_the_scenarios_fail_where_the_books_are_wrong(host):
    done = host.attempt(host.slice(context_mib=98), "ceiling", "model")
    assert done.returncode == 1
    assert "should be" in done.stderr


def test_racing_processes_fill_the_slice_exactly(each_host):
    own = each_host.slice(4096)
    racers = [each_host.start(own, "ceiling", "grab") for _ in range(6)]
    for racer in racers:
        go(racer)
    got_mib = [int(racer.stdout.readline()) for racer in racers]
    assert sum(got_mib) == 4096 - 6 * 100
    assert each_host.card.record().used_bytes.total() == 4096 * MIB
    usage = own.usage()
    assert usage.bytes_by_pid == {
        racer.pid: (mib + 100) * MIB for racer, mib in zip(racers, got_mib, strict=True)
    }
    assert (usage.peak_mib, usage.refusals) == (4096, 6 * 4)


def test_processes_that_outgrow_their_own_peaks_together_never_overshoot(each_host):
    own = each_host.slice()
    racers = [each_host.start(own, "ceiling", "grow") for _ in range(4)]
    for racer in racers:
        go(racer)
    assert [racer.stdout.readline() for racer in racers] == ["done\n"] * 4
    assert own.usage().peak_mib <= 1024


def holds(process, mib):
    print(mib, file=process.stdin, flush=True)
    return {"0\n": True, "2\n": False}[process.stdout.readline()]


def test_what_a_process_once_held_counts_neither_against_another_nor_in_the_peak(each_host):
    own = each_host.slice()
    first, second = (each_host.start(own, "ceiling", "hold") for _ in range(2))
    steps = [
        (first, 300, True, 500),
        (first, 0, True, 500),
        (second, 300, True, 500),
        (first, 300, True, 800),
        (first, 0, True, 800),
        (second, 824, True, 1024),
        (first, 2, False, 1024),
        (second, 0, True, 1024),
        (first, 824, True, 1024),
        (second, 300, False, 1024),
    ]
    for step, (process, mib, granted, peak_mib) in enumerate(steps):
        assert (holds(process, mib), own.usage().peak_mib) == (granted, peak_mib), step


def fill_mib(host, own):
    """What a new process can have, its context included."""
    process = host.start(own, "ceiling", "grab")
    return int(process.communicate("\n\n")[0]) + 100


def test_a_process_stopped_or_killed_anywhere_blocks_no_other_and_leaks_nothing(host):
    own, choose = host.slice(4096, compute_bp=5000), random.Random(1)
    for seed in range(25):
        victim = host.start(own, "ceiling", "endless", seed)
        time.sleep(choose.uniform(0, 0.02))
        if seed % 2:
            victim.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, victim.pid, os.WSTOPPED)
            assert 0 <= 4096 - own.usage().used_mib - fill_mib(host, own) < 2
        victim.kill()
        # Not reaped: a zombie holds nothing either.
        assert os.waitid(os.P_PID, victim.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED
        assert own.usage().used_bytes == 0
    assert fill_mib(host, own) == 4096


@pytest.mark.parametrize("scenario", ["orphan", "replaced"])
def test_memory_ends_with_its_process_whatever_lives_on(host, scenario):
    own = host.slice()
    host.start(own, "ceiling", scenario)
    until(lambda: own.usage().used_bytes == 0)
    assert own.usage().peak_mib == 700
    assert fill_mib(host, own) == 1024


def test_a_neighbour_changes_nothing(host):
    neighbour = host.start(host.slice(8192), "ceiling", "grab")
    go(neighbour)
    assert neighbour.stdout.readline() == "8092\n"
    assert fill_mib(host, host.slice()) == 1024
