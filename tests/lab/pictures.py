"""Makes the pictures in docs/images/ by taking the demo's tour on a simulated card.

    python -m tests.lab.pictures [FOLDER]

FOLDER also gets every scene in both themes and in a narrow window, to be looked over.
"""

import io
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import yaml
from PIL import Image
from playwright.sync_api import expect

from fracspawner.demo import example
from tests.lab import driving as lab
from tests.support.browser import chromium
from tests.support.hub import Hub

IMAGES = Path(__file__).resolve().parents[2] / "docs/images"
WIDE, NARROW = {"width": 1440, "height": 1060}, {"width": 480, "height": 800}


class Camera:
    def __init__(self, page, review):
        self._page, self.review = page, review

    def keep(self, name, part=None):
        image = Image.open(io.BytesIO((part or self._page).screenshot(animations="disabled")))
        small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
        small.save(IMAGES / f"{name}.png", optimize=True)

    def survey(self, name):
        if not self.review:
            return
        for look, theme, size in (
            ("dark", "Dark", WIDE),
            ("narrow", "Light", NARROW),
            ("light", "Light", WIDE),
        ):
            self._page.set_viewport_size(size)
            lab.set_theme(self._page, theme)
            self._page.screenshot(path=self.review / f"{name}-{look}.png", animations="disabled")


def tour(page, camera):
    lab.open_notebook(page, "tour.ipynb")
    lab.execute(page, "application:toggle-left-area")
    lab.open_panel(page)
    for cell in ("card", "ceiling"):
        lab.run_cell(page, cell)
    notice = page.locator(".Toastify__toast", has_text="Out of GPU memory")
    expect(notice).to_be_visible()
    camera.keep("out-of-memory", notice)
    camera.survey("out-of-memory")
    for cell in ("free", "alone", "neighbour", "training"):
        lab.run_cell(page, cell)
    expect(lab.run_cell(page, "chatty").locator(".fs-Mark")).to_be_visible()
    page.locator(".fs-Mark").last.evaluate("e => e.scrollIntoView({block: 'end'})")
    page.locator(".jp-WindowedPanel-outer").evaluate("e => e.scrollBy(0, 60)")
    page.mouse.move(0, 0)
    page.wait_for_timeout(500)
    camera.keep("lab")
    camera.survey("lab")


def dialogs(page, camera):
    for name, label, close in (
        ("check", "Check my GPU", "Close"),
        ("change-slice", "Change slice…", "Cancel"),
    ):
        lab.button(page, label).click()
        dialog = page.locator(".jp-Dialog-content")
        expect(dialog).to_be_visible()
        if name == "change-slice":
            dialog.get_by_role("radio", name="Your own size").check()
            camera.keep(name, dialog)
        camera.survey(name)
        lab.button(dialog, close).click()


def parked(page, camera):
    lab.open_notebook(page, "tour.ipynb")
    panel = lab.open_panel(page)
    lab.run_cell(page, "card")
    lab.run_cell(page, "ceiling")
    expect(panel.locator(".fs-Demand")).to_contain_text("GPU parked")
    camera.keep("parked", panel.locator(".fs-Demand"))
    camera.survey("parked")


def stop(page, camera, hub):
    banner = page.locator(".fs-Banner")
    expect(banner).to_be_visible()
    camera.keep("countdown", banner)
    camera.survey("countdown")
    if camera.review:
        notebook = page.context.new_page()
        notebook.goto(f"{hub.url}user/student2/notebooks/tour.ipynb")
        lab.wait_until_ready(notebook)
        lab.open_panel(notebook)
        notebook.screenshot(path=camera.review / "notebook-7.png")
        notebook.close()
    hub.stop("student2")
    expect(page.locator(".jp-Dialog")).to_contain_text("Your server has stopped")
    if camera.review:
        page.screenshot(path=camera.review / "stopped.png")


def main(review=None):
    for folder in filter(None, (IMAGES, review)):
        folder.mkdir(parents=True, exist_ok=True)
    settings = yaml.safe_load(example.settings_text(datetime.now(UTC).date()))
    sleepy = {"name": "Short idle limit", "vram": "2GiB", "autostop": {"idle": "3m"}}
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        with Hub(Path(folder, "tour"), settings) as hub:
            with lab.working(browser, hub, "student1", profile="small") as page:
                page.set_viewport_size(WIDE)
                tour(page, Camera(page, review))
                dialogs(page, Camera(page, review))
            with lab.working(browser, hub, "student2", profile="on-demand") as page:
                parked(page, Camera(page, review))
        settings["profiles"]["sleepy"] = sleepy
        with (
            Hub(Path(folder, "stop"), settings) as hub,
            lab.working(browser, hub, "student2", profile="sleepy") as page,
        ):
            stop(page, Camera(page, review), hub)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
