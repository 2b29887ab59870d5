"""The Students page, a course's hub groups and the admins' People page, in a browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.driving import answer, console, fill, inspect, open_tab, press, row, said
from tests.support.browser import log_in, start_server, wait_for_lab
from tests.support.hub import Hub, ok, wait_for

MARKUP = "<img src=x onerror=window.ran=1>"
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB"}},
    "profiles": {"small": {"vram": "2GiB", "price": 36}},
    "courses": {
        "dl101": {
            "name": "Deep Learning 101",
            "instructors": ["instructor", "colleague"],
            "students": ["student1", "student2", "student3", MARKUP],
            "quota": [{"amount": 100, "until": "2999-01-01"}],
        }
    },
}
CONFIG = """
c.JupyterHub.load_groups = {"tutors": {"users": ["tutor"]}, "monday": {"users": ["visitor"]}}
"""
MEMBERS = "courses/dl101/members"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), SETTINGS, config=CONFIG) as hub:
        yield hub


def test_an_instructor_adds_edits_and_takes_people_from_groups(browser, hub):
    with console(browser, hub, "instructor", "courses/dl101/students") as page:
        dialog = page.get_by_role("dialog")
        press(page, "Add a student")
        fill(dialog, {"Login": "colleague"})
        press(dialog, "Save")
        expect(dialog).to_contain_text("colleague is in the course already, as instructor.")
        answer(page, "Save", {"Login": "dave erin; frank"})
        said(page, "dave, erin, frank are in the course as students.")

        press(page, "Edit: dave")
        ok(hub.service("PUT", f"{MEMBERS}/dave", json={"role": "assistant"}))
        fill(dialog, {"Sections": "A"})
        press(dialog, "Save")
        expect(dialog).to_contain_text("has been changed since you opened it")
        press(dialog, "Close")

        open_tab(page, "Settings")
        fill(page, {"Groups of assistants": "tutros", "Groups for sections": "monday"})
        press(page, "Save the settings")
        expect(page.locator("main")).to_contain_text("The hub has no group “tutros”")
        inspect(page, "people-settings")
        open_tab(page, "Students")
        expect(page.locator("main")).to_contain_text("The hub has no group “tutros”")

        ok(hub.service("PATCH", "courses/dl101", json={"assistant_groups": ["tutors"]}))
        wait_for(lambda: "tutor" in hub.service("GET", MEMBERS).text, "the group to be followed")
        page.reload()
        expect(row(page, "Staff", "tutor")).to_contain_text("From the hub")
        expect(row(page, "Staff", "dave")).to_contain_text("Assistant")
        expect(row(page, "Students", "visitor")).to_contain_text("monday")
        expect(page.locator("main")).not_to_contain_text("The hub has no group")
        inspect(page, "people-students")
        assert hub.service("GET", "people", "instructor").status_code == 403


def test_an_admin_merges_exports_and_erases(browser, hub):
    grant = {"user": "student1", "amount": 5, "why": "For student1's project"}
    ok(hub.service("POST", "courses/dl101/grants", json=grant))
    ok(hub.service("GET", "me", "student2"))
    with console(browser, hub, "admin", "people") as page:
        dialog = page.get_by_role("dialog")
        expect(row(page, "People", MARKUP)).to_contain_text("dl101")
        inspect(page, "people-list")
        fill(page, {"Login, or a part of it": "dent1"})
        press(page, "Find")
        expect(page.locator("main")).to_contain_text("1 found")
        page.get_by_role("link", name="student1").click()

        press(page, "Merge into another login")
        fill(dialog, {"The login that stays": "student2"})
        press(dialog, "Preview")
        expect(row(page, "After the merge", "Deep Learning 101")).to_contain_text("Student")
        inspect(page, "people-merge")
        press(dialog, "Merge")
        said(page, "student1 was merged into student2.")
        assert hub.account("student2")["balances"]["dl101"]["remaining"] == 105

        press(page, "Export")
        with page.expect_download() as download:
            answer(page, "Download")
        exported = json.loads(download.value.path().read_text())
        assert exported["tables"]["entries"][0]["why"] == grant["why"]

        ok(hub.api("DELETE", "users/student2"))
        page.reload()
        expect(page.locator("main")).to_contain_text("Deleted in the hub")
        press(page, "Erase")
        expect(dialog).to_contain_text("The settings list them in the course dl101.")
        inspect(page, "people-erase")
        answer(page, "Erase", {"Type their login to confirm": "student2"})
        said(page, "They were erased")
    for route in ("people", MEMBERS, "audit", "courses/dl101/grants"):
        text = json.dumps(ok(hub.service("GET", route)))
        assert "student1" not in text
        assert "student2" not in text


def test_a_renamed_student_goes_on_working_in_their_open_lab(browser, hub):
    with log_in(browser, hub, "student3") as page:
        start_server(page, "small")
        wait_for_lab(page)
        ok(hub.api("PATCH", "users/student3", json={"name": "renamed"}))
        wait_for(lambda: "was renamed from student3 to renamed" in hub.log(), "the server to hear")
        for route in ("api/contents", "api/fracspawner/offer"):
            assert hub.request("GET", f"user/student3/{route}", "renamed").status_code == 200
        page.reload()
        wait_for_lab(page)
        assert hub.lease("renamed")["state"] == "running"
    assert hub.request("GET", "user/student3/api/contents", "student3").status_code == 403
