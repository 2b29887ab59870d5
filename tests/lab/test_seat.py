"""A scheduled lab, as a student who is already at work sees it."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.lab.driving import button, fact, open_panel, wait_until_ready, working
from tests.support.hub import ok

LABS = "courses/seminar/labs"


def test_a_lab_is_announced_and_the_page_follows_the_student_onto_the_seat(browser, hub):
    wish = {"minutes": 30, "profile": "small", "title": "Tensors <i>"}
    tomorrow = (datetime.now(UTC) + timedelta(1)).isoformat()
    ok(hub.service("POST", LABS, json=wish | {"start": tomorrow}))
    files = {"notes.txt": ""}
    with working(browser, hub, "student8", "lab/tree/notes.txt", "", files, profile="cpu") as page:
        panel = open_panel(page)
        expect(fact(panel, "Next lab")).to_contain_text("Tensors <i>, ")
        page.locator(".jp-FileEditor .cm-content").fill("before the lab")

        lab = ok(hub.service("POST", LABS, json=wish | {"start": "now"}))
        try:
            banner = page.locator(".fs-Banner")
            expect(banner.get_by_role("alert")).to_contain_text("seat")
            expect(button(banner, "Keep running")).to_have_count(0)
            expect(page.locator(".jp-Dialog")).to_contain_text("Moving to your seat in the lab")
            expect(page.locator(".jp-Dialog")).to_have_count(0)
            wait_until_ready(page)
            expect(fact(open_panel(page), "Price")).to_have_text("A lab seat")
            expect(fact(panel, "This lab ends")).to_contain_text(" min")
            expect(button(panel, "Give the GPU back")).to_have_count(0)
            assert (hub.home("student8") / "notes.txt").read_text() == "before the lab"
        finally:
            ok(hub.service("POST", f"{LABS}/{lab['id']}/end"))
