"""No edit undoes another or is done twice, and each is on record."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests
from playwright.sync_api import expect

from tests.console.driving import answer, console, fill, inspect, press, row, said
from tests.console.school import MARKUP, lab_in, school
from tests.support.hub import Hub, ok, wait_for


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with school(tmp_path_factory.mktemp("edits")) as hub:
        yield hub


def grants(hub, why):
    return [x for x in ok(hub.service("GET", "courses/dl101/grants")) if x["why"] == why]


def test_a_grant_whose_answer_is_lost_is_given_once(browser, hub):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    with console(browser, hub, "instructor", "courses/dl101/students") as page:
        page.route("**/grants", lose_the_answer, times=1)
        row(page, "Students", "student1").get_by_role("button", name="Grant").dblclick()
        dialog = page.get_by_role("dialog")
        fill(dialog, {"Credits": "2", "Reason": "Lost"})
        press(dialog, "Grant")
        expect(dialog.get_by_role("alert")).to_contain_text("may or may not have been done")
        page.keyboard.press("Escape")
        row(page, "Students", "student1").get_by_role("button", name="Grant").click()
        answer(page, "Grant", {"Credits": "2", "Reason": "Lost"})
    assert len(grants(hub, "Lost")) == 1


def test_a_stop_is_refused_once_what_it_was_meant_for_has_changed(hub):
    hub.start("student3", profile="small")
    route = f"courses/dl101/leases/{hub.lease('student3')['id']}/stop"

    def stop(expected):
        return hub.service("POST", route, "instructor", json={"expect": expected})

    assert "turn has come" in stop("in_line").json()["message"]
    assert hub.lease("student3")["state"] == "running"
    assert stop("server").status_code == 204
    assert "ended already" in stop("server").json()["message"]


def test_the_lab_form_asks_before_its_edits_are_lost(browser, hub):
    leave = "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    with console(browser, hub, "instructor", "courses/dl101/labs/new") as page:
        expect(page.get_by_label("Title")).to_be_visible()
        assert page.evaluate(leave)
        fill(page, {"Title": "Convolutions"})
        assert not page.evaluate(leave)


def test_a_request_with_a_key_is_done_once_even_across_a_restart(hub):
    headers = {"Authorization": f"token {hub.token_of('instructor')}"}

    def grant(key, amount=1):
        wish = {"user": "student2", "amount": amount, "why": "Keyed"}
        keyed = headers | {"Idempotency-Key": key}
        return hub.service("POST", "courses/dl101/grants", json=wish, headers=keyed)

    key = uuid.uuid4().hex
    with ThreadPoolExecutor(3) as pool:
        first, *others = map(ok, pool.map(grant, [key] * 3))
    assert others == [first, first] and len(grants(hub, "Keyed")) == 1

    def refusal_once_back():
        try:
            response = grant(key)
        except requests.ConnectionError:
            return None
        return response.status_code == 409 and response.json()["reason"]

    [service] = [x for x in hub.process.children() if "fracspawner.service" in x.cmdline()]
    service.kill()
    psutil.wait_procs([service], timeout=5)
    assert wait_for(refusal_once_back) == "already_done"
    assert len(grants(hub, "Keyed")) == 1
    ok(grant(uuid.uuid4().hex))
    assert len(grants(hub, "Keyed")) == 2


def test_settings_saved_over_another_edit_are_refused_only_where_they_meet(browser, hub):
    def terms():
        return ok(hub.service("GET", "courses/other"))["settings"]

    with console(browser, hub, "other-instructor", "courses/other/settings") as page:
        ok(hub.service("PATCH", "courses/other", json={"budget": 7}))
        fill(page, {"Title": "Vision"})
        press(page, "Save the settings")
        said(page, "The settings were saved.")
        assert (terms()["name"], terms()["budget"]) == ("Vision", 7)

        ok(hub.service("PATCH", "courses/other", json={"name": MARKUP}))
        fill(page, {"Title": "Robots"})
        press(page, "Save the settings")
        expect(page.get_by_role("alert")).to_contain_text("changed since you opened it")
        expect(page.get_by_label("Title")).to_have_value("Robots")
        inspect(page, "stale")
        assert terms()["name"] == MARKUP
        page.on("dialog", lambda dialog: dialog.accept())

        page.visit("courses/other/audit")
        expect(row(page, "Changes", "other-instructor").first).to_contain_text(f"{MARKUP} → Vision")
        expect(row(page, "Changes", "Budget: none → 7")).to_contain_text("admin")
        expect(row(page, "Changes", "Course created")).to_contain_text("The settings")
        inspect(page, "audit")
        fill(page, {"By or about": "admin"})
        press(page, "Show")
        expect(page.get_by_role("table").get_by_role("row")).to_have_count(3)
        assert not page.evaluate("window.ran")


def test_funds_add_up_and_a_new_one_overwrites_nothing(browser, hub):
    with console(browser, hub, "admin", "courses") as page:
        press(page, "New fund")
        ok(hub.service("PUT", "funds/grants", json={"amount": 9}))
        fill(page.get_by_role("dialog"), {"Key": "grants", "Amount": "1"})
        press(page, "Save")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("exists already")
        ok(hub.service("POST", "courses/dl101/labs", json=lab_in(5)))
        faculty, mine = ok(hub.service("GET", "funds"))
        assert mine["amount"] == 9 and faculty["booked"] > 0
        assert faculty["spent"] + faculty["booked"] + faculty["remaining"] == pytest.approx(5000)
        page.visit("courses")
        expect(row(page, "Funds", "faculty")).to_contain_text(f"{faculty['booked']:.2f}")
        page.visit("audit")
        expect(row(page, "Changes", "fund grants")).to_contain_text("Amount: 9")


def test_the_first_course_offers_to_close_the_automatic_one(browser, tmp_path):
    with Hub(tmp_path, {}, light=True) as hub, console(browser, hub, "admin", "courses") as page:
        press(page, "New course")
        closing = "Close the automatic course, Everyone"
        expect(page.get_by_label(closing)).to_be_checked()
        inspect(page, "first-course")
        answer(page, "Create", {"Key": "dl101", closing: False})
        page.wait_for_url("**/courses/dl101")
        page.visit("")
        expect(page.get_by_text("takes every user and has no limit")).to_be_visible()
        page.visit("courses")
        inspect(page, "way-round")
        press(page, "Close Everyone")
        answer(page, "Close the course")
        expect(page.get_by_text("get round")).to_have_count(0)
        assert ok(hub.service("GET", "me", "student1"))["courses"] == []

        ok(hub.service("PATCH", "courses/default", json={"everyone": True}))
        ok(hub.service("POST", "courses", json={"id": "vision", "close_automatic": True}))
        assert not ok(hub.service("GET", "courses/default"))["settings"]["everyone"]
