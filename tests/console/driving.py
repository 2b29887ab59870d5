"""Uses the pages as a person does: by what they say."""

import os
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import log_in

PREFIX = "services/fracspawner/"


@contextmanager
def console(browser, hub, user, where="", **options):
    """No script may fail in it, and nothing may be blocked or come from another host."""
    with log_in(browser, hub, user, "hub/token", **options) as page:
        hosts, blocked = set(), []
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        page.on("console", lambda line: "Policy" in line.text and blocked.append(line.text))
        page.visit = lambda where: visit(page, hub.url + PREFIX + where)
        page.visit(where)
        try:
            yield page
        except BaseException:
            keep_picture(page, "failure")
            print(page.url, page.errors, page.locator("body").inner_text(), sep="\n")
            raise
        faults = [*page.errors, *blocked, *(hosts - {"", urlsplit(hub.url).netloc})]
        assert not faults, faults


def visit(page, url):
    page.goto(url)
    expect(page.locator("main h1")).to_be_visible()


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def open_tab(page, name):
    tab = page.get_by_role("navigation", name="Course").get_by_role("link", name=name, exact=True)
    tab.click()
    expect(tab).to_have_attribute("aria-current", "page")


def fill(place, fields):
    for label, value in fields.items():
        field = place.get_by_label(label, exact=True)
        field.set_checked(value) if isinstance(value, bool) else field.fill(value)


def answer(page, verb, fields=None):
    """Fill in the open dialog, and see it accepted."""
    dialog = page.get_by_role("dialog")
    fill(dialog, fields or {})
    press(dialog, verb)
    expect(dialog).to_be_hidden()


def said(page, text):
    expect(page.locator("#frac-said")).to_contain_text(text)


def row(page, table, text):
    return (
        page.get_by_role("table", name=table, exact=True).get_by_role("row").filter(has_text=text)
    )


def figure(page, label):
    term = page.locator("dt").get_by_text(label, exact=True)
    return page.locator(".frac-figures > div").filter(has=term).locator("dd").first


def keep_picture(page, name):
    """In the folder that FRACSPAWNER_SCREENSHOTS names, if it is set."""
    if folder := os.environ.get("FRACSPAWNER_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"console-{name}.png"), full_page=True)


def inspect(page, name):
    """In both themes, axe must find nothing against WCAG 2.1 AA in our part of the page."""
    for theme in ("dark", "light"):
        page.evaluate("theme => document.documentElement.dataset.bsTheme = theme", theme)
        page.wait_for_function("() => document.getAnimations().length === 0")
        keep_picture(page, f"{name}-{theme}")
        options = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]}
        results = Axe().run(
            page, ".frac", options | {"resultTypes": ["violations"], "preload": False}
        )
        assert not results.violations_count, f"{name}, {theme}: {results.generate_report()}"
