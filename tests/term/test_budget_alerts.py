"""A budget or a fund that is nearly spent."""

from fracspawner.service.courses import budget_alerts, catalog
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert
from tests.support.world import DAY, HOUR, MINUTE, course


def standing(world):
    world.write(budget_alerts.apply, world.read(budget_alerts.changes))
    assert world.read(budget_alerts.changes) == []
    found = world.read(lambda tx: tx.all(Alert, alerts.STANDING))
    return {(each.kind, each.course_id): each.message for each in found}


def test_a_running_server_raises_the_alert_and_a_larger_budget_clears_it(make_world):
    world = make_world({"courses": {"dl101": course(name="Deep Learning", budget=20)}})
    world.start("student1", "whole")
    world.wait(9 * HOUR - MINUTE)
    assert standing(world) == {}
    world.wait(MINUTE)
    [(key, message)] = standing(world).items()
    assert key == ("budget_low", "dl101")
    assert message.startswith("The budget of Deep Learning has 2.00 of its 20.00 credits left.")
    world.wait(2 * HOUR)
    assert "has 0.00 of its 20.00" in standing(world)[key]
    world.on_course(catalog.edit, {"budget": 40})
    assert standing(world) == {}


def test_a_fund_is_named_as_a_fund_and_counts_what_is_booked(make_world):
    given = {
        "funds": {"faculty": {"amount": 10}},
        "courses": {"dl101": course(budget=100, fund="faculty"), "other": {"fund": "faculty"}},
        "notifications": {"nearly_spent": 75},
    }
    world = make_world(given)
    world.run("student1", 2 * HOUR, "whole")
    assert standing(world) == {}
    world.on_course(lambda tx, other: setattr(other, "booked", 4 * 10**6), course_id="other")
    [(key, message)] = standing(world).items()
    assert key == ("fund_low", None)
    assert message.startswith("The fund faculty has 2.00 of its 10.00 credits left.")
    world.write(catalog.set_fund, "faculty", 20 * 10**6)
    assert standing(world) == {}


def test_courses_that_are_idle_archived_or_free_raise_nothing(make_world):
    world = make_world({"courses": {"dl101": course(budget=2.1), "asked-for": {"budget": 0}}})
    world.run("student1", HOUR, "whole")
    world.wait(100 * DAY)
    assert standing(world) == {}
    world.run("student1", MINUTE)
    assert list(standing(world)) == [("budget_low", "dl101")]
    world.wait(100 * DAY)
    assert list(standing(world)) == [("budget_low", "dl101")]
    world.on_course(catalog.edit, {"credits": False})
    assert standing(world) == {}
    world.on_course(catalog.edit, {"credits": True})
    world.run("student1", MINUTE)
    assert standing(world)
    world.on_course(lambda tx, course: setattr(course, "archived_at", tx.now))
    assert standing(world) == {}
