"""Budgets, funds, grants and refunds."""

import asyncio
import uuid
from datetime import UTC, datetime

import pytest

from fracspawner.errors import Refused
from fracspawner.messages.public import NewGrant, NewRefund, NewWithdrawal, Page
from fracspawner.messages.spawner import StartRequest
from fracspawner.service.admission import starting
from fracspawner.service.api import money
from fracspawner.service.courses import catalog, members
from fracspawner.service.reporting import outlook
from fracspawner.store.tables import Role
from tests.support.world import DAY, HOUR, MINUTE, STUDENTS, at, course

QUOTA = [
    {"amount": 1.2, "until": "2025-09-15", "reset": True},
    {"amount": 1.2, "until": "2025-09-22", "reset": True},
]


def grant(world, **wish):
    wish = NewGrant.model_validate({"why": "An extension", **wish})
    return world.read(money.written, world.write(money.grant, "dl101", wish, "instructor"))


def withdraw(world, entry, **wish):
    wish = NewWithdrawal(grant=entry.id, why="A slip", **wish)
    return world.read(money.written, world.write(money.withdraw, "dl101", wish, "instructor"))


def refund(world, **wish):
    wish = NewRefund.model_validate({"why": "An outage", **wish})
    return world.read(money.written, world.write(money.refund, "dl101", wish, "instructor"))


def instant(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def test_a_budget_caps_students_and_staff_together(make_world):
    world = make_world({"courses": {"dl101": course(budget=0.6)}})
    first = world.start("student1")
    world.wait(HOUR)
    second = world.start("instructor")
    assert world.lease(first).paid_until.timestamp() == at("2025-09-10T12:00")
    world.wait(DAY)
    ends = [(world.lease(each).charged, world.lease(each).end_reason) for each in (first, second)]
    assert ends == [(0.36, "budget"), (0.24, "budget")]
    assert world.refusal("student2").reason == "no_budget"


def test_a_stop_leaves_more_of_the_budget_to_the_rest(make_world):
    world = make_world({"courses": {"dl101": course(budget=0.6)}})
    first = world.start("student1")
    world.run("student2", HOUR)
    assert world.lease(first).paid_until.timestamp() == at("2025-09-10T13:00")


def test_courses_share_a_fund(make_world):
    shared = {"a": course(fund="cs", budget=10), "b": course(fund="cs")}
    world = make_world({"funds": {"cs": {"amount": 0.48}}, "courses": shared})
    both = [world.start("student1", course="a"), world.start("student2", course="b")]
    world.wait(HOUR)
    world.write(catalog.set_fund, "cs", 720_000)
    world.wait(DAY)
    assert [(world.lease(each).charged, world.lease(each).end_reason) for each in both] == [
        (0.36, "budget")
    ] * 2


def test_credits_can_be_off(make_world):
    world = make_world({"courses": {"dl101": course(credits=False, budget=0, quota=QUOTA)}})
    lease = world.start("student1")
    world.wait(30 * DAY)
    assert (world.lease(lease).state, world.lease(lease).charged) == ("running", 0)
    assert world.cards()[0].slices == 1


def test_two_courses_are_two_balances(make_world):
    world = make_world({"courses": {"a": course(quota=QUOTA), "b": course(quota=QUOTA)}})
    assert world.refusal("student1").reason == "which_course"
    world.run("student1", HOUR, course="b")
    assert [world.balance("student1", each).remaining for each in "ab"] == [1.2, 1.08]


def test_a_grant_extends_a_running_lease_and_says_who_and_why(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    lease = world.start("student1")
    world.wait(9 * HOUR)
    grant(world, user="student1", amount=0.6)
    assert world.lease(lease).paid_until.timestamp() == at("2025-09-11T00:00")
    [line] = [line for line in world.statement("student1").lines if line.kind == "grant"]
    assert (line.amount, line.by, line.why) == (0.6, "instructor", "An extension")


def test_a_grant_to_all_is_spent_first_if_it_lapses_first(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    for _ in range(2):
        given = grant(world, everyone=True, amount=0.6, expires="2025-09-10", key="once")
    assert given.total == 0.6 * len(STUDENTS)
    world.go_to("2025-09-10T22:00")
    lease = world.start("student1")
    assert world.balance("student1").remaining == 1.8
    world.wait(3 * HOUR)
    assert world.balance("student1").remaining == world.statement("student1").balance == 1.08
    world.wait(DAY)
    assert world.lease(lease).charged == 1.44


def test_a_grant_can_outlast_the_schedule(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}}, now="2025-09-25T09:00")
    with pytest.raises(Refused, match="expired already"):
        grant(world, user="student1", amount=0.24)
    grant(world, user="student1", amount=0.24, expires="2025-09-30")
    assert world.lease(world.run("student1", DAY)).charged == 0.24


def test_what_is_unspent_of_a_grant_is_withdrawn_once(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA, budget=5)}})
    [given] = grant(world, user="student1", amount=100, expires="2025-09-12").entries
    lease = world.start("student1")
    world.wait(2 * HOUR)
    assert [withdraw(world, given).total for _ in range(2)] == [-99.76, 0]
    assert world.lease(lease).paid_until.timestamp() == world.now + 10 * HOUR
    assert world.balance("instructor").remaining == 4.76
    [line] = [line for line in world.statement("student1").lines if line.why == "A slip"]
    assert (line.text, line.amount, line.balance) == ("Grant withdrawn", -99.76, 1.2)
    world.go_to("2025-09-16T09:00")
    assert world.lease(lease).charged == 1.44
    assert world.balance("student1").remaining == world.statement("student1").balance == 1.2


def test_a_withdrawal_from_all_leaves_other_grants(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    grant(world, user="student2", amount=0.5)
    given = grant(world, everyone=True, amount=100).entries
    assert withdraw(world, given[0]).total == -100
    assert withdraw(world, given[0], everyone=True).total == -100 * (len(STUDENTS) - 1)
    assert [world.balance(user).remaining for user in STUDENTS[:3]] == [1.2, 1.7, 1.2]


def test_a_refund_reaches_a_student_whose_grant_was_withdrawn(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    [given] = grant(world, user="student1", amount=3, expires="2025-09-12").entries
    lease = world.run("student1", 2 * HOUR)
    withdraw(world, given)
    refund(world, lease=lease)
    assert world.balance("student1").remaining == world.statement("student1").balance == 1.44
    world.go_to("2025-09-13T09:00")
    assert withdraw(world, given).entries == []
    assert world.balance("student1").remaining == world.statement("student1").balance == 1.2


def test_a_grant_is_withdrawn_from_one_who_is_staff_for_now(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    [given] = grant(world, user="student1", amount=3).entries
    world.on_course(members.enrol, "student1", Role.ASSISTANT, "staff")
    assert withdraw(world, given).total == -3
    world.on_course(members.enrol, "student1", Role.STUDENT, "staff")
    assert world.balance("student1").remaining == 1.2


def test_the_grants_in_force_are_listed_with_what_is_left(make_world):
    def listed(**page):
        return [(x.user, x.left) for x in world.on_course(outlook.grant_views, Page(**page))]

    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    given = [
        grant(world, user=user, amount=3, expires=day).entries[0]
        for user, day in zip(STUDENTS, ["2025-09-12", "2025-09-12", "2025-09-10"], strict=False)
    ]
    world.start("student1")
    lease = world.run("student2", 2 * HOUR)
    assert listed() == [("student3", 3), ("student2", 2.76), ("student1", 2.76)]
    assert listed(offset=1, limit=1) == [("student2", 2.76)]
    withdraw(world, given[1])
    world.wait(DAY)
    assert listed() == [("student1", 0)]
    refund(world, lease=lease)
    assert listed() == [("student2", 0.24), ("student1", 0)]


def test_only_a_grant_can_be_withdrawn(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    [taken] = withdraw(world, *grant(world, user="student1", amount=1).entries).entries
    [refunded] = refund(world, lease=world.run("student1", HOUR)).entries
    for entry in (taken, refunded):
        with pytest.raises(Refused, match=f"no grant with the id {entry.id}"):
            withdraw(world, entry)


def test_a_refund_of_a_past_period_rewrites_no_line(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    lease = world.run("student1", 2 * HOUR)
    world.go_to("2025-09-17T09:00")
    before = world.statement("student1").lines
    refund(world, lease=lease)
    after = world.statement("student1")
    assert after.lines[: len(before)] == before
    assert after.balance == world.balance("student1").remaining == 1.44


def test_a_lease_is_refunded_once(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA, budget=5)}})
    lease = world.run("student1", 2 * HOUR)
    assert [refund(world, lease=lease).total for _ in range(2)] == [-0.24, 0]
    assert (world.lease(lease).charged, world.balance("student1").remaining) == (0, 1.2)
    assert world.balance("instructor").remaining == 5


def test_an_outage_is_refunded_to_all_who_ran_in_it(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    began, running = world.now, world.start("student1")
    ended = world.run("student2", 90 * MINUTE)
    world.wait(90 * MINUTE)
    refund(world, start=instant(began + HOUR), end=instant(began + 2 * HOUR))
    assert [world.lease(each).charged for each in (running, ended)] == [0.24, 0.12]
    assert refund(world, start=instant(began + HOUR), end=instant(began + 3 * HOUR)).total == -0.12


def test_a_refund_for_a_period_that_has_lapsed_can_be_spent(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    lease = world.run("student1", 2 * HOUR)
    world.go_to("2025-09-17T09:00")
    refund(world, lease=lease)
    assert world.balance("student1").remaining == world.statement("student1").balance == 1.44


def at_once(world, wishes):
    async def admit_all():
        requests = [StartRequest(lease_id=uuid.uuid4().hex, **wish) for wish in wishes]
        starts = [world.runner.write(starting.admit, request) for request in requests]
        return await asyncio.gather(*starts, return_exceptions=True)

    return sorted(getattr(answer, "reason", "admitted") for answer in asyncio.run(admit_all()))


def test_simultaneous_starts_cannot_take_one_place(make_world):
    world = make_world()
    answers = at_once(world, [{"user": name, "options": {"profile": "small"}} for name in STUDENTS])
    assert answers == ["admitted"] * 8 + ["nothing_free"] * 12


def test_simultaneous_named_servers_cannot_spend_one_credit(make_world):
    quota = [{"amount": 0.03, "until": "2025-09-15"}]
    world = make_world(
        {"admission": {"slices_per_user": 8}, "courses": {"dl101": course(quota=quota)}}
    )
    wish = {"user": "student1", "options": {"profile": "small"}}
    answers = at_once(world, [{**wish, "server_name": str(number)} for number in range(8)])
    assert answers == ["admitted"] * 3 + ["no_credits"] * 5


def test_settings_change_only_what_changed_in_them(make_world):
    world = make_world({"courses": {"dl101": course(name="Old", budget=1)}})
    world.on_course(catalog.edit, {"name": "Edited"})
    world.restart({"courses": {"dl101": course(name="Old", budget=2)}})
    terms = world.on_course(lambda tx, found: found.terms)
    assert (terms.name, terms.budget_micro) == ("Edited", 2_000_000)
