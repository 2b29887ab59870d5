"""From an LTI 1.3 launch to a running server, with the real authenticator and a browser."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.console.driving import PREFIX, answer, figure, inspect, open_tab, press, row, said
from tests.console.school import MARKUP
from tests.support.browser import PATIENCE_MS
from tests.support.hub import Hub, StartError, ok, wait_for
from tests.support.lti_platform import ASSISTANT, INSTRUCTOR, LEARNER, Platform, member

COURSE, TITLE = "lti1-dl-101", f"Deep Learning {MARKUP}"


@pytest.fixture(scope="module")
def platform():
    with Platform() as platform:
        yield platform


@pytest.fixture(scope="module")
def hub(tmp_path_factory, platform):
    settings = {
        "profiles": {"small": {"vram": "2GiB", "price": 1}},
        "courses": {"vision": {"name": "Vision", "budget": 50}},
        "lti": {"token_url": f"{platform.url}/token"},
    }
    config = platform.hub_config + 'c.Authenticator.username_map = {"old.name": "student3"}'
    options = {"config": config, "base_url": "/school/", "light": True}
    with Hub(tmp_path_factory.mktemp("lti"), settings, **options) as hub:
        platform.tool_keys = lambda: ok(hub.http.get(f"{hub.url}{PREFIX}lti/jwks"))
        assert platform.launch(hub, "teacher", INSTRUCTOR, title=TITLE) == 302
        wait_for(lambda: ok(hub.service("GET", "platform-courses")))
        yield hub


@contextmanager
def launched(browser, hub, platform, login, roles, to):
    with browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-GB") as context:
        context.set_default_timeout(PATIENCE_MS)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(platform.launch_url(hub, login, roles, title=TITLE, to=PREFIX + to))
        expect(page.locator("main h1")).to_be_visible()
        yield page
        assert errors == []
        assert page.evaluate("window.ran") is None


def people(hub, course):
    rows = ok(hub.service("GET", f"courses/{course}/members"))
    return {x["name"]: (x["role"], x["sections"]) for x in rows if not x["dropped"]}


def test_an_admin_answers_a_request_and_links_a_second_course(browser, hub, platform):
    assert platform.launch(hub, "student1", LEARNER, title=TITLE, sections='["Lab A"]') == 302
    assert platform.launch(hub, "student1", ASSISTANT, context="c2", title="Seeing") == 302
    wait_for(lambda: len(ok(hub.service("GET", "platform-courses"))) == 2)
    with pytest.raises(StartError, match="budget"):
        hub.start("student1", profile="small")
    with launched(browser, hub, platform, "admin", [], "") as page:
        expect(page.locator("main")).to_contain_text(f"asked for the course {TITLE}")
        page.get_by_role("link", name="Courses and funds", exact=True).click()
        asked, second = (row(page, "Learning platform", x) for x in ("Deep Learning", "Seeing"))
        expect(asked).to_contain_text("Awaits a budget")
        inspect(page, "platform-courses")
        press(asked, f"Give a budget: {TITLE}")
        answer(page, "Save", {"Budget": "100"})
        expect(asked).not_to_contain_text("Awaits a budget")
        hub.start("student1", profile="small")

        (stale, _) = ok(hub.service("GET", "platform-courses"))
        press(second, "Link: Seeing")
        page.get_by_role("dialog").get_by_label("Course").select_option("vision")
        inspect(page, "platform-link")
        answer(page, "Link")
        said(page, "Seeing is linked to vision.")
        path, headers = f"platform-courses/{stale['id']}/link", {"If-Match": stale["version"]}
        assert hub.service("PUT", path, json={"course": COURSE}, headers=headers).status_code == 412
        assert platform.launch(hub, "student1", ASSISTANT, context="c2", title="Seeing") == 302
        assert wait_for(lambda: people(hub, "vision")) == {"student1": ("assistant", [])}
        assert people(hub, COURSE)["student1"] == ("student", ["Lab A"])

        press(second, "Unlink: Seeing")
        answer(page, "Unlink")
        expect(second).to_contain_text("No course")


def test_an_instructor_synchronises_and_a_stale_preview_is_shown_anew(browser, hub, platform):
    listed = [member("teacher", INSTRUCTOR), member("student1", sections=["Lab B"])]
    platform.members["c1"] = [*listed, member("student2", sections=["Lab A"], name="Student Two")]
    with launched(browser, hub, platform, "teacher", INSTRUCTOR, f"courses/{COURSE}") as page:
        open_tab(page, "Class list")
        expect(page.get_by_label("The learning platform")).to_be_checked()
        press(page, "Preview")
        expect(row(page, "To be added", "student2")).to_contain_text("Student Two")
        platform.members["c1"].append(member("Old.Name"))
        press(page, "Apply these changes")
        expect(page.get_by_role("alert")).to_contain_text("changed since the preview")
        expect(row(page, "To be added", "student3")).to_be_visible()
        expect(figure(page, "Skipped")).to_have_text("1")
        assert "student2" not in people(hub, COURSE)
        inspect(page, "platform-list")
        press(page, "Apply these changes")
        said(page, "The class list was applied")
    assert platform.launch(hub, "Old.Name", LEARNER, title=TITLE, sections='["Lab B"]') == 302
    wait_for(lambda: people(hub, COURSE)["student3"][1], "the launch to find the same student")
    assert people(hub, COURSE) == {
        "teacher": ("instructor", []),
        "student1": ("student", ["Lab B"]),
        "student2": ("student", ["Lab A"]),
        "student3": ("student", ["Lab B"]),
    }
