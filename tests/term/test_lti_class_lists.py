"""A class list from a platform that the test plays."""

import asyncio

import pytest

from fracspawner import settings
from fracspawner.errors import Refused, UserError
from fracspawner.lti import claims
from fracspawner.lti.tool_key import KEY_FILE, ToolKey
from fracspawner.messages.console import ClassList
from fracspawner.service.courses import (
    class_lists,
    enrolments,
    launches,
    platform_courses,
    platform_lists,
)
from fracspawner.store.tables import Course, PlatformCourse
from tests.support.lti_platform import ASSISTANT, INSTRUCTOR, LEARNER, MEMBERSHIP, Platform, member
from tests.support.world import World

COURSE = "lti1-dl-101"


@pytest.fixture(scope="module")
def key_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("key")
    ToolKey.load(folder)
    return folder


@pytest.fixture(scope="module")
def running_platform():
    with Platform() as platform:
        yield platform


@pytest.fixture
def platform(running_platform, key_folder):
    running_platform.members, running_platform.replies = {"c1": [member("s1")]}, {}
    running_platform.tool_keys = lambda: {"keys": [ToolKey.load(key_folder).public_jwk]}
    running_platform.requests.clear()
    return running_platform


@pytest.fixture
def world(tmp_path, platform, key_folder):
    (tmp_path / KEY_FILE).write_bytes((key_folder / KEY_FILE).read_bytes())
    world = World(tmp_path, {"lti": {"token_url": f"{platform.url}/token"}})
    launch(world, platform, "teacher", INSTRUCTOR)
    yield world
    world.close()


def launch(world, platform, login, roles, login_claim="custom_login", **about):
    token = platform.claims(login, roles, **about)
    world.write(launches.take, claims.launch_from_token(login, token, login_claim))


def synchronise(world, course_id=COURSE, **options):
    given, sources = (
        ClassList(platform=True, **options),
        world.read(platform_lists.sources_of, course_id),
    )
    listed = asyncio.run(platform_lists.fetch(sources, given, world.settings))
    return world.write(class_lists.apply, course_id, listed, given)


def students(world):
    found = world.read(enrolments.read, COURSE)
    return {user: each.sections for user, each in found.items() if each.role == "student"}


def test_every_page_is_read_and_only_active_students_are_taken(world, platform):
    launch(world, platform, "gone", LEARNER)
    launch(world, platform, "s2", LEARNER, sections="A")
    platform.members["c1"] = [
        member("S1", sections=["A", "Mon, 9"]),
        member("helper", ASSISTANT),
        member("parent", [f"{MEMBERSHIP}#Mentor"]),
        member("left", status="Inactive"),
        member("teacher"),
        member("$Canvas.user.loginId", name="No Login"),
        member("s2", sections=["B"]),
    ]
    done = synchronise(world)
    assert students(world) == {"s1": ["A", "Mon, 9"], "s2": ["B"]}
    assert [(row.who, row.reason, row.line) for row in done.skipped] == [
        ("helper", "staff", None),
        ("parent", "not_student", None),
        ("left", "inactive", None),
        ("No Login", "no_login", None),
        ("teacher", "staff", None),
    ]
    assert "gives no login for some" in done.notices[0]
    assert synchronise(world).unchanged == 2


def test_a_student_whom_the_link_is_hidden_from_keeps_their_place_and_sections(world, platform):
    launch(world, platform, "s2@example.edu", LEARNER, "email", sections="A")
    platform.members["c1"] = [member("s1", sections=["B"]), member("s2")]
    del platform.members["c1"][1]["message"]
    synchronise(world)
    assert students(world) == {"s1@example.edu": ["B"], "s2@example.edu": ["A"]}


def test_someone_who_logs_in_by_the_platforms_id_is_not_removed(world, platform):
    launch(world, platform, "id-s2", LEARNER, "email")
    platform.members["c1"] += [member("s2", email=None)]
    synchronise(world, drop_domain=True)
    assert students(world).keys() == {"s1", "id-s2"}


def test_courses_that_are_linked_to_one_make_one_list(world, platform):
    launch(world, platform, "s2", LEARNER, context="c2")
    world.write(
        lambda tx: platform_courses.link(tx, tx.need(PlatformCourse, 2), tx.need(Course, COURSE))
    )
    platform.members = {"c1": [member("s1", sections=["A"])]}
    platform.members["c2"] = [member("s1", sections=["B"]), member("s2")]
    synchronise(world)
    assert students(world) == {"s1": ["A", "B"], "s2": []}


FAULTS = {
    "invalid_client": ("/token", (400, {}, {"error": "invalid_client"})),
    "status 500": ("/members/c1", (500, {}, {})),
    "not a list of members": ("/members/c1", (200, {}, "<html>")),
    "lists no students": ("/members/c1", (200, {}, {"members": []})),
    "does not end": ("/members/c1", (200, {"Link": '<c1>; rel="next"'}, {"members": []})),
    "status 404": (
        "/members/c1",
        (200, {"Link": '</lost>; rel="next"'}, {"members": [member("x")]}),
    ),
}


@pytest.mark.parametrize("said", FAULTS)
def test_a_platform_that_fails_changes_nothing(world, platform, said):
    launch(world, platform, "s2", LEARNER)
    path, platform.replies[path] = FAULTS[said]
    with pytest.raises(Refused, match=said):
        synchronise(world)
    assert students(world) == {"s2": []}


def test_the_token_goes_to_no_other_site(world, platform):
    with Platform() as other:
        elsewhere = f"{other.url}/members/c1"
        for said, reply in {
            "may be asked": (200, {"Link": f'<{elsewhere}>; rel="next"'}, {"members": []}),
            "status 302": (302, {"Location": elsewhere}, {}),
        }.items():
            platform.replies["/members/c1"] = reply
            with pytest.raises(Refused, match=said):
                synchronise(world)
        token = other.claims("teacher", INSTRUCTOR) | {"iss": platform.url}
        world.write(launches.take, claims.launch_from_token("teacher", token, "email"))
        with pytest.raises(Refused, match=r"lti\.platform_url"):
            synchronise(world)
        assert other.requests == []
        world.restart({"lti": {"token_url": f"{platform.url}/token", "platform_url": other.url}})
        other.members["c1"] = [member("s9")]
        synchronise(world)
        assert students(world) == {"s9@example.edu": []}


def test_what_stands_in_the_way_is_named(world):
    with pytest.raises(Refused, match="not linked"):
        synchronise(world, "dl101")
    world.restart({"lti": {}})
    with pytest.raises(Refused, match=r"lti\.token_url"):
        synchronise(world)
    with pytest.raises(UserError, match="begins with https://"):
        settings.load({"lti": {"token_url": "http://platform.example.edu/token"}})


def test_the_key_is_private_and_lasts(key_folder):
    assert (key_folder / KEY_FILE).stat().st_mode & 0o777 == 0o600
    public = ToolKey.load(key_folder).public_jwk
    assert public == ToolKey.load(key_folder).public_jwk
    assert public.keys() == {"kty", "n", "e", "kid", "alg", "use"}
