"""Usage reports, against figures worked out by hand and second by second."""

import random
from datetime import date, timedelta
from itertools import pairwise

import pytest

from fracspawner.errors import Refused
from fracspawner.messages.console import UsageQuery
from fracspawner.messages.public import NewGrant, NewRefund
from fracspawner.rules.quota import day_end, day_start
from fracspawner.rules.usage import time_saved
from fracspawner.service.api import money
from fracspawner.service.reporting import savings, usage
from tests.support.world import DAY, HOUR, MINUTE, course

COURSES = {
    "dl101": course(department="Computing", quota=[{"amount": 900, "until": "2026-06-01"}]),
    "ml201": course(department="Computing"),
    "bio1": course(department="Biology"),
}


@pytest.fixture
def world(make_world):
    return make_world({"courses": COURSES})


def report(world, by, courses=None, **query):
    rows = world.read(usage.report, UsageQuery(by=by, **query), courses)
    return {row.name: row for row in rows}


def column(rows, field):
    return {name: getattr(row, field) for name, row in rows.items()}


def record_savings(world):
    world.write(savings.record, world.read(savings.of_ended))


def test_each_grouping_has_the_same_credits_and_hours(world):
    world.run("student1", 2 * HOUR, course="dl101")
    world.run("student1", HOUR, course="ml201")
    world.run("student2", 30 * MINUTE, "half", course="bio1")
    world.run("student3", HOUR, "cpu")
    assert column(report(world, "user"), "credits") == {"student1": 0.36, "student2": 0.4}
    assert column(report(world, "course"), "slice_hours") == {"bio1": 0.5, "dl101": 2, "ml201": 1}
    departments = report(world, "department")
    assert column(departments, "credits") == {"Biology": 0.4, "Computing": 0.36}
    assert column(departments, "vram_leased_gib_hours") == {"Biology": 4, "Computing": 6}
    assert column(report(world, "user", ["ml201"]), "credits") == {"student1": 0.12}
    assert report(world, "user", []) == {}


def test_a_running_server_counts_and_its_past_days_stay_when_it_stops(world):
    world.go_to("2025-09-10T23:00")
    lease = world.start("student1", course="dl101")
    world.wait(3 * HOUR)
    running = report(world, "day")
    assert column(running, "credits") == {"2025-09-10": 0.12, "2025-09-11": 0.24}
    assert column(running, "slice_hours") == {"2025-09-10": 1, "2025-09-11": 2}
    world.release(lease)
    assert report(world, "day") == running
    assert report(world, "user", end="2025-09-10")["student1"].credits == 0.12
    assert report(world, "user", start="2025-09-12") == {}


def test_refunds_are_taken_off_their_own_days_and_grants_are_not_spending(world):
    lease = world.run("student1", HOUR, course="dl101")
    world.run("student1", 2 * HOUR, course="dl101")
    world.wait(DAY)
    world.write(money.refund, "dl101", NewRefund(lease=lease, why="x"), "instructor")
    world.write(money.grant, "dl101", NewGrant(user="student1", amount=5, why="x"), "instructor")
    assert column(report(world, "day"), "credits") == {"2025-09-10": 0.24, "2025-09-11": 0}


def test_only_time_on_a_shared_card_is_saved(world):
    first = world.start("student1", course="dl101")
    world.wait(HOUR)
    world.run("student2", 2 * HOUR, course="bio1")
    record_savings(world)
    world.wait(HOUR)
    expected = {"student1": 1, "student2": 1}
    assert column(report(world, "user"), "card_hours_saved") == expected
    world.release(first)
    record_savings(world)
    assert world.read(savings.of_ended) == []
    assert column(report(world, "user"), "card_hours_saved") == expected
    assert column(report(world, "user"), "card_hours") == {"student1": 3, "student2": 1}


def test_vram_used_is_against_the_time_that_was_reported(world):
    lease = world.start("student1", course="dl101")
    for _ in range(31):
        world.beat(lease, vram_used_mib=512)
        world.wait(MINUTE)
    world.wait(29 * MINUTE)
    world.release(lease)
    world.run("student2", HOUR, course="dl101")
    rows = report(world, "user")
    assert column(rows, "vram_used_gib_hours") == {"student1": 0.25, "student2": 0}
    assert column(rows, "vram_used_percent") == {"student1": 25, "student2": None}


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Australia/Lord_Howe"])
def test_days_agree_with_a_plain_count_across_changes_of_the_clocks(make_world, zone):
    world = make_world({"courses": {"dl101": course(time_zone=zone)}}, now="2025-10-01T00:00")
    chance, spans, running = random.Random(7), [], {}
    for _ in range(60):
        user = f"student{chance.randint(1, 5)}"
        if user in running:
            lease, began = running.pop(user)
            world.release(lease)
            spans.append((began, world.now))
        else:
            running[user] = (world.start(user), world.now)
        world.wait(chance.randint(1, DAY))
        if chance.random() < 0.2 and world.read(savings.of_ended):
            record_savings(world)
    spans += [(began, world.now) for _, began in running.values()]
    days = report(world, "day")
    assert "2025-10-27" in days
    for name, row in days.items():
        day = date.fromisoformat(name)
        start, end = day_start(day, zone), day_end(day, zone)
        hours = sum(max(0, min(end, b) - max(start, a)) for a, b in spans) / HOUR
        assert row.slice_hours == pytest.approx(hours, abs=1e-5)
        assert row.credits == pytest.approx(0.12 * hours, abs=1e-5)
    one_day = report(world, "course", start="2025-10-26", end="2025-10-26")["dl101"]
    assert one_day.card_hours_saved == pytest.approx(days["2025-10-26"].card_hours_saved, abs=1e-5)
    edges = sorted(at for span in spans for at in span)
    occupied = sum(
        later - at for at, later in pairwise(edges) if any(a <= at < b for a, b in spans)
    )
    assert report(world, "course")["dl101"].card_hours == pytest.approx(occupied / HOUR, abs=1e-4)


@pytest.mark.parametrize(
    ("spans", "saved"),
    [
        ([(0, 10)], [0]),
        ([(0, 10), (10, 20)], [0, 0]),
        ([(0, 12)] * 4, [9] * 4),
        ([(0, 10), (4, 6), (5, 5)], [1, 1, 0]),
    ],
)
def test_time_saved(spans, saved):
    assert time_saved(spans) == saved


def test_a_report_by_day_is_bounded(world):
    assert report(world, "day", start=date(2025, 9, 10) + timedelta(1)) == {}
    with pytest.raises(Refused, match="at most 3,700 days"):
        report(world, "day", start="2000-01-01")
