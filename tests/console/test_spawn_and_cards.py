"""The spawn page and the Cards page say what is so, on a real hub."""

from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.console.driving import answer, console, inspect, keep_picture, press, said
from tests.support.browser import card, log_in, start_button
from tests.support.hub import Hub, StartError, ok, wait_for

QUOTA = {"until": "2999-01-01"}
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "profiles": {
        "small": {"name": "Small slice", "vram": "2GiB", "price": 3.6},
        "lazy": {"name": "On demand", "vram": "2GiB", "price": 3.6, "on_demand": True},
    },
    "funds": {"faculty": {"amount": 0}},
    "courses": {
        "dl101": {"students": ["student1", "student2"], "quota": [{"amount": 10, **QUOTA}]},
        "spent": {"students": ["student3"], "quota": [{"amount": 0, **QUOTA}]},
        "unfunded": {"students": ["student3"], "budget": 100, "fund": "faculty"},
    },
}
PULL = "/hub/user-redirect/git-pull?repo=https%3A%2F%2Fexample.org%2Fa&urlpath=lab%2Ftree%2Fa"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), SETTINGS, light=True) as hub:
        yield hub


def logged(hub, start):
    return [line for line in hub.log().splitlines() if f"fracspawner] {start}" in line]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_cordon_is_named_and_leaving_the_line_keeps_the_link(browser, hub, scripts):
    cordon = f"cards/{hub.cards()[0]['id']}/cordon"
    ok(hub.service("POST", cordon))
    where = f"hub/spawn?{urlencode({'next': PULL})}"
    try:
        with log_in(browser, hub, "student2", where, java_script_enabled=scripts) as page:
            expect(card(page, "small")).to_contain_text("cordoned, which only an admin can undo")
            expect(card(page, "small")).not_to_contain_text("None free")
            card(page, "small").get_by_role("radio").check()
            card(page, "small").get_by_label("meanwhile").uncheck()
            if scripts:  # Another tab, with no link, is the last that the hub has seen.
                page.context.new_page().goto(f"{hub.url}hub/spawn")
            start_button(page).click()
            expect(page.locator("#frac-line")).to_contain_text("number 1 in line")
            keep_picture(page, "spawn-cordoned")
            press(page, "Leave the line")
            expect(page.locator("#frac-line")).to_have_count(0)
            assert parse_qs(urlsplit(page.url).query) == {"next": [PULL]}
            assert hub.server("student2") is None
            card(page, "cpu").get_by_role("radio").check()
            with page.expect_request(lambda request: "/spawn-pending/" in request.url) as pending:
                start_button(page).click()
            assert parse_qs(urlsplit(pending.value.url).query)["next"] == [PULL]
            hub.wait_for_lease("student2", "running")
    finally:
        ok(hub.service("DELETE", cordon))
        hub.stop_all()
    assert "Failed to spawn" not in hub.log()


def test_limits_are_named_and_only_a_real_refusal_is_logged(browser, hub):
    with log_in(browser, hub, "student3") as page:
        expect(card(page, "small", "spent")).to_contain_text("You have no credits left in spent")
        expect(card(page, "lazy", "spent")).to_contain_text("your code would get no GPU")
        expect(card(page, "small", "unfunded")).to_contain_text("The fund faculty")
        expect(page.locator("[data-course=unfunded] header")).to_contain_text("course's fund")
        expect(page.locator("#frac-spawn")).not_to_contain_text("cheaper")
        keep_picture(page, "spawn-no-credits")
        assert not logged(hub, "refused reason=no_")
        page.goto(f"{hub.url}hub/spawn?opt-profile=small&opt-course=spent")
        expect(page.locator(".spawn-error-msg")).to_contain_text("no credits left")
    with pytest.raises(StartError, match="The fund faculty"):
        hub.start("student3", profile="small", course="unfunded")
    wish = {"profile": "small", "course": "unfunded"}
    assert hub.service("POST", "users/student3/line", "student3", json=wish).status_code == 403
    lines = logged(hub, "refused reason=no_")
    assert [line.partition("reason=")[2].partition(" message=")[0] for line in lines] == [
        "no_credits request=start user=student3 course=spent profile=small",
        "no_budget request=start user=student3 course=unfunded profile=small",
        'no_budget request="POST users/student3/line" user=student3',
    ]


def test_a_drain_is_cancelled_and_an_admins_stop_is_not_put_on_the_student(browser, hub):
    hub.start("student1", profile="small")
    lease = hub.wait_for_lease("student1", "running")
    route = f"cards/{lease['card']}"

    def coming_stops():
        stops = ok(hub.service("GET", f"leases/{lease['id']}"))["stops"]
        return [each for each in stops if each["reason"] == "staff"]

    with console(browser, hub, "admin", route) as page:
        cordon = page.get_by_role("button", name="Cordon", exact=True)
        box = cordon.bounding_box()
        cordon.dblclick(delay=100)
        expect(cordon).to_be_disabled()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        said(page, "The card is cordoned")

        for button, outcome in (("Cancel the drain", "is cordoned"), ("Uncordon", "takes slices")):
            assert hub.cards()[0]["cordoned"]
            press(page, "Drain")
            answer(page, "Drain")
            expect(page.get_by_text("with 1 server still to stop")).to_be_visible()
            assert coming_stops()
            if button == "Uncordon":
                inspect(page, "card-draining")
            press(page, button)
            said(page, f"servers that still run go on. The card {outcome}")
            assert not coming_stops()

        expect(page.get_by_text("In service")).to_be_visible()
        press(page, "Drain")
        ok(hub.service("POST", f"{route}/cordon"))
        press(page.get_by_role("dialog"), "Drain")
        expect(page.get_by_role("dialog")).to_contain_text("changed since you opened it")
        assert not coming_stops()
    ok(hub.service("DELETE", f"{route}/cordon"))

    hub.stop("student1")
    [line] = wait_for(lambda: [x for x in logged(hub, "stopped") if lease["id"] in x], "the line")
    assert "reason=user cause=through_hub user=student1" in line
    with log_in(browser, hub, "student1") as page:
        expect(page.locator("#frac-last-run")).to_contain_text("request came through the hub")
        expect(page.locator("#frac-last-run")).not_to_contain_text("You stopped")
