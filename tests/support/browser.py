"""A real browser for tests: Playwright, driving the Chromium on PATH.

with chromium() as browser, log_in(browser, hub, "student1") as page:
    start_server(page, "small")
    wait_for_lab(page)
"""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import needs

PATIENCE_MS = 120_000


@contextmanager
def chromium():
    """Only one can be open at a time, so a fixture for it should have the scope of a module."""
    path = needs.program("chromium", "chromium-browser", "google-chrome", "chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--no-proxy-server"])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def log_in(browser, hub, user, path="hub/spawn", **context_options):
    """A page at `path`, in a session of its own. `page.errors` lists its scripts' exceptions.

    The options are Playwright's, such as `color_scheme="dark"` and `viewport`.
    """
    defaults = {"viewport": {"width": 1280, "height": 800}, "locale": "en-GB"}
    with browser.new_context(**defaults | context_options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.goto(f"{hub.url}hub/home")
        page.fill("#username_input", user)
        page.fill("#password_input", hub.password)
        page.click("#login_submit")
        page.wait_for_url("**/hub/home")
        page.goto(hub.url + path)
        yield page


def card(page, profile, course=None):
    """A profile's card on the spawn page."""
    within = "" if course is None else f"[data-course='{course}'] "
    return page.locator(f"{within}.frac-card[data-profile='{profile}']").first


def start_button(page):
    return page.locator(".feedback-container [type=submit]")


def start_server(page, profile, course=None):
    card(page, profile, course).get_by_role("radio").check()
    start_button(page).click()


def wait_for_lab(page):
    page.wait_for_selector("#jp-main-dock-panel")
    page.wait_for_selector("#jupyterlab-splash", state="detached")
    page.evaluate("async () => { await window.jupyterapp?.restored; }")
