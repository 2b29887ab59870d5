"""The bill for the cards that were held, and its shares, against figures worked out by hand."""

import csv
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracspawner import settings
from fracspawner.backends.base import CardStatus
from fracspawner.errors import Refused, UserError
from fracspawner.messages.reports import ChargebackQuery
from fracspawner.rules.shares import apportion
from fracspawner.service.cards import inventory
from fracspawner.service.courses import catalog
from fracspawner.service.reporting import chargeback
from tests.support.world import DAY, HOUR, MINUTE, SETTINGS, course

COURSES = {
    "dl101": course(department="Computing"),
    "ml201": course(department="Computing"),
    "bio1": course(department="=Biology"),
}


def costing(cost_hour, currency="EUR", **pool):
    t4 = {**SETTINGS["pools"]["t4"], "cost_hour": cost_hour, **pool}
    return {"pools": {"t4": t4}, "currency": currency, "courses": COURSES}


def bill(world, **query):
    found = world.read(chargeback.report, ChargebackQuery(**query))
    for by in ("pool", "department", "course"):
        rows = csv.DictReader(chargeback.to_csv(found, by).decode().splitlines())
        assert sum(Decimal(row["cost"]) for row in rows) == Decimal(str(found.cost))
    return found


def costs(rows, key):
    return {getattr(row, key): row.cost for row in rows}


def test_empty_time_is_shared_by_what_each_course_leased(make_world):
    world = make_world(costing(0.35), now="2025-09-10T00:00", card_count=2)
    half = world.start("student1", "half", course="bio1")
    world.run("student2", 2 * HOUR, course="dl101")
    world.release(half)
    world.run("student3", 2 * HOUR, course="ml201")
    world.wait(2 * DAY)
    found = bill(world, start="2025-09-10", end="2025-09-10")
    assert (found.currency, found.cost, found.card_hours) == ("EUR", 16.80, 48)
    assert found.pools[0].empty_card_hours == 44
    assert costs(found.courses, "course") == {"bio1": 11.20, "dl101": 2.80, "ml201": 2.80}
    assert costs(found.departments, "department") == {"=Biology": 11.20, "Computing": 5.60}
    assert [each.card_hours for each in found.departments] == [32, 16]
    assert b"\r\n'=Biology,32,11.20,EUR\r\n" in chargeback.to_csv(found, "department")
    idle = bill(world, start="2025-09-11", end="2025-09-11")
    assert costs(idle.departments, "department") == {None: 16.80}
    assert bill(world, start="2025-09-12", end="2025-12-31").card_hours == 8


def test_thirds_add_up_to_the_cent(make_world):
    world = make_world(costing(1))
    for user, course_id in zip(("student1", "student2", "student3"), COURSES, strict=True):
        world.start(user, course=course_id)
    world.wait(HOUR)
    assert sorted(costs(bill(world).courses, "course").values()) == [0.33, 0.33, 0.34]


@given(st.integers(0, 10**12), st.lists(st.integers(1, 10**15), min_size=1, max_size=30))
def test_any_bill_is_divided_whole_and_fairly(total, weights):
    parts = apportion(total, dict(enumerate(weights)))
    assert sum(parts.values()) == total
    for key, weight in enumerate(weights):
        assert abs(parts[key] * sum(weights) - total * weight) < sum(weights)


def test_a_new_cost_a_lost_card_and_a_new_department_leave_the_past(make_world):
    world = make_world(costing(None), now="2025-09-10T00:00")
    world.start("student1", course="dl101")
    world.wait(DAY)
    assert (bill(world).cost, bill(world).pools[0].unpriced_card_hours) == (0, 24)
    world.restart(costing(1))
    first_day = bill(world, end="2025-09-10")
    assert costs(first_day.departments, "department") == {"Computing": 24}

    world.restart(costing(2))
    world.on_course(catalog.edit, {"department": "Engineering"})
    world.wait(12 * HOUR)
    world.plug_in(0)
    world.wait(6 * HOUR)
    world.plug_in(1)
    world.wait(6 * HOUR)
    assert bill(world, end="2025-09-10") == first_day
    assert (bill(world).card_hours, bill(world).cost) == (42, 24 + 36)
    assert costs(bill(world).departments, "department") == {"Computing": 40, "Engineering": 20}
    assert bill(world, prices="today").cost == 84

    world.restart(costing(3, "USD"))
    world.wait(HOUR)
    with pytest.raises(Refused, match="costs in EUR and USD"):
        bill(world)
    assert bill(world, end="2025-09-11").currency == "EUR"
    assert (bill(world, prices="today").currency, bill(world, prices="today").cost) == ("USD", 129)


def test_a_card_from_a_cluster_costs_from_when_it_came_until_it_went(make_world):
    world = make_world(costing(6, release_after="10m") | {"fleet": "kubernetes"})
    lease = world.admit("student1", course="dl101")
    world.wait(20 * MINUTE)
    assert bill(world).pools == []
    world.bring_cards()
    world.release(lease)
    world.run("student1", 50 * MINUTE, course="dl101")
    world.tick()
    world.wait(10 * MINUTE)
    world.wait(DAY)
    world.admit("student2", course="bio1")
    world.wait(HOUR)
    [requested] = world.cards()
    world.write(inventory.note_statuses, [CardStatus(requested.id, unavailable=True)])
    assert costs(bill(world).courses, "course") == {"dl101": 6}


def test_a_counted_place_costs_while_it_is_taken(make_world):
    places = {"places": 4, "kubernetes": {"resource": "nvidia.com/mig-1g.5gb"}}
    world = make_world(costing(0.5, **places) | {"fleet": "kubernetes"})
    world.start("student1", "half", course="bio1")
    world.run("student2", HOUR, course="dl101")
    world.wait(HOUR)
    assert costs(bill(world).courses, "course") == {"bio1": 1, "dl101": 0.5}


@pytest.mark.parametrize(
    ("given", "words"),
    [(costing(-1), "pools.t4.cost_hour"), (costing(1, "euro"), "three capital letters")],
)
def test_bad_costs_are_named(given, words):
    with pytest.raises(UserError, match=words):
        settings.load(given)
