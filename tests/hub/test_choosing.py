"""The spawn page behind a real hub: sizes, links and the waiting line."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import card, log_in, start_button, start_server
from tests.support.hub import StartError, ok, wait_for


def test_the_price_that_was_shown_is_the_one_that_is_charged(hub, browser):
    with log_in(browser, hub, "student7") as page:
        expect(card(page, "research")).to_contain_text("does not offer")
        expect(card(page, "research").get_by_role("radio")).to_be_disabled()
        card(page, "custom").get_by_label("VRAM").fill("2048")
        expect(start_button(page)).to_contain_text("0.20 credits an hour")
        start_button(page).click()
        lease = hub.wait_for_lease("student7", "running")
        assert (lease["vram_mib"], lease["price"]) == (2048, 0.2)
        assert page.errors == []


def test_a_link_is_checked_like_any_start(hub, browser):
    prefix = "" if hub.api("GET", "").json()["version"].startswith("5") else "opt-"
    link = f"hub/spawn?{prefix}profile=custom&{prefix}vram="
    with log_in(browser, hub, "student8", link + "<b>NaN</b>") as page:
        expect(page.locator("body")).to_contain_text("got '<b>NaN</b>'; expected a size")
        page.goto(hub.url + link + "1536MiB")
        assert hub.wait_for_lease("student8", "running")["vram_mib"] == 1536


def test_the_line_from_joining_to_taking_the_slice(hub, browser):
    hub.start("student1", profile="whole")
    with pytest.raises(StartError, match="Take a place in the line"):
        hub.start("student2", profile="small")
    with log_in(browser, hub, "student2") as page, log_in(browser, hub, "student3") as other:
        expect(card(page, "small")).to_contain_text("None free")
        card(page, "small").get_by_role("radio").check()
        card(page, "small").get_by_label("meanwhile").uncheck()
        start_button(page).click()
        expect(page.locator("#frac-line")).to_contain_text("number 1 in line for Small")
        expect(page.locator(".spawn-error-msg")).to_be_hidden()

        card(other, "whole").get_by_role("radio").check()
        card(other, "whole").get_by_label("Priority").check()
        start_button(other).click()
        expect(page.locator("#frac-line")).to_contain_text("number 2 in line")
        assert hub.wait_for_lease("student3", "running")["profile"] == "cpu"
        other.wait_for_url("**/user/student3/**")
        hub.stop("student3")
        other.goto(f"{hub.url}hub/spawn")
        other.get_by_role("button", name="Leave the line").click()
        expect(other.locator("#frac-line")).to_have_count(0)
        expect(page.locator("#frac-line")).to_contain_text("number 1 in line")
        assert hub.server("student3") is None

        place = hub.lease("student2")["id"]
        hub.stop("student1")
        expect(page.locator("#frac-held")).to_contain_text("It is your turn")
        expect(page.locator("#frac-held")).to_contain_text("3.60 credits an hour")
        with pytest.raises(StartError, match="No such slice is free"):
            hub.start("student4", profile="whole")
        start_button(page).click()
        assert hub.wait_for_lease("student2", "running")["id"] == place
        assert page.errors == other.errors == []


def test_a_server_is_started_when_its_turn_comes_with_the_page_closed(hub, browser):
    hub.start("student1", profile="whole")
    for user, meanwhile in (("student2", False), ("student3", True)):
        with log_in(browser, hub, user) as page:
            card(page, "small").get_by_role("radio").check()
            card(page, "small").get_by_label("meanwhile").set_checked(meanwhile)
            card(page, "small").get_by_label("when my turn comes").check()
            start_button(page).click()
            if meanwhile:
                assert hub.wait_for_lease(user, "running")["profile"] == "cpu"
            else:
                expect(page.locator("#frac-line")).to_contain_text("Your server starts when")
    hub.stop("student1")

    def running(user):
        leases = ok(hub.service("GET", f"users/{user}"))["leases"]
        return [each["profile"] for each in leases if each["state"] == "running"]

    wait_for(lambda: running("student2") == running("student3") == ["small"])


def test_a_refusal_is_told_on_the_page_and_a_failure_leads_back_to_it(hub, browser):
    with log_in(browser, hub, "crashes", "hub/spawn?next=%2Fhub%2Ftoken") as page:
        card(page, "custom").get_by_label("VRAM").fill("4096")
        hub.start("student1", profile="whole")
        page.evaluate("document.querySelector('#spawn_form').submit()")
        expect(page.locator(".spawn-error-msg")).to_contain_text("No such slice is free now")
        expect(card(page, "custom").get_by_label("VRAM")).to_have_value("4096")
        expect(start_button(page)).to_contain_text("Join the line")

        start_server(page, "cpu")
        expect(page.locator("body")).to_contain_text("exited with status 3")
        page.get_by_role("link", name="Back to the profiles").first.click()
        expect(page.locator("#frac-last-run")).to_contain_text("exited with status 3")
        assert page.url.endswith("?next=%2Fhub%2Ftoken")
    hub.start("student4", profile="cpu")  # Real failures do count, until a start works.


def test_a_named_server_has_its_own_page(hub, browser):
    with log_in(browser, hub, "student9", "hub/spawn/student9/second") as page:
        start_server(page, "small")
        wait_for(lambda: (hub.server("student9", "second") or {}).get("ready"))
        assert hub.server("student9") is None
