"""Courses and funds: their names, the automatic course, and the record of their changes."""

import pytest

from fracspawner.errors import Refused
from fracspawner.service.courses import catalog, members
from fracspawner.service.runtime.alerts import STANDING
from fracspawner.store.tables import Alert, Change, Course
from tests.support.world import course


def edit(world, course_id, **changes):
    world.write(lambda tx: catalog.edit(tx, tx.need(Course, course_id), changes))


def standing(world):
    return world.read(lambda tx: [alert.kind for alert in tx.all(Alert, STANDING)])


def test_ids_that_differ_only_in_capitals_are_one(make_world):
    world = make_world({"funds": {"faculty": {"amount": 1}}})
    with pytest.raises(Refused, match="already a course dl101"):
        world.write(catalog.create, "DL101", {})
    with pytest.raises(Refused, match="already a fund faculty"):
        world.write(catalog.set_fund, "Faculty", 5)


def test_a_department_is_spelt_as_other_courses_have_it(make_world):
    world = make_world({"courses": {"dl101": course(department="Computer science")}})

    def department(course_id):
        return world.read(lambda tx: tx.need(Course, course_id).terms.department)

    edit(world, "dl101", department="Computer Science")
    assert department("dl101") == "Computer Science"
    world.write(catalog.create, "vision", {"department": "computer  science"})
    assert department("vision") == "Computer Science"


@pytest.mark.parametrize("closing", [{"everyone": False}, {"budget": 10}])
def test_the_automatic_course_is_an_alert_while_it_is_a_way_round_another(make_world, closing):
    world = make_world({"courses": {}})
    assert standing(world) == []
    world.write(catalog.create, "dl101", {"budget": 5})
    assert standing(world) == ["everyone_open"]
    edit(world, "default", **closing)
    world.restart()
    assert standing(world) == []
    assert bool(world.read(members.courses_of, "visitor")) == ("budget" in closing)


def test_a_change_of_the_settings_is_on_record_once(make_world):
    world = make_world({"courses": {"dl101": course(budget=10)}})
    world.restart({"courses": {"dl101": course(budget=20)}})
    world.restart()

    def edits(tx):
        rows = tx.all(Change, Change.action == "course.edited", order=Change.id)
        return [(row.source, row.before, row.after) for row in rows]

    assert world.read(edits) == [
        ("settings", {"budget": None}, {"budget": 10}),
        ("settings", {"budget": 10}, {"budget": 20}),
    ]
