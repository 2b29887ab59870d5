"""Class lists against a course. The reader has its own tests."""

import pytest

from fracspawner.errors import Refused
from fracspawner.messages.console import ClassList
from fracspawner.service.courses import class_lists, members
from fracspawner.store.tables import Member, Role
from tests.support.world import HOUR

COURSE = {
    "instructors": ["instructor"],
    "students": ["student1", "student2", "student3"],
    "groups": ["visitors"],
}


@pytest.fixture
def world(make_world):
    return make_world({"courses": {"dl101": COURSE}})


def preview(world, text, add_only=False):
    listed = class_lists.read(ClassList(text=text), world.settings)
    return world.read(class_lists.preview, "dl101", listed, add_only)


def apply(world, text, **options):
    given = ClassList(text=text, **options)
    return world.write(class_lists.apply, "dl101", class_lists.read(given, world.settings), given)


def people(world):
    rows = world.read(
        lambda tx: [(x.user, x.role, x.sections) for x in tx.all(Member, ~Member.dropped)]
    )
    return {user: (role, sections) for user, role, sections in rows}


def logins(rows):
    return [each.login for each in rows]


def test_a_list_does_what_its_preview_shows_and_then_nothing(world):
    text = "Username,Section\nStudent1,A\nstudent3,\nstudent4,B\ninstructor,A\n"
    before, shown = people(world), preview(world, text)
    assert people(world) == before
    assert [logins(x) for x in (shown.added, shown.removed, shown.moved)] == [
        ["student4"],
        ["student2"],
        ["student1"],
    ]
    assert [(row.who, row.reason) for row in shown.skipped] == [("instructor", "staff")]
    assert apply(world, text, expect=shown.digest) == shown
    assert people(world) == {
        "instructor": ("instructor", []),
        "student1": ("student", ["A"]),
        "student3": ("student", []),
        "student4": ("student", ["B"]),
    }
    again = apply(world, text)
    assert (again.added, again.removed, again.moved, again.unchanged) == ([], [], [], 3)


def test_a_dropped_student_keeps_their_history_and_can_come_back(world):
    world.run("student2", HOUR)
    apply(world, "student1")
    world.restart()
    assert world.refusal("student2").status == 403
    assert logins(apply(world, "student2", add_only=True).added) == ["student2"]
    assert world.balance("student2").spent == 0.12
    assert people(world).keys() == {"instructor", "student1", "student2"}


def test_nothing_is_done_if_the_class_changed_since_the_preview(world):
    shown = preview(world, "student1 student2")
    apply(world, "student9", add_only=True)
    with pytest.raises(Refused, match="changed since the preview"):
        apply(world, "student1 student2", expect=shown.digest)
    assert {"student3", "student9"} <= people(world).keys()


def test_someone_who_is_in_through_a_group_is_not_said_to_be_removed(world):
    world.write(members.follow_hub, {"visitors": ["visitor"]}, None)
    done = apply(world, "student1 student2 student3")
    assert (done.removed, [row.reason for row in done.skipped]) == ([], ["from_hub"])
    assert "visitor" in people(world)


def test_a_student_who_was_made_staff_after_the_preview_is_not_demoted_or_removed(world):
    shown = preview(world, "student1 student4")
    for login in ("student2", "student4"):
        world.on_course(members.enrol, login, Role.ASSISTANT, "staff")
    with pytest.raises(Refused, match="changed since the preview"):
        apply(world, "student1 student4", expect=shown.digest)
    done = apply(world, "student1 student4")
    assert [(row.who, row.reason) for row in done.skipped] == [("student4", "staff")]
    assert [people(world)[login][0] for login in ("student2", "student4")] == ["assistant"] * 2


def test_someone_who_is_left_to_a_group_goes_when_they_leave_it(world):
    world.write(members.follow_hub, {"visitors": ["student2"]}, None)
    assert logins(apply(world, "student1").removed) == ["student3"]
    assert "student2" in people(world)
    world.write(members.follow_hub, {"visitors": []}, None)
    assert "student2" not in people(world)


def test_a_section_from_a_hub_group_is_not_said_to_be_taken_away(make_world):
    world = make_world({"courses": {"dl101": {"section_groups": ["monday"]}}})
    world.write(members.follow_hub, {"monday": ["student1"]}, None)
    (moved,) = apply(world, "Username,Section\nstudent1,A").moved
    assert moved.sections == people(world)["student1"][1] == ["A", "monday"]
    assert preview(world, "Username,Section\nstudent1,A").moved == []


def test_the_longest_list_is_taken(world):
    done = apply(world, "\n".join(f"student{number}" for number in range(1, 50_001)))
    assert (len(done.added), len(people(world))) == (49_997, 50_001)
