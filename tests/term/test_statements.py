"""A statement's past stays as it was, and a weekly quota waits for its first day."""

import pytest

from fracspawner.messages.public import NewCourse, Page
from fracspawner.service.courses import catalog
from fracspawner.service.reporting import outlook
from tests.service.test_money import instant, refund
from tests.service.test_quotas import FIXED, TIERED, rows
from tests.support.world import DAY, HOUR, course

WEEKLY = {"weekly": 1, "from": "2025-10-01", "to": "2025-10-14"}


def lines(world):
    return [(x.text, x.amount, x.balance) for x in world.statement("student1").lines]


def with_quota(make_world, quota, **terms):
    return make_world({"courses": {"dl101": course(quota=quota, **terms)}})


def test_an_edit_of_the_quota_is_a_line_of_its_own(make_world):
    world = with_quota(make_world, FIXED)
    lease = world.run("student1", 5 * HOUR)
    for amount in (0.2, 0.1, 2):
        world.wait(HOUR)
        world.on_course(catalog.edit, {"quota": rows((amount, "09-15", True)) + FIXED[1:]})
    world.wait(HOUR)
    refund(world, lease=lease)
    assert lines(world) == [
        ("Allowance until 2025-09-15", 1.2, 1.2),
        ("small", -0.6, 0.6),
        ("Allowance until 2025-09-15, lowered", -0.6, 0),
        ("Allowance until 2025-09-15, raised", 1.4, 1.4),
        ("Refund", 0.6, 2),
    ]


def test_lowering_a_row_that_has_ended_changes_no_line(make_world):
    world = with_quota(make_world, TIERED)
    world.run("student1", 9 * HOUR)
    world.wait(7 * DAY)
    before = lines(world)
    world.on_course(catalog.edit, {"quota": rows((0.1, "09-15", False)) + TIERED[1:]})
    assert lines(world) == before


def test_what_was_spent_before_a_first_quota_leaves_no_balance_below_zero(make_world):
    world = with_quota(make_world, [])
    lease = world.run("student1", 20 * HOUR)
    refund(world, lease=lease, start=instant(world.now - 5 * HOUR))
    world.on_course(catalog.edit, {"quota": FIXED})
    assert [balance for _, _, balance in lines(world)] == [2.4, 0, 0.6, 0]


def test_one_refund_of_lapsed_credits_is_one_grant(make_world):
    world = with_quota(make_world, FIXED)
    began = world.now
    for _ in range(6):
        world.run("student1", HOUR)
    world.wait(7 * DAY)
    before = lines(world)
    assert refund(world, start=instant(began), end=instant(began + DAY)).total == -0.72
    assert [x.left for x in world.on_course(outlook.grant_views, Page())] == [0.72]
    assert lines(world) == [
        *before,
        ("Refund", 0.72, 1.92),
        ("Grant", 0.72, 2.64),
        ("Those credits had lapsed", -0.72, 1.92),
    ]


def test_a_new_weekly_quota_holds_credits_back_until_its_first_day(make_world):
    world = with_quota(make_world, [])
    world.on_course(catalog.edit, {"quota": WEEKLY})
    assert "begin on 2025-10-01" in world.refusal("student1").message
    assert world.on_course(outlook.outlook).students == []
    world.go_to("2025-10-01T00:00")
    assert world.balance("student1").remaining == 1
    world.on_course(catalog.edit, {"quota": WEEKLY | {"weekly": 2}})
    assert world.balance("student1").remaining == 2


@pytest.mark.parametrize(("first", "amounts"), [("2025-09-11", [0, 1]), ("2025-09-10", [1])])
def test_so_does_a_new_courses(make_world, first, amounts):
    quota = {"weekly": 1, "from": first, "to": "2025-09-16"}
    written = NewCourse.model_validate({"id": "new", "quota": quota}).quota_as_written
    made = make_world().write(lambda tx: catalog.create(tx, "new", {"quota": written}).terms.quota)
    assert [row.amount_micro / 1e6 for row in made] == amounts


def test_a_weekly_quota_in_the_settings_file_stays_as_it_was(make_world):
    world = with_quota(make_world, WEEKLY)
    world.on_course(catalog.edit, {"name": "Edited"})
    assert world.balance("student1").remaining == 1


def test_a_fund_that_has_less_than_the_budget_is_named(make_world):
    courses = {"dl101": course(fund="cs", budget=1)}
    world = make_world({"funds": {"cs": {"amount": 0.5}}, "courses": courses})
    assert world.balance("instructor").fund == world.on_course(outlook.outlook).fund == "cs"
    world.write(catalog.set_fund, "cs", 2_000_000)
    assert world.balance("instructor").fund is None
