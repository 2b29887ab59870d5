"""The rules, from tables."""

import itertools
import math
import random

import pytest
from pytest import approx

from fracspawner.rules.contention import (
    Claim,
    Work,
    allowances,
    interference,
    judge,
    observe,
    total,
    turns,
    yielded,
)


@pytest.mark.parametrize(
    ("loads", "expected"),
    [
        ([(1, 1)], [1]),
        ([(1, 1), (1, 1)], [1 / 2, 1 / 2]),
        ([(1, 1), (0, 1)], [1, 1 / 2]),
        ([(1, 1), (0.5, 1)], [3 / 4, 1 / 2]),
        ([(1, 4), (1, 1)], [4 / 5, 1 / 5]),
        ([(1, 1)] * 8, [1 / 8] * 8),
        ([(1, 1)] * 60, [1 / 60] * 60),
    ],
)
def test_processes_with_work_get_equal_turns(loads, expected):
    assert turns(tuple(loads)) == approx(expected)


def test_turns_agree_with_counting_every_case():
    choose = random.Random(4)
    for _ in range(50):
        loads = [(choose.random(), choose.randint(1, 2)) for _ in range(choose.randint(2, 6))]
        (_, own), *others = loads
        expected = 0
        for present in itertools.product((0, 1), repeat=len(others)):
            pairs = list(zip(present, others, strict=True))
            chance = math.prod(busy if there else 1 - busy for there, (busy, _) in pairs)
            expected += chance * own / (own + sum(there * count for there, (_, count) in pairs))
        assert turns(tuple(loads))[0] == approx(expected)


def hungry(share, **more):
    return Claim(share, used=share, hungry=True, **more)


def idle(share, **more):
    return Claim(share, used=0, hungry=False, **more)


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ([hungry(0.25)], [None]),
        ([hungry(0.25, burst=True), idle(0.75)], [1, None]),
        ([hungry(0.25, burst=True), hungry(0.5)], [0.5, None]),
        ([hungry(0.25, burst=True), hungry(0.75)], [0.25, None]),
        ([hungry(0.25, burst=True), Claim(0.5, 0.2, False)], [0.75, None]),
        ([hungry(0.1, burst=True), hungry(0.3, burst=True)], [0.25, 0.75]),
        ([hungry(0.25, burst=True), hungry(0.25, burst=True, priority=True)], [0.25, 0.75]),
        ([hungry(0.25, burst=True), idle(0.25, burst=True, priority=True)], [1, 0.25]),
        ([hungry(0.2, burst=True), Claim(0.2, 0.4, False, True, True)], [0.5, 0.5]),
        ([hungry(0.25, burst=True), hungry(0.25, priority=True)], [0.75, None]),
        ([idle(0.25, burst=True), idle(0.25, burst=True)], [1, 1]),
        ([hungry(0.8, burst=True), hungry(0.8)], [0.8, None]),
    ],
)
def test_idle_time_goes_to_burst_slices_and_priority_first(claims, expected):
    given = allowances(dict(enumerate(claims)))
    assert [given.get(index) for index in range(len(claims))] == approx(expected)


def test_hungry_slices_are_never_promised_more_than_the_card():
    choose = random.Random(1)
    for _ in range(300):
        claims = {
            index: hungry(share, burst=choose.random() < 0.5, priority=choose.random() < 0.3)
            for index, share in enumerate(choose.uniform(0.01, 1 / 8) for _ in range(8))
        }
        given = allowances(claims)
        assert all(given[name] >= claims[name].share for name in given)
        assert sum(given.get(name, claim.share) for name, claim in claims.items()) <= 1 + 1e-9


def second(busy, held=0, slices=0, queued=0, crowd=0, outside=0, speed=1):
    own = Work(wall_s=1, busy_s=busy, held_s=held, slices_s=slices, queued_slices_s=queued)
    return observe(own, crowd=crowd, outside=outside, speed=speed)


def meter(history, cap):
    return judge(history, total(history[-5:]), cap, len(history))


@pytest.mark.parametrize(
    ("work", "cap", "level", "slowdown", "cause"),
    [
        (second(0.25, held=0.75), 0.25, "steady", 0, "cap"),
        (second(1), 1, "steady", 0, None),
        # Waiting that only replaces being held is no slowdown. The switches are.
        (second(0.5, held=0.5, slices=0.25, crowd=1), 0.25, "steady", 5, "cap"),
        (second(1, slices=0.875, crowd=7), 0.125, "steady", 5, "cap"),
        (second(1, slices=0.75, crowd=3), 0.5, "noisy", 110, "slices"),
        (second(1, slices=1 / 6, crowd=0.3), 1, "noticeable", 21.2, "slices"),
        (second(0.25, held=0.75, outside=1), 0.25, "noisy", 110, "outside"),
        (second(0.25, held=0.75, speed=0.4), 0.25, "noticeable", 150, "throttled"),
        (second(0.25, held=0.75, outside=None), 0.25, "unknown", None, "cap"),
        (yielded(second(0.5, held=0.5, crowd=0.5)), 1, "noisy", 100, "slices"),
        # CPU gaps: a level, and no percentage.
        (second(0.2), 0.5, "steady", None, None),
        (second(0.4, slices=0.25, queued=0.15, crowd=3), 0.5, "noisy", None, "slices"),
        (second(0.05, queued=0.9, crowd=1), 0.5, "noisy", None, "slices"),
        (second(0.05, queued=0.9, outside=1), 0.5, "noisy", None, "outside"),
        # Gaps on a busy card may be waiting that the slice could not see.
        (second(0.05, crowd=1), 0.5, "noticeable", None, None),
        # With nobody ahead, a slow start is not a queue.
        (second(0.05, queued=0.9), 0.5, "steady", None, None),
    ],
)
def test_the_meter_keeps_the_causes_apart(work, cap, level, slowdown, cause):
    found = meter([work] * 20, cap)
    assert (found.level, found.slowdown_percent, found.cause) == (level, slowdown, cause)
    assert found.recent_level == level
    assert sum(found.causes.values()) <= 100.1


def test_too_little_work_is_unknown():
    found = meter([second(1, slices=0.5, crowd=1)] * 2, 1)
    assert (found.level, found.slowdown_percent, found.recent_level) == ("unknown", None, "noisy")
    assert meter([], 1).recent_level == "unknown"


def test_a_slowdown_that_comes_and_goes_has_a_spread():
    quiet, shared = [second(1)] * 10, [second(1, slices=0.5, crowd=1)] * 10
    assert meter(shared * 2, 1).spread_percent == 0
    found = meter(shared + quiet, 1)
    assert (found.slowdown_percent, found.spread_percent) == (35.5, 55)
    assert (found.level, found.recent_level) == ("noisy", "steady")


def test_a_student_who_is_alone_never_reads_noisy():
    choose = random.Random(2)
    for _ in range(300):
        history = []
        for _ in range(20):
            busy = choose.random()
            held, queued = choose.uniform(0, 1 - busy), choose.random()
            history.append(second(busy, held, queued=queued, speed=choose.uniform(0.1, 1)))
        found = meter(history, choose.uniform(0.01, 1))
        assert "noisy" not in (found.level, found.recent_level)


def test_interference_is_over_the_slices_that_work():
    slowed, fine = total([second(1, slices=0.5, crowd=1)] * 10), total([second(1)] * 5)
    assert interference([(slowed, 1), (fine, 1), (Work(), 1)], throttling=False) == 53.7
    assert interference([(slowed, 0.5)], throttling=False) == 5
    assert interference([(Work(), 1)], throttling=True) is None
    hot = total([second(1, speed=0.5)] * 10)
    assert [interference([(hot, 1)], throttling=each) for each in (True, False)] == [100, 0]
