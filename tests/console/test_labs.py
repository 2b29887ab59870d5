"""A lab's pages say what will happen and what did, and a term is closed, copied and deleted."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.driving import (
    answer,
    console,
    figure,
    fill,
    inspect,
    keep_picture,
    open_tab,
    press,
    row,
    said,
)
from tests.console.school import MARKUP, days_on, lab_in, school
from tests.support.hub import ok, wait_for


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with school(tmp_path_factory.mktemp("labs")) as hub:
        yield hub


def new_course(hub, key, student, **terms):
    quota = [{"amount": 20, "until": days_on(60)}]
    course = {"id": key, "quota": quota, "instructors": ["teacher"], **terms}
    ok(hub.service("POST", "courses", json=course))
    ok(hub.service("PUT", f"courses/{key}/members/{student}", json={}))
    hub.token_of(student)
    return f"courses/{key}"


def lose_the_next_answer(page, pattern):
    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def test_a_lab_is_extended_edited_ended_and_refunded(browser, hub):
    course = new_course(hub, "vision", "student6", budget=100)
    ok(hub.service("PUT", f"{course}/members/student7", json={}))
    hub.token_of("student7")
    wish = {"start": "now", "minutes": 60, "profile": "small"}
    lab = f"{course}/labs/{ok(hub.service('POST', f'{course}/labs', json=wish))['id']}"

    def stored():
        return ok(hub.service("GET", lab))

    wait_for(lambda: stored()["charged"] == 7.2)
    with console(browser, hub, "teacher", lab) as page:
        dialog = page.get_by_role("dialog")
        press(page, "Extend")
        lose_the_next_answer(page, "**/extend")
        press(dialog, "Extend")
        expect(dialog.get_by_role("alert")).to_contain_text("did not answer")
        answer(page, "Extend")
        assert stored()["minutes"] == 75

        page.visit(lab)
        press(page, "Window: student6")
        fill(dialog, {"Extra minutes": "45"})
        inspect(page, "lab-window")
        answer(page, "Save")
        expect(row(page, "Seats", "student6")).to_contain_text("with 45 min extra")

        press(page, "Window: student7")
        ok(hub.service("PUT", f"{lab}/windows/student7", json={"extra_minutes": 5}))
        press(dialog, "Save")
        expect(dialog.get_by_role("alert")).to_contain_text("changed since you opened it")
        page.visit(lab)
        press(page, "Window: student7")
        later = {"Start, in UTC": f"{days_on(2)}T10:00", "Minutes in all": "75"}
        answer(page, "Save", {"Another time": True, **later})

        page.visit(f"{lab}/edit")
        fill(page, {"Minutes": "120"})
        expect(row(page, "Cost", "2 seats × 2 h")).to_be_visible()
        # Only student6's seat follows the class: 45 more minutes, at 3.60 an hour.
        whole = float(figure(page, "Credits").inner_text())
        assert whole == pytest.approx(stored()["cost"] + 2.7, abs=0.01)
        keep_picture(page, "lab-edit")
        ok(hub.service("PATCH", lab, json={"minutes": 90}))
        press(page, "Save the changes")
        expect(page.get_by_role("alert")).to_contain_text("changed since you opened it")
        assert stored()["minutes"] == 90

        page.visit(lab)
        expect(row(page, "Seats", "student6")).to_contain_text("with 45 min extra")
        wait_for(lambda: hub.lease("student6")["state"] == "running")
        press(page, "End now")
        keep_picture(page, "lab-end")
        answer(page, "End the lab", {"Let students with a window of their own go on": False})
        said(page, "The lab has ended, except for 1 student")
        hub.wait_for_lease("student6", "ended")
        expect(row(page, "Seats", "student7")).to_contain_text("Booked")
        press(page, "End now")
        expect(dialog).to_contain_text("takes away the time that is still to come for student7")
        answer(page, "End the lab")
        expect(page.get_by_role("button", name="End now")).to_have_count(0)
        assert stored()["booked"] == 0

        keep_picture(page, "lab-ended")
        press(page, "Refund: student6")
        answer(page, "Refund", {"Reason": "Ended too soon"})
        said(page, "Refunded")
        assert hub.account("student6")["balances"]["vision"]["remaining"] == 20


def test_an_admin_lists_and_schedules_labs_for_the_whole_hub(browser, hub):
    ok(hub.service("POST", "courses/other/labs", json=lab_in(3, title=MARKUP)))
    with console(browser, hub, "admin", "labs") as page:
        press(page, "Schedule a lab for the whole hub")
        page.get_by_label("Course that pays").select_option("dl101")
        press(page, "Go on")
        expect(page.get_by_label("For", exact=True)).to_have_value("hub")
        fill(page, {"Title": "Open day"})
        page.get_by_label("Profile").select_option("custom")
        press(page, "Schedule")
        said(page, "The lab was scheduled")
        page.get_by_role("link", name="Labs", exact=True).first.click()
        expect(row(page, "For the whole hub", "Open day")).to_contain_text("Deep Learning 101")
        expect(row(page, "Courses' own labs", MARKUP)).to_be_visible()
        inspect(page, "hub-labs")


def test_a_course_is_copied_archived_reopened_and_its_copy_deleted(browser, hub):
    course = new_course(hub, "autumn", "student8", name="Autumn term")
    ok(hub.service("POST", f"{course}/labs", json=lab_in(4, title=MARKUP)))
    ok(hub.service("PUT", "funds/spare", json={"amount": 5}))
    hub.start("student8", profile="small")
    with console(browser, hub, "admin", f"{course}/end-of-term") as page:
        expect(page.get_by_text("Archive it instead.")).to_be_visible()
        fill(page, {"Key": "spring", "Title": "Spring term", "Weeks later": "20"})
        expect(row(page, "Labs of the copy", MARKUP)).to_contain_text("10:00")
        inspect(page, "end-of-term")
        press(page, "Make the copy")
        expect(figure(page, "Students")).to_have_text("0")
        [copied] = ok(hub.service("GET", "courses/spring/labs"))
        assert copied["start"].startswith(f"{days_on(144)}T10:00")
        open_tab(page, "End of term")
        press(page, "Delete the course")
        press(page.get_by_role("dialog"), "Delete")
        said(page, "Spring term was deleted")
        press(page, "Delete: spare")
        answer(page, "Delete")
        expect(row(page, "Funds", "spare")).to_have_count(0)

    with console(browser, hub, "teacher", f"{course}/end-of-term") as page:
        press(page, "Archive the course")
        expect(page.get_by_role("dialog")).to_contain_text(re.compile("1 server.*1 lab"))
        keep_picture(page, "archive")
        press(page.get_by_role("dialog"), "Archive")
        said(page, "Autumn term was archived")
        page.visit("")
        expect(page.get_by_role("link", name="Autumn term")).to_have_count(0)
        page.visit("courses")
        page.get_by_text("Archived courses").click()
        keep_picture(page, "archived-courses")
        page.get_by_role("link", name="Autumn term").click()
        expect(page.get_by_text("This course is archived.")).to_be_visible()
        keep_picture(page, "archived-course")
        page.visit(f"{course}/students/student8")
        expect(row(page, "Servers", "Small slice")).to_be_visible()
        expect(page.get_by_text("(dropped)")).to_have_count(0)
        expect(page.get_by_role("button", name="Refund")).to_have_count(0)

    assert hub.account("student8")["balances"] == {}
    assert "autumn" not in [each["id"] for each in ok(hub.service("GET", "courses"))]
    assert "autumn" in [each["name"] for each in ok(hub.service("GET", "usage"))]
    grant = {"user": "student8", "amount": 1, "why": "Late"}
    for method, path, body in (
        ("PATCH", "", {"name": "Renamed"}),
        ("PUT", "/members/student9", {}),
        ("POST", "/grants", grant),
        ("POST", "/labs", lab_in(4)),
    ):
        assert hub.service(method, course + path, json=body).json()["reason"] == "archived"

    with console(browser, hub, "admin", f"{course}/end-of-term") as page:
        press(page, "Reopen the course")
        press(page.get_by_role("dialog"), "Reopen")
        said(page, "is open again")
    assert "autumn" in hub.account("student8")["balances"]
    actions = [each["action"] for each in ok(hub.service("GET", f"{course}/audit"))]
    assert actions[:3] == ["course.reopened", "course.archived", "lab.cancelled"]
