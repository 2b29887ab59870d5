"""Members by hand and from the hub's groups, and what editing one does to the other."""

import asyncio

import pytest

from fracspawner.messages.people import NewMembers
from fracspawner.messages.public import Membership, Page
from fracspawner.service.api import members as routes
from fracspawner.service.courses import catalog, members, typed_logins
from fracspawner.service.runtime.versions import Expected
from fracspawner.store.tables import Role
from tests.labs.classroom import refusal_of
from tests.term.accounts import QUOTA, School

GROUPS = {
    "groups": ["class"],
    "section_groups": ["monday", "friday"],
    "assistant_groups": ["tutors"],
    "instructor_groups": ["lecturers"],
}


@pytest.fixture
def school(tmp_path, database_url):
    school = School(tmp_path, database_url, **GROUPS)
    school.hub.add("cy", "dee")
    yield school
    school.close()


def set_groups(school, **groups):
    school.hub.groups = groups
    school.follow()


def put(school, login, expected=None, **body):
    expected = Expected(if_match=expected)
    return school.call(routes.put_member, "dl101", login, Membership(**body), expected=expected)


def add(school, logins, **body):
    return school.call(routes.add_members, "dl101", NewMembers(logins=logins, **body))


def test_roles_and_sections_follow_the_hub_both_ways(school):
    set_groups(school, lecturers=["cy"], tutors=["ada", "cy"], monday=["dee", "bea"])
    roles = [school.role(login) for login in ("cy", "ada", "dee")]
    assert roles == ["instructor", "assistant", "student"]
    assert school.sections("dee") == school.sections("bea") == ["monday"]

    set_groups(school, tutors=["cy"], friday=["dee"])
    assert [school.role(login) for login in ("cy", "ada", "bea")] == ["assistant", *["student"] * 2]
    assert (school.sections("dee"), school.sections("bea")) == (["friday"], [])
    assert ("hub", {"role": "instructor"}, {"role": "assistant"}) in school.changes("member.edited")

    school.on_course(catalog.edit, dict.fromkeys(GROUPS))
    school.follow()
    assert [school.role(login) for login in ("cy", "dee", "ada")] == [None, None, "student"]


def test_a_group_counts_from_its_members_next_request(school):
    for lecturers, role in [([], None), (["cy"], "instructor"), ([], None)]:
        school.hub.groups = {"lecturers": lecturers}
        school.arrive("cy")
        assert school.role("cy") == role


def test_a_section_does_not_keep_someone_who_leaves_the_group(school):
    set_groups(school, **{"class": ["cy", "dee"]})
    assert put(school, "cy", role="student", sections=["A"]).through_hub
    assert not put(school, "dee", role="assistant").through_hub
    assert put(school, "dee", role="student").through_hub
    set_groups(school)
    assert (school.role("cy"), school.role("dee")) == (None, None)


def test_a_section_does_not_keep_someone_who_leaves_the_settings(school):
    put(school, "ada", sections=["A"])
    school.restart({"courses": {"dl101": {"students": ["bea"], "quota": QUOTA}}})
    assert school.role("ada") is None
    dropped = ("settings", {"role": "student", "sections": ["A"]}, None)
    assert dropped in school.changes("member.dropped")


def test_what_the_hub_gives_is_not_taken_away_only_to_come_back(school):
    set_groups(school, tutors=["ada"], monday=["bea"])
    assert refusal_of(put, school, "ada", role="student").reason == "from_hub"
    assert "section monday" in refusal_of(put, school, "bea", sections=["A"]).message
    school.call(routes.drop_member, "dl101", "bea")
    assert school.role("bea") == "student"
    set_groups(school)
    assert (school.role("ada"), school.role("bea")) == ("student", None)


def test_adding_takes_several_logins_and_demotes_nobody(school):
    put(school, "ada", sections=["Group One"])
    answer = add(school, "Dave erin; frank,instructor dave", sections=["group  one"])
    assert [each.name for each in answer.added] == ["dave", "erin", "frank"]
    assert [(each.name, each.role) for each in answer.unchanged] == [("instructor", "instructor")]
    assert (school.sections("erin"), school.sections("instructor")) == (["Group One"], [])
    assert put(school, "instructor", sections=["B"]).role == "instructor"
    assert "3 logins" in refusal_of(put, school, "gil hal; ivy").message


def test_an_edit_of_a_member_notices_that_it_is_stale(school):
    seen = school.call(routes.list_members, "dl101", Page())[0]
    put(school, seen.name, seen.version, role="assistant")
    assert refusal_of(put, school, seen.name, seen.version, sections=["A"]).reason == "stale"
    stale = Expected(if_match=seen.version)
    assert refusal_of(school.call, routes.drop_member, "dl101", "ada", expected=stale).status == 412
    assert school.role("ada") == "assistant"


def test_typed_logins(school):
    def read(*texts):
        return school.read(typed_logins.read, texts)

    assert read(" a\nb\tc ", "d@example.org;;A") == [*"abc", "d@example.org"]
    assert read('"Ada King", bea') == ["ada king", "bea"]
    school.on_course(members.enrol, "ada king", Role.STUDENT, "staff")
    assert read("Ada King") == ["ada king"]
    assert "not a list of logins" in refusal_of(read, "Cy One <cy@example.org>").message
    assert "slash" in refusal_of(read, "a/b").message


def test_a_group_is_missing_for_as_long_as_the_hub_has_none(school):
    follower, terms = school.service.follower, school.on_course(lambda tx, course: course.terms)
    school.hub.groups = {name: [] for name in ("class", "monday", "friday", "lecturers")}
    assert asyncio.run(follower.missing_groups_now(terms)) == ["tutors"]
    set_groups(school, **school.hub.groups, tutors=[])
    assert follower.missing_groups(terms) == []
