"""The waiting line, for a student who is looking elsewhere."""

import re

import pytest
from playwright.sync_api import expect

from tests.lab.conftest import CONFIG
from tests.lab.driving import (
    assert_accessible,
    button,
    open_panel,
    set_hidden,
    wait_for_profile,
    watch_notifications,
    working,
)
from tests.support.hub import Hub

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "autostop": {"notice": "15s"},
    "profiles": {"cpu": {}, "most": {"name": "Most of a card", "vram": "14GiB"}},
    "courses": {"dl101": {"students": ["student1", "student2"]}},
    "admission": {"hold": "3s", "compute_overcommit": 1.5},
}


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path, SETTINGS, config=CONFIG) as hub:
        yield hub


def test_a_missed_turn_is_told_in_a_hidden_tab_and_the_next_is_taken_unasked(browser, hub):
    hub.start("student2", profile="most")
    with working(browser, hub, "student1", profile="cpu") as page:
        banner, dialog = page.locator(".fs-Banner"), page.locator(".jp-Dialog")
        panel, notified = open_panel(page), watch_notifications(page)
        button(panel, "Get a slice…").click()
        expect(dialog).to_contain_text("up to 96.6% of the card, 46.5% guaranteed")
        button(dialog, "Continue").click()
        expect(panel).to_contain_text("You are number 1 for Most of a card")

        set_hidden(page, True)
        hub.stop("student2")
        expect(page).to_have_title(re.compile("^● You missed your turn · "))
        assert notified()[-1] == "You missed your turn"
        set_hidden(page, False)
        expect(banner).to_contain_text("Most of a card was held for you until")
        assert_accessible(page)

        hub.start("student2", profile="most")
        button(banner, "Join the line again").click()
        box = panel.get_by_role("checkbox", name="Move me when my turn comes")
        box.click()
        expect(box).to_be_checked()
        assert_accessible(page)
        hub.stop("student2")
        expect(banner).to_contain_text("As you asked, you are")
        assert_accessible(page)
        wait_for_profile(page, "Most of a card")
