"""Grants to a section, and the limit on an assistant's grants."""

import pytest

from fracspawner.errors import Refused
from fracspawner.messages.console import Days
from fracspawner.messages.public import NewGrant, NewRefund
from fracspawner.service.api import money
from fracspawner.service.courses import members, teams
from fracspawner.service.reporting import ledger_export
from fracspawner.store.tables import Role
from tests.service.test_money import QUOTA, grant, withdraw
from tests.support.world import DAY, HOUR, course
from tests.term.test_teams import terms


@pytest.fixture
def world(make_world):
    given = course(quota=QUOTA, assistants=["assistant", "second"], assistant_grant_limit=1)
    return make_world({"courses": {"dl101": given}})


def assistant_grants(world, by="assistant", **wish):
    wish = NewGrant.model_validate({"why": "Refund: no limit on these", **wish})
    return world.read(money.written, world.write(money.grant, "dl101", wish, by))


def test_small_grants_add_up_to_the_limit(world):
    world.on_course(teams.create, terms())
    for whom in ({"user": "student1"}, {"user": "student2"}, {"team": "Red"}):
        assistant_grants(world, amount=0.3, **whom)
    for whom in ({"user": "student3"}, {"team": "Red"}):
        with pytest.raises(Refused, match=r"may grant 1\.00 in this course, and you have 0\.10"):
            assistant_grants(world, amount=0.3, **whom)
    assert world.balance("student3").remaining == 1.2
    assert assistant_grants(world, by="second", user="student3", amount=1).total == 1
    assert grant(world, user="student3", amount=50).total == 50


def test_a_grant_to_all_counts_for_each_student(world):
    with pytest.raises(Refused, match=r"That is 2\.00 credits in all"):
        assistant_grants(world, everyone=True, amount=0.1)


def test_only_the_unspent_part_of_a_withdrawn_grant_can_be_given_again(world):
    for _ in range(2):
        wish = {"user": "student1", "amount": 1, "expires": "2025-09-11", "key": "once"}
        [given] = assistant_grants(world, **wish).entries
    world.run("student1", 5 * HOUR)
    withdraw(world, given)
    with pytest.raises(Refused, match=r"you have 0\.40"):
        assistant_grants(world, user="student1", amount=0.41)
    assert assistant_grants(world, user="student1", amount=0.4).total == 0.4


def test_a_refund_is_no_grant_of_the_assistants(world):
    lease = world.run("student1", 5 * HOUR)
    world.wait(7 * DAY)
    world.write(money.refund, "dl101", NewRefund(lease=lease, why="An outage"), "assistant")
    assistant_grants(world, user="student1", amount=1)
    assert world.balance("student1").remaining == 2.8
    assert b"Refund: An outage" in world.read(ledger_export.to_csv, "dl101", Days())


def test_a_grant_goes_to_each_student_of_a_section(world):
    for user, sections in (("student1", ["A"]), ("student2", ["A", "B"]), ("student3", ["B"])):
        world.on_course(members.enrol, user, Role.STUDENT, "staff", sections)
    assert [x.user for x in grant(world, section="A", amount=2).entries] == ["student1", "student2"]
    with pytest.raises(Refused, match="is in the section 'C'"):
        grant(world, section="C", amount=2)
    with pytest.raises(Refused, match="Name one student"):
        grant(world, section="A", user="student1", amount=2)
