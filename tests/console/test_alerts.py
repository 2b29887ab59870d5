"""Alerts on each page that shows them, and on their way from a real hub to real receivers."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.console.driving import PREFIX, console, inspect, open_tab, press, row, said
from tests.console.school import MARKUP, SETTINGS, lab_in
from tests.support.hub import Hub, ok, wait_for
from tests.support.receivers import MailServer, Webhooks

SECRET = secrets.token_hex(8)


@pytest.fixture(scope="module")
def hooks():
    with Webhooks() as hooks:
        hooks.statuses[f"{SECRET}/pager"] = 404
        yield hooks


@pytest.fixture(scope="module")
def smtp():
    with MailServer() as smtp:
        yield smtp


@pytest.fixture(scope="module")
def hub(tmp_path_factory, hooks, smtp):
    """The budget of `other`, whose name is markup, is nearly all booked."""
    notifications = {
        "webhook": [
            {"url": hooks.url(f"{SECRET}/chat"), "format": "slack", "name": "Team chat"},
            {"url": hooks.url(f"{SECRET}/pager"), "authorization": SECRET, "name": "Pager"},
        ],
        "email": smtp.settings(staff_domains="example.org"),
    }
    settings = {**SETTINGS, "notifications": notifications}
    config = "c.JupyterHub.public_url = plan.url"
    folder = tmp_path_factory.mktemp("alerts")
    with Hub(folder, settings, config=config, base_url="/school/", light=True) as hub:
        for login in ("all-students", "x@example.net"):
            path = f"courses/other/members/{login}"
            ok(hub.service("PUT", path, "other-instructor", json={"role": "assistant"}))
        lab = ok(hub.service("POST", "courses/other/labs", "other-instructor", json=lab_in(3)))
        ok(hub.service("PATCH", "courses/other", json={"budget": round(lab["cost"] * 1.05, 2)}))
        wait_for(lambda: ok(hub.service("GET", "alerts")), "the budget's alert")
        yield hub


def notices(page):
    return page.locator(".alert-warning").filter(has_text=f"The budget of {MARKUP} has")


def test_the_alert_reaches_the_admins_and_the_courses_own_staff(hub, hooks, smtp):
    [mail] = wait_for(lambda: smtp.to("other-instructor@example.org"))
    assert mail["Subject"] == "[fracspawner] Alert in other: budget low"
    assert MARKUP in mail.get_content() and f"{hub.url}{PREFIX}alerts" in mail.get_content()
    assert "&lt;img src=x" in wait_for(lambda: hooks.accepted(f"{SECRET}/chat"))[0]["text"]

    def tried():
        return [each for each in ok(hub.service("GET", "receivers")) if each["last_tried"]]

    wait_for(lambda: len(tried()) == 5, "every receiver to be tried")
    assert {address for addresses, _ in smtp.mails for address in addresses} == {
        "admins@example.org",
        "other-instructor@example.org",
    }
    assert ok(hub.service("GET", "alerts", "instructor")) == []
    assert hub.service("GET", "alerts?course=other", "instructor").status_code == 403
    assert ok(hub.service("GET", "alerts?card=none")) == []


def test_staff_see_their_own_alerts_and_who_is_sent_them(hub, browser):
    with console(browser, hub, "other-instructor") as page:
        notices(page).get_by_role("link", name="Open the course").click()
        expect(page).to_have_url(re.compile("courses/other$"))
        expect(notices(page)).to_be_visible()
        expect(notices(page).get_by_role("link")).to_have_count(0)
        open_tab(page, "Alerts")
        expect(row(page, "Standing", MARKUP)).to_be_visible()
        expect(row(page, "Receivers", "other-instructor@example.org")).to_contain_text("Sent")
        expect(row(page, "Receivers", "all-students")).to_contain_text("no such user")
        expect(row(page, "Receivers", "x@example.net")).to_contain_text("No address")
        expect(page.get_by_role("button", name="Test")).to_have_count(0)
        inspect(page, "alerts-course")
        page.visit("alerts")
        expect(row(page, "Standing", MARKUP)).to_be_visible()
        expect(page.get_by_role("heading", name="Receivers")).to_have_count(0)


def test_an_admin_sees_alerts_at_home_mends_a_receiver_and_clears_the_alert(hub, hooks, browser):
    with console(browser, hub, "admin") as page:
        expect(notices(page).get_by_role("link", name="Change the budget")).to_be_visible()
        inspect(page, "alerts-home")
        page.visit("cards")
        expect(notices(page)).to_be_visible()
        page.get_by_role("link", name="Alerts", exact=True).click()
        pager = row(page, "Receivers", "Pager")
        expect(pager).to_contain_text("It answered with status 404.")
        expect(pager).to_contain_text("waiting")
        inspect(page, "alerts-admin")

        hooks.statuses.clear()
        press(page, "Test the admins' receivers")
        said(page, "on its way to 3 receivers")
        expect(pager).to_contain_text("Sent")
        expect(pager).not_to_contain_text("waiting")
        posted = hooks.accepted(f"{SECRET}/pager")
        assert [x["kind"] for body in posted for x in body["alerts"]][:1] == ["budget_low"]
        assert page.evaluate("window.ran") is None

        ok(hub.service("PATCH", "courses/other", json={"budget": 500}))
        wait_for(lambda: not ok(hub.service("GET", "alerts?standing=true&course=other")))
        page.visit("alerts")
        expect(row(page, "Cleared", MARKUP)).to_be_visible()

    told = [hub.service("GET", path).text for path in ("receivers", "alerts", "audit", "metrics")]
    assert "receiver.tested" in told[2] and "status 404" in hub.log()
    assert SECRET not in "".join([*told, hub.log()])
