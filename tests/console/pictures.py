"""Makes the pictures of the spawn page and the console in docs/images/, on the demo's settings.

python -m tests.console.pictures
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import yaml
from playwright.sync_api import expect

from fracspawner.demo import example
from tests.console.driving import answer, console, figure, fill, open_tab, press, row, said
from tests.console.school import days_on
from tests.console.test_job import FAIL_ONCE, FILL_THE_SLICE
from tests.lab.pictures import Camera
from tests.support.browser import card, chromium, log_in
from tests.support.hub import Hub, ok


def spawn(browser, hub):
    with log_in(browser, hub, "student1", viewport={"width": 1280, "height": 780}) as page:
        card(page, "custom").get_by_role("radio").check()
        Camera(page, None).keep("spawn")


def quota(page):
    open_tab(page, "Quota")
    press(page, "So much a week…")
    answer(page, "Fill in the rows", {"Credits a week": "2", "To": days_on(69)})
    fill(page, {"Credits of row 10": "5"})
    press(page, "Save the quota")
    said(page, "saved")
    page.reload()
    expect(figure(page, "Total exposure")).to_have_text("92.00")
    keep(page, "quota")


def live_lab(page, hub):
    (hub.folder / "broken-student2").touch()
    for student in ("student1", "student2"):
        ok(hub.service("PUT", f"courses/dl101/members/{student}", json={"sections": ["Monday"]}))
        hub.token_of(student)
    wish = {"title": "Convolutions", "start": "now", "minutes": 90, "section": "Monday"}
    lab = ok(hub.service("POST", "courses/dl101/labs", json={**wish, "profile": "small"}))
    page.visit(f"courses/dl101/labs/{lab['id']}")
    expect(row(page, "Seats", "student1")).to_contain_text("Ready")
    with hub.kernel("student1") as kernel:
        kernel.run(FILL_THE_SLICE)
        expect(row(page, "Seats", "student1")).to_contain_text("1.1 GiB of 2 GiB")
        expect(row(page, "Seats", "student2")).to_contain_text("Failed")
        keep(page, "live-lab")


def keep(page, name):
    page.evaluate("document.activeElement.blur()")
    page.mouse.move(0, 0)
    Camera(page, None).keep(name, page.locator(".frac.container-xl"))


def main():
    settings = yaml.safe_load(example.settings_text(datetime.now(UTC).date()))
    del settings["profiles"]["half"]  # Four profiles fill one row.
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        Hub(Path(folder), settings, config=FAIL_ONCE) as hub,
    ):
        spawn(browser, hub)
        tall = {"width": 1440, "height": 1200}
        with console(browser, hub, "instructor", "courses/dl101", viewport=tall) as page:
            quota(page)
            live_lab(page, hub)


if __name__ == "__main__":
    main()
