"""Who will run out, and a class's balances read in bulk."""

from fracspawner.messages.common import moment
from fracspawner.messages.public import NewGrant, NewWithdrawal
from fracspawner.service.api import money
from fracspawner.service.courses import members
from fracspawner.service.reporting import outlook, views
from fracspawner.store.tables import Member, Role
from tests.support.world import DAY, HOUR, at, course

QUOTA = [
    {"amount": 1.2, "until": "2025-09-16", "reset": True},
    {"amount": 2, "until": "2025-09-30"},
]


def grant(world, user, amount, **more):
    wish = NewGrant(user=user, amount=amount, why="x", **more)
    return world.read(money.written, world.write(money.grant, "dl101", wish, "staff")).entries[0].id


def test_those_who_run_out_before_the_reset_are_listed_soonest_first(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA, budget=20)}})
    hours = {"student1": 1, "student2": 4, "student3": 10, "instructor": 5}
    began = world.now
    for user, length in hours.items():
        world.run(user, length * HOUR)
    world.go_to(began + DAY)
    found = world.on_course(outlook.outlook)
    assert found.until == moment(at("2025-09-17T00:00"))
    assert [(each.name, each.remaining, each.daily, each.runs_out) for each in found.students] == [
        ("student3", 0, 1.2, moment(world.now)),
        ("student2", 0.72, 0.48, moment(world.now + 36 * HOUR)),
    ]
    assert found.daily == 2.4
    assert abs(found.budget_runs_out.timestamp() - (world.now + 17.6 / 2.4 * DAY)) < 1

    grant(world, "student2", 5)
    assert [each.name for each in world.on_course(outlook.outlook).students] == ["student3"]


def test_the_pace_is_the_last_weeks_and_the_end_of_the_quota_is_not_running_out(make_world):
    world = make_world({"courses": {"dl101": course(quota=[{"amount": 3, "until": "2025-09-30"}])}})
    world.run("student1", 20 * HOUR)
    world.wait(7 * DAY - 7 * HOUR)
    world.run("student2", 0)
    assert world.on_course(outlook.outlook).daily == 0.12
    assert [each.name for each in world.on_course(outlook.outlook).students] == ["student1"]
    world.wait(6 * HOUR)
    assert world.on_course(outlook.outlook).students == []
    world.go_to("2025-10-01T00:00")
    assert world.on_course(outlook.outlook).until is None


def test_balances_in_bulk_are_those_read_one_by_one(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    grant(world, "student1", 0.5, expires="2025-09-12")
    grant(world, "student2", 3)
    slip = NewWithdrawal(grant=grant(world, "student2", 300), why="x")
    world.write(money.withdraw, "dl101", slip, "staff")
    for user in ("student1", "student2", "student3", "instructor"):
        world.start(user)
    world.on_course(members.drop, "student3")

    def both(tx, course):
        people = tx.all(Member)
        one_by_one = [views.balance(tx, course, each.user, Role(each.role)) for each in people]
        in_bulk = outlook.member_views(tx, course, people)
        return [[(each.remaining, each.spent) for each in way] for way in (in_bulk, one_by_one)]

    for wait_s in (HOUR, 5 * HOUR, DAY, 3 * DAY, 4 * DAY, 30 * DAY):
        world.wait(wait_s)
        in_bulk, one_by_one = world.on_course(both)
        assert in_bulk == one_by_one
