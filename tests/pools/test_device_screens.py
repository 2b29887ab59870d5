"""Every screen names the device, and shows no figure for what is not measured on it."""

import os
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fracspawner import cli
from fracspawner.cli import status as status_command
from fracspawner.cli.admin import client
from fracspawner.service.reporting import views
from fracspawner.spawner.form.page import Visit, render
from tests.console.driving import console, fill, inspect, press, row
from tests.console.school import days_on
from tests.lab.driving import assert_accessible, fact, open_panel, wait_until_ready, working
from tests.pools.test_other_devices import GIVEN
from tests.server.rig import Server, Service
from tests.service.test_admission import queue
from tests.spawner.test_page import FRAME, STYLE
from tests.support.browser import PATIENCE_MS, card, chromium
from tests.support.hub import Hub, ok
from tests.support.world import World

SETTINGS = {
    "pools": {
        "campus": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1},
        "cloud": {"model": "NVIDIA L4", "vram": "22GiB", "max_cards": 2},
        "mi210": {"vendor": "amd", "max_cards": 1},
    },
    "profiles": {
        "any": {"name": "Any card", "pool": ["campus", "cloud"], "vram": "6GiB", "price": 0.6},
        "two": {"name": "Final project", "pool": "cloud", "dedicated": True, "cards": 2},
        "radeon": {"name": "An AMD slice", "pool": "mi210", "vram": "8GiB", "compute": 25},
    },
    "courses": {"dl101": {"students": [f"student{number}" for number in range(1, 6)]}},
}
GAUGES = ".fs-Gauge, .fs-Chart"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), SETTINGS) as hub:
        yield hub


def keep_picture(page, name):
    if folder := os.environ.get("FRACSPAWNER_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"devices-{name}.png"), full_page=True)


def status_lines(status):
    return dict(status_command._rows(status, []))


def status_on(hub, user):
    return ok(hub.request("GET", f"user/{user}/api/fracspawner/status", user))["lease"]


def test_the_admin_command_previews_a_labs_split(hub, monkeypatch, capsys):
    monkeypatch.setenv(client.URL_VARIABLE, hub.url)
    monkeypatch.setenv(client.TOKEN_VARIABLE, hub.token)
    lab = f"labs schedule dl101 --start {days_on(3)}T10:05 --minutes 30 --profile any --preview"
    assert cli.main(["admin", *lab.split()]) == 0
    assert [line.split()[3:] for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["campus", "Tesla", "T4", "(simulated)", "2", "1"],
        ["cloud", "NVIDIA", "L4", "(simulated)", "3", "1"],
    ]


def test_the_spawn_page_and_a_labs_pages_say_which_cards(browser, hub):
    with console(browser, hub, "admin", "courses/dl101/labs/new") as page:
        page.get_by_label("Profile", exact=True).select_option("any")
        fill(page, {"Start, in UTC": f"{days_on(2)}T10:05"})
        dates = row(page, "Dates", "10:05")
        expect(dates).to_contain_text("2 seats in campus")
        expect(dates).to_contain_text("3 seats in cloudNVIDIA L4 (simulated) · 1 card")
        keep_picture(page, "lab-preview")
        press(page, "Schedule")
        expect(page.locator("#frac-said")).to_contain_text("scheduled")
        page.visit("courses/dl101/labs/1")
        expect(page.locator("main")).to_contain_text("3 seats in cloud")
        inspect(page, "lab-split")
        tabs = page.get_by_role("navigation", name="Course").get_by_role("link").all()
        assert len({tab.bounding_box()["y"] for tab in tabs}) == 1, "the tabs wrap at 1280 px"

        page.visit("cards")
        expect(row(page, "Cards", "mi210")).to_contain_text("Unknown")
        expect(row(page, "Cards", "campus")).not_to_contain_text("Unknown")
        keep_picture(page, "cards")

        page.goto(f"{hub.url}hub/spawn/student1")
        expect(card(page, "any")).to_contain_text("Tesla T4 (simulated) Or NVIDIA L4")
        expect(card(page, "two")).to_contain_text("2 × NVIDIA L4")
        keep_picture(page, "spawn")
        ok(hub.service("POST", f"cards/{hub.cards()[0]['id']}/cordon"))
        page.reload()
        expect(card(page, "any")).to_contain_text("NVIDIA L4 (simulated) Or Tesla T4")
        expect(card(page, "any").locator("[data-shows=price]")).to_have_text("0.60")


def test_on_amd_the_meter_is_unknown_and_the_share_is_of_compute_units(browser, hub):
    with working(browser, hub, "student1", profile="radeon") as page:
        panel = open_panel(page)
        expect(page.locator(".fs-Status-vram")).to_contain_text("of 8 GiB")
        expect(page.locator(".fs-Status-meter")).to_contain_text("Unknown")
        expect(fact(panel, "Promised")).to_have_text("25% of the compute units")
        expect(panel).not_to_contain_text("Steady")
        expect(panel.locator(".fs-Compute, .fs-Neighbours").locator(".fs-Chart")).to_have_count(0)
        expect(panel.locator(".fs-Vram .fs-Chart")).to_have_count(1)
        keep_picture(page, "amd")
        lines = status_lines(status_on(hub, "student1"))
        assert "MI210" in lines["Device"] and lines["Meter"].startswith("Unknown")
        assert "25% of the card's compute units" in lines["Slice"]


def test_several_cards_are_counted(browser, hub):
    with working(browser, hub, "student2", profile="two") as page:
        panel = open_panel(page)
        expect(page.locator(".fs-Status-device")).to_contain_text("2 × NVIDIA L4")
        expect(fact(panel, "VRAM of each")).to_contain_text("GiB")
        expect(page.locator(GAUGES)).to_have_count(0)
        keep_picture(page, "two-cards")
        lines = status_lines(status_on(hub, "student2"))
        assert lines["Device"].startswith("2 × NVIDIA L4") and "on each card" in lines["Slice"]


def test_the_cards_page_lists_pools_with_places(browser, hub, tmp_path):
    """Only a cluster has one, so the page is given another service's answer."""
    with closing(World(tmp_path / "state", GIVEN)) as world:
        world.start("student1", "neuron"), world.start("student2", "neuron")
        queue(world, "student3", "neuron")
        pools = [pool.model_dump(mode="json") for pool in world.read(views.pool_views)]
    with console(browser, hub, "admin", "cards") as page:
        expect(row(page, "Cards", "mi210")).to_be_visible()
        expect(page.locator("main")).not_to_contain_text("Pools with places")
        page.route("**/api/pools", lambda route: route.fulfill(json=pools))
        page.reload()
        cells = row(page, "Pools with places", "inf2").locator("th, td")
        expect(cells).to_have_text(["inf2", "2 × Inferentia2", "2 of 2", "1"])
        expect(row(page, "Pools with places", "t4")).to_have_count(0)
        inspect(page, "places")


def test_an_npu_has_its_name_no_gauge_and_its_idle_rule(browser, tmp_path):
    """Only a cluster has one, so the pages are given the service's answers directly."""
    with closing(World(tmp_path / "state", GIVEN)) as world:
        status = world.status(world.start("student1", "neuron")).model_dump(mode="json")
        offer = world.offer("student2")
    lines = status_lines(status)
    assert (lines["Device"], lines["Use"]) == ("2 × Inferentia2", "Not measured.")
    assert "Slice" not in lines and "device open" in lines["Idle"]
    with (
        Service() as service,
        Server(tmp_path, service.environment, "jupyterlab", ["--LabApp.news_url=None"]) as server,
        browser.new_page() as page,
    ):
        page.set_default_timeout(PATIENCE_MS)
        page.set_content(FRAME.format(style=STYLE, form=render(offer, Visit())))
        expect(card(page, "neuron")).to_contain_text("2 × Inferentia2 Its use is not measured")
        expect(card(page, "neuron").locator(".frac-share, .frac-setting")).to_have_count(0)
        keep_picture(page, "npu-spawn")

        timeless = status.keys() - {
            "lease_id",
            "user",
            "now",
            "stop",
            "stops",
            "paid_until",
            "next_reset",
        }
        service.status = {key: status[key] for key in timeless}
        page.goto(f"{server.url}lab?token={server.token}")
        wait_until_ready(page)
        expect(page.locator(".fs-Status-device")).to_have_text("2 × Inferentia2")
        panel = open_panel(page)
        expect(panel).to_contain_text("nothing has the device open")
        expect(panel.get_by_role("button", name="Give the device back")).to_be_enabled()
        expect(page.locator(f"{GAUGES}, .fs-Status-meter")).to_have_count(0)
        assert_accessible(page)
        keep_picture(page, "npu")
