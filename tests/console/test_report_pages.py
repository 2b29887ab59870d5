"""Usage, chargeback and planning in a browser, over days that the service has played before."""

import csv
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.console.driving import console, figure, fill, inspect, keep_picture, press, row
from tests.console.school import FORMULA, MARKUP, SETTINGS, days_on
from tests.support.hub import Hub, ok
from tests.support.world import HOUR, MINUTE, World

COSTING = {
    **SETTINGS,
    "currency": "EUR",
    "pools": {"t4": {**SETTINGS["pools"]["t4"], "cost_hour": 0.35}},
    "profiles": {**SETTINGS["profiles"], "whole": {"name": MARKUP, "dedicated": True, "price": 1}},
}
FIRST, SECOND, LAST = days_on(-5), days_on(-4), days_on(-3)


def play_three_days(state_dir):
    """On one card. On the second day, one student waits an hour and then misses their turn."""
    state_dir.mkdir()
    world = World(state_dir, COSTING, now=f"{FIRST}T00:00")
    world.wait(9 * HOUR)
    world.run("student1", 2 * HOUR, "whole")
    world.go_to(f"{SECOND}T09:00")
    lease = world.start(MARKUP, "whole")
    world.refusal("student2", "whole", wait=True)
    world.wait(HOUR)
    world.release(lease)
    world.wait(10 * MINUTE)
    world.go_to(f"{days_on(-2)}T00:00")
    world.plug_in(0)
    world.close()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    play_three_days(folder / "state")
    with Hub(folder, COSTING, light=True) as hub:
        yield hub


def download(page, section):
    place = page.locator("section", has=page.get_by_role("heading", name=section))
    with page.expect_download() as file:
        place.get_by_role("link", name="Download as CSV").click()
    text = file.value.path().read_text("utf-8-sig")
    return file.value.suggested_filename, list(csv.DictReader(text.splitlines()))


def days(first, last):
    return {"First day": first, "Last day": last}


def test_a_download_has_the_days_in_the_form_though_show_was_not_pressed(browser, hub):
    with console(browser, hub, "admin", "usage", timezone_id="UTC") as page:
        expect(row(page, "Usage by course", "dl101")).to_be_visible()
        fill(page, days(SECOND, SECOND))
        name, rows = download(page, "By course")
        assert name == f"usage-by-course-{SECOND}-{SECOND}.csv"
        assert [(each["name"], each["credits"]) for each in rows] == [("other", "1")]

        fill(page, days(SECOND, FIRST))
        page.get_by_role("link", name="Download as CSV").click()
        expect(page.locator("#frac-said")).to_contain_text("Not downloaded. The last day is before")
        press(page, "Show")
        expect(page.get_by_role("alert")).to_contain_text("last day is before the first")
        expect(page.get_by_role("table")).to_have_count(0)

        fill(page, days(FIRST, SECOND))
        for by, text in (("profile", MARKUP), ("pool", "t4"), ("hour", f"{FIRST} 09:00")):
            page.get_by_label("By", exact=True).select_option(by)
            expect(row(page, f"Usage by {by}", text)).to_be_visible()
        inspect(page, "usage-by-hour")
        page.visit(f"usage?by=course&start=2001-01-01&end={FIRST}")
        expect(page.get_by_role("heading", name="Credits a month")).to_be_visible()
        page.get_by_role("link", name="dl101").click()
        expect(page.get_by_label("Last day")).to_have_value(FIRST)
        page.visit("courses/dl101/usage?by=department&start=1999-01-01")
        expect(page.get_by_role("alert")).to_contain_text("First day: ")
        expect(page.get_by_label("By", exact=True)).to_have_value("user")


def test_an_instructor_downloads_the_ledger_and_sees_no_bill(browser, hub):
    with console(browser, hub, "other-instructor", "courses/other/ledger") as page:
        name, [entry] = download(page, "Charges, grants and refunds")
        assert (name, entry["user"], entry["spent"]) == ("ledger-other.csv", MARKUP, "1")
        keep_picture(page, "ledger-with-csv")
        page.visit("usage/chargeback")
        expect(page.get_by_role("alert")).to_contain_text("Only an admin")


def test_an_admin_shares_out_the_bill(browser, hub):
    with console(browser, hub, "admin", "usage", timezone_id="UTC") as page:
        page.get_by_role("link", name="Chargeback").click()
        expect(page.get_by_role("heading", name="Chargeback")).to_be_visible()
        fill(page, days(FIRST, LAST))
        press(page, "Show")
        expect(figure(page, "The bill")).to_have_text("25.20 EUR")
        expect(row(page, "Cost by department", "Computer Science")).to_contain_text("16.80")
        expect(row(page, "Cost by department", FORMULA)).to_contain_text("8.40")
        inspect(page, "chargeback")
        _, rows = download(page, "By department")
        assert sum(Decimal(each["cost"]) for each in rows) == Decimal("25.20")
        assert rows[0]["department"] == "'=1+1;'@sum(a1),\"é\""
        page.set_viewport_size({"width": 375, "height": 700})
        keep_picture(page, "chargeback-on-a-phone")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_admin_asks_how_many_cards_would_have_been_enough(browser, hub):
    where = f"usage/planning?start={days_on(-12)}&end={LAST}"
    with console(browser, hub, "admin", where, timezone_id="UTC") as page:
        answer = page.locator("section [role=status]")
        expect(answer).to_contain_text("2 cards would have kept 95% of waits under 1 min.")
        expect(answer).to_contain_text("With up to 1 card, 66.6% really were.")
        expect(figure(page, "Lapsed turns")).to_have_text("1")
        expect(page.get_by_role("img", name="at the peak: 2 at most. Held: 1 at")).to_be_visible()
        inspect(page, "planning")
        fill(page, {"Under, in seconds": "3601"})
        press(page, "Show")
        expect(answer).to_contain_text("1 card would have kept 95%")
        _, rows = download(page, "How many cards")
        assert (rows[0]["cards"], rows[0]["longest_wait_s"]) == ("1", "3600")
    text = hub.service("GET", f"planning?start={SECOND}&end={SECOND}&by=day&format=csv").text
    [day] = csv.DictReader(text.splitlines())
    assert (day["name"], day["longest_wait_s"]) == (SECOND, "3600")
    assert ok(hub.service("GET", "planning"))["pools"] == ["t4"]
    assert hub.service("GET", "planning/replay?percent=101").status_code == 400
