"""The preview: who is added, removed and moved."""

import random

import pytest

from fracspawner.roster import Roster, Student, compare
from tests.roster.files import delimited, roster

CLASS = {"s1": ["A"], "s2": ["A"], "s3": ["B"]}


@pytest.mark.parametrize(
    ("text", "add_only", "added", "removed", "moved"),
    [
        ("Username,Section\ns1,A\ns2,A\ns3,B", False, [], [], {}),
        ("S1\nS2\nS3", False, [], [], {}),
        ("s1\ns3\ns4", False, ["s4"], ["s2"], {}),
        ("s4", True, ["s4"], [], {}),
        ("Username,Section\ns1,B\ns2,\ns3,B", False, [], [], {"s1": ("B",), "s2": ()}),
        ("Username,Section\ns1,B", True, [], [], {"s1": ("A", "B")}),
    ],
)
def test_changes(text, add_only, added, removed, moved):
    changes = compare(CLASS, roster(text), add_only=add_only)
    assert [student.login for student in changes.added] == added
    assert list(changes.removed) == removed
    assert {change.login: change.after for change in changes.section_changed} == moved
    assert changes.empty == (not (added or removed or moved))
    assert not changes.warnings


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("s1\ns2", "everyone in B"),
        ("s3", "removes 2 of 3"),
        ("s1@example.edu\ns2\ns3", "another email domain"),
    ],
)
def test_suspicious_removals_come_with_a_warning(text, warning):
    assert warning in " ".join(compare(CLASS, roster(text)).warnings)


def test_a_hub_group_is_taken_as_it_is():
    changes = compare(CLASS, Roster.from_group(["s1", "s2", "s3", "Guest One", "Guest One"]))
    assert changes.added == (Student("Guest One"),)
    assert changes.unchanged == ("s1", "s2", "s3")


@pytest.mark.parametrize("add_only", [False, True])
def test_uploading_again_changes_nothing(add_only):
    chance = random.Random(7)
    current = {}
    for _ in range(200):
        rows = [[f"s{chance.randrange(12)}", chance.choice(["", "A", "B"])] for _ in range(8)]
        listed = roster(delimited([["Username", chance.choice(["Section", "Seat"])], *rows]))
        changes = compare(current, listed, add_only=add_only)
        changed = {student.login: student.sections for student in changes.added}
        changed |= {change.login: change.after for change in changes.section_changed}
        everyone = [*changed, *changes.removed, *changes.unchanged]
        assert sorted(everyone) == sorted({*current, *listed.logins})
        current = {login: current[login] for login in changes.unchanged} | changed
        assert compare(current, listed, add_only=add_only).empty
