"""Launches by LTI 1.1, with the real authenticator. Those by 1.3 are in tests/console."""

import pytest

from tests.support.hub import Hub, ok, wait_for
from tests.support.lti_platform import CONSUMERS, launch_by_1_1

SETTINGS = {"courses": {"dl101": {}}}
CONFIG = f"""
c.JupyterHub.authenticator_class = "ltiauthenticator.lti11.auth.LTI11Authenticator"
c.LTI11Authenticator.consumers = {CONSUMERS!r}
c.LTI11Authenticator.username_key = "user_id"

async def own_hook(authenticator, handler, model):
    if model["name"] == "barred":
        return None
    model["auth_state"].clear()
    return {{**model, "name": model["name"].removesuffix(".guest")}}

c.LTI11Authenticator.post_auth_hook = own_hook
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("lti"), SETTINGS, config=CONFIG, light=True) as hub:
        assert launch_by_1_1(hub, "teacher", "Instructor") == 302
        wait_for(lambda: ok(hub.service("GET", "platform-courses")))
        yield hub


def people(hub, course="lti1-dl101"):
    rows = ok(hub.service("GET", f"courses/{course}/members"))
    return {row["name"]: (row["role"], row["sections"]) for row in rows}


def test_a_launch_enrols_under_the_name_that_the_admins_own_hook_gives(hub):
    learner = "urn:lti:role:ims/lis/Learner,urn:lti:instrole:ims/lis/Instructor"
    assert launch_by_1_1(hub, "Student1.guest", learner, custom_sections="3,4") == 302
    assert wait_for(lambda: people(hub).get("student1")) == ("student", ["3", "4"])
    assert people(hub)["teacher"] == ("instructor", [])


def test_a_launch_that_is_turned_away_enrols_nobody(hub):
    launch_by_1_1(hub, "barred", "Instructor")
    assert launch_by_1_1(hub, "unsigned", "Instructor", secret="wrong") == 401
    assert people(hub).keys().isdisjoint({"barred", "unsigned"})


def test_a_launch_from_no_course_is_only_a_login(hub):
    assert launch_by_1_1(hub, "visitor", "Instructor", context_id="") == 302
    assert "visitor" not in people(hub)


def test_another_consumers_course_with_the_same_id_is_another_course(hub):
    assert launch_by_1_1(hub, "stranger", "Instructor", consumer="other") == 302
    wait_for(lambda: len(ok(hub.service("GET", "platform-courses"))) == 2)
    assert "stranger" not in people(hub)
    assert people(hub, "lti2-dl101") == {"stranger": ("instructor", [])}


def test_a_launch_after_a_deletion_inherits_no_role(hub):
    ok(hub.service("PUT", "courses/lti1-dl101/members/reused", json={"role": "instructor"}))
    ok(hub.service("GET", "courses/lti1-dl101", "reused"))
    ok(hub.api("DELETE", "users/reused"))
    assert launch_by_1_1(hub, "reused", "Learner", custom_sections="9") == 302
    wait_for(lambda: people(hub).get("reused", ("", []))[1])
    assert people(hub)["reused"] == ("student", ["9"])


def test_lti_1_1_has_no_class_list(hub):
    path = "courses/lti1-dl101/class-list/preview"
    refusal = hub.service("POST", path, "teacher", json={"platform": True}).json()
    assert refusal["reason"] == "cannot_synchronise"
    assert "LTI 1.1" in refusal["message"]


def test_a_service_that_does_not_answer_blocks_no_login_and_enrols_later(hub):
    service = hub.service_process()
    service.suspend()
    try:
        assert launch_by_1_1(hub, "student2", "Learner") == 302
    finally:
        service.resume()
    assert wait_for(lambda: people(hub).get("student2")) == ("student", [])
