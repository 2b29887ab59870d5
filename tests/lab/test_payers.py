"""Whose credits pay for a slice, and how long they last."""

import re

from playwright.sync_api import expect

from tests.lab.driving import assert_accessible, button, fact, open_panel, working
from tests.support.hub import ok


def test_the_panel_says_that_the_team_pays_and_the_chooser_keeps_to_that_payer(browser, hub):
    team = {"name": "Red <b>", "allowance": 100, "members": ["student12"]}
    ok(hub.service("POST", "courses/closing/teams", json=team))
    with working(browser, hub, "student12", profile="small", team_pays=True) as page:
        panel, dialog = open_panel(page), page.locator(".jp-Dialog")
        expect(fact(panel, "Paid by")).to_have_text("Your team Red <b>")
        expect(fact(panel, "Team balance")).to_have_text(re.compile(r"^(100|99)\."))
        expect(page.locator(".fs-Status-credits")).to_contain_text("team credits")

        button(panel, "Change slice…").click()
        shared = dialog.get_by_role("group", name="paid by your team Red <b>")
        expect(shared.get_by_role("radio", name="Half a card")).to_be_checked()
        # At this price they would be spent in over five days, but they lapse before that.
        expect(shared.locator(".fs-mod-chosen")).to_contain_text(
            re.compile(r"the team's credits last [123] d")
        )
        assert_accessible(page)
        shared.get_by_role("radio", name="Small").check()
        expect(dialog).to_contain_text("This is what you have now")
        dialog.locator("[value=small]").first.check()
        expect(dialog).to_contain_text("kernels restart")
