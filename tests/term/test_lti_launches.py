"""What a launch does to courses and their members. Launches on a real hub have their own tests."""

import asyncio
import logging

import pytest

from fracspawner.lti import claims
from fracspawner.lti.authenticator import LaunchSender
from fracspawner.messages.lti import Launch
from fracspawner.rest import RestClient
from fracspawner.service.courses import catalog, enrolments, launches, members, platform_courses
from fracspawner.service.runtime import alerts
from fracspawner.service.term import archiving, deleting
from fracspawner.store.tables import Alert, Change, Course, PlatformCourse, Role
from tests.support.lti_platform import ASSISTANT, INSTRUCTOR, LEARNER, MEMBERSHIP, Platform

ASKED = "lti1-dl101"
VOCABULARY = "http://purl.imsglobal.org/vocab"


@pytest.fixture
def world(make_world):
    return make_world()


def launch(world, user, role, context="c1", **fields):
    fields = {"platform": "p", "deployment": "d", "title": "Learning", "label": "DL101"} | fields
    world.write(launches.take, Launch(user=user, role=role, context=context, **fields))


def people(world, course_id=ASKED):
    found = world.read(enrolments.read, course_id)
    return {user: (each.role, each.sections) for user, each in found.items() if each.role}


def link(world, course_id):
    world.write(
        lambda tx: platform_courses.link(tx, tx.first(PlatformCourse), tx.course(course_id))
    )


def course_ids(world):
    return world.read(lambda tx: sorted(course.id for course in tx.all(Course)))


def standing_alerts(world):
    return world.read(lambda tx: [(x.kind, x.course_id) for x in tx.all(Alert, alerts.STANDING)])


@pytest.mark.parametrize(
    ("roles", "role"),
    [
        (LEARNER, "student"),
        (INSTRUCTOR, "instructor"),
        (ASSISTANT, "assistant"),
        ([*INSTRUCTOR, *LEARNER], "student"),
        ([*LEARNER, f"{VOCABULARY}/lis/v2/institution/person#Instructor"], "student"),
        ([f"{VOCABULARY}/lis/v2/institution/person#Instructor"], None),
        ([f"{VOCABULARY}/lis/v2/system/person#Administrator"], None),
        ([f"{MEMBERSHIP}/Learner#Instructor"], "student"),
        ([f"{MEMBERSHIP}#Mentor", f"{MEMBERSHIP}#ContentDeveloper"], None),
        ([*LEARNER, f"{VOCABULARY}/lti/system/person#TestUser"], None),
        (["Instructor", " urn:lti:sysrole:ims/lis/Administrator"], "instructor"),
        (["Student"], "student"),
        (["urn:lti:role:ims/lis/TeachingAssistant"], "assistant"),
        (["urn:lti:role:ims/lis/Learner/Instructor"], "student"),
        (["urn:lti:instrole:ims/lis/Instructor"], None),
        (["https://example.edu/roles#Instructor"], None),
        ([""], None),
    ],
)
def test_roles(roles, role):
    assert claims.role_from(roles) == role


@pytest.mark.parametrize(
    ("given", "sections"),
    [
        ('["Mon, 9", "Lab A"]', ["Lab A", "Mon, 9"]),
        ("12,7", ["12", "7"]),
        ("[Online] A", ["[Online] A"]),
        (12, ["12"]),
        ("", []),
        ("$com.instructure.User.sectionNames", None),
        (None, None),
    ],
)
def test_sections(given, sections):
    assert claims.sections_from({"sections": given}) == sections


def test_an_instructors_first_launch_asks_for_a_course_that_spends_nothing_until_funded(world):
    for user, role in (("early", "student"), ("helper", "assistant"), ("parent", None)):
        launch(world, user, role)
    assert course_ids(world) == ["dl101"]
    for _ in range(2):
        launch(world, "teacher", "instructor")
    launch(world, "early", "student", sections=["A"])
    assert course_ids(world) == ["dl101", ASKED]
    assert people(world) == {"teacher": ("instructor", []), "early": ("student", ["A"])}
    assert standing_alerts(world) == [("course_requested", ASKED)]
    assert {world.refusal(user).reason for user in ("teacher", "early")} == {"no_budget"}
    world.on_course(catalog.edit, {"name": "Renamed"}, course_id=ASKED)
    assert standing_alerts(world)
    world.on_course(catalog.edit, {"budget": 10}, course_id=ASKED)
    assert standing_alerts(world) == []
    assert world.lease(world.start("early")).course == ASKED


def test_a_launch_is_on_record_once(world):
    for _ in range(2):
        launch(world, "teacher", "instructor")
    changes = world.read(lambda tx: [(x.source, x.action) for x in tx.all(Change, order=Change.id)])
    by_launch = [action for source, action in changes if source == "launch"]
    assert by_launch == ["course.created", "course.edited", "platform.linked", "member.enrolled"]


@pytest.mark.parametrize("other", [{"context": "c2"}, {"deployment": "e"}, {"platform": "q"}])
def test_a_second_course_keeps_the_first_and_gives_no_rights_in_it(world, other):
    launch(world, "teacher", "instructor")
    launch(world, "both", "student", sections=["A"])
    launch(world, "both", "instructor", **other)
    assert people(world)["both"] == ("student", ["A"])
    assert people(world, "lti2-dl101") == {"both": ("instructor", [])}


def test_roles_and_sections_follow_the_platform_but_appointed_staff_stay(world):
    launch(world, "someone", "instructor", sections=["A"])
    launch(world, "someone", "student")
    assert people(world) == {"someone": ("student", ["A"])}
    world.on_course(members.enrol, "someone", Role.ASSISTANT, "staff", course_id=ASKED)
    for role in ("student", "instructor"):
        launch(world, "someone", role, sections=["B"])
        assert people(world) == {"someone": ("assistant", ["B"])}


def test_an_admin_links_and_unlinks(world):
    launch(world, "teacher", "instructor")
    link(world, "dl101")
    assert standing_alerts(world) == []
    launch(world, "student1", "assistant")
    link(world, None)
    launch(world, "late", "instructor")
    assert people(world, "dl101")["student1"] == ("assistant", [])
    assert "late" not in people(world, "dl101") | people(world)
    assert course_ids(world) == ["dl101", ASKED]


@pytest.mark.parametrize("ending", [archiving.archive, deleting.delete_course])
def test_a_course_that_has_ended_takes_no_launch_and_is_not_asked_for_again(world, ending):
    launch(world, "teacher", "instructor")
    world.on_course(ending, course_id=ASKED)
    before = (people(world), course_ids(world))
    launch(world, "late", "instructor")
    assert (people(world), course_ids(world), standing_alerts(world)) == (*before, [])


def test_requests_can_be_turned_off(make_world):
    world = make_world({"lti": {"course_requests": False}})
    launch(world, "teacher", "instructor")
    assert course_ids(world) == ["dl101"]


def test_a_launch_is_sent_again_until_the_service_takes_it():
    path = "/services/fracspawner/api/spawner/launch"

    async def log_in(service):
        service.replies[path] = (503, {}, {})
        sender = LaunchSender(RestClient(service.url, "key k"))
        await sender.send(Launch(user="u", platform="p", context="c", role=None), "/", logging.root)
        service.replies[path] = (204, {}, "")
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    with Platform() as service:
        asyncio.run(log_in(service))
    assert service.requests == [(path, "key k")] * 2
