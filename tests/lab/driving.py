"""Works JupyterLab and Notebook 7 as a student would."""

import json
import re
import shlex
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.support import needs
from tests.support.browser import log_in
from tests.support.hub import wait_for

AXE = Path(__file__).parents[2] / "labextension/node_modules/axe-core/axe.min.js"
OURS = ".fs-Status, .fs-Panel, .fs-Banners, .fs-Mark, .jp-Dialog:has(.fs-Dialog)"
OPEN_GPU = "from fracspawner.agent.driver import Driver; gpu = Driver().open()"


def write_notebook(path, *sources):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"name": "python3", "display_name": "Python 3"}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": kernel}}
    path.write_text(json.dumps(notebook | {"cells": [cell | {"source": s} for s in sources]}))


@contextmanager
def working(browser, hub, user, path="lab", server="", files=(), **user_options):
    """A started server, and a page on it that has its first figures."""
    hub.start(user, server, **user_options)
    try:
        for name, text in dict(files).items():
            (hub.home(user) / name).write_text(text)
        prefix = f"user/{user}/{server}".rstrip("/")
        with log_in(browser, hub, user, f"{prefix}/{path}") as page:
            wait_until_ready(page)
            yield page
    finally:
        hub.stop(user, server)


def wait_until_ready(page):
    expect(page.locator(".fs-Status-credits")).to_be_visible()
    page.evaluate("async () => { await window.jupyterapp?.restored; }")
    page.wait_for_selector("#jupyterlab-splash", state="detached")


def execute(page, command, **arguments):
    page.evaluate(
        "async ([id, args]) => { await jupyterapp.commands.execute(id, args); }",
        [command, arguments],
    )


def open_notebook(page, path):
    execute(page, "docmanager:open", path=path)
    page.wait_for_function(
        """path => {
            const panel = jupyterapp.shell.currentWidget;
            const status = panel?.sessionContext?.kernelDisplayStatus;
            return panel?.context?.path === path && status === 'idle';
        }""",
        arg=path,
    )


def run_cell(page, which, wait=True):
    """By its index or its id, in the current notebook. Gives the cell, by default once it ran."""
    index = page.evaluate(
        """async ([which, wait]) => {
            const notebook = jupyterapp.shell.currentWidget.content;
            const index = notebook.widgets.findIndex((c, i) => [i, c.model.id].includes(which));
            notebook.activeCellIndex = index;
            await notebook.scrollToItem(index);
            const run = jupyterapp.commands.execute('notebook:run-cell');
            if (wait) await run;
            return index;
        }""",
        [which, wait],
    )
    return page.locator(f".jp-Notebook:visible .jp-Cell[data-windowed-list-index='{index}']")


def run_tour_cell(page, code):
    """By mouse and keyboard alone, for a Lab that exposes nothing to tests. Gives its output."""
    notebook = page.locator(".jp-Notebook:visible")
    cell = notebook.locator(".jp-CodeCell", has=page.locator(".cm-content", has_text=code))

    def scrolled_to():
        if cell.is_visible():
            return True
        notebook.locator(".jp-WindowedPanel-outer").evaluate("e => e.scrollBy(0, 300)")

    wait_for(scrolled_to, f"the cell with {code}")
    cell.locator(".cm-line").first.click()
    page.keyboard.press("Control+Enter")
    expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))
    return cell.locator(".jp-OutputArea")


def hit_the_tours_ceiling(page):
    """From a demo's start of its small slice."""
    wait_until_ready(page)
    expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    expect(run_tour_cell(page, "cuInit")).to_contain_text("(simulated): 2048 MiB")
    expect(run_tour_cell(page, "cuMemAlloc")).to_contain_text("CUDA_ERROR_OUT_OF_MEMORY after")
    expect(page.locator(".fs-Status-vram")).to_contain_text("nearly full")
    expect(page.locator(".fs-Status-time")).to_contain_text("left")


@contextmanager
def slow_to_stop(hub, user, server=""):
    """The hub cannot finish stopping this server until the block ends, or its grace does."""
    flag = hub.home(user) / "lingering"
    script = f"trap '' TERM; touch {flag}; while [ -e {flag} ]; do sleep 0.2; done"
    with hub.kernel(user, server) as kernel:
        kernel.run(f"import os; os.system({f'setsid sh -c {shlex.quote(script)} &'!r})")
    wait_for(flag.exists, "the program to start")
    try:
        yield
    finally:
        flag.unlink()


def open_panel(page):
    panel = page.locator(".fs-Panel")
    if not panel.is_visible():
        page.click(".fs-Status")
    expect(panel.locator("h2")).to_be_visible()
    return panel


def wait_for_profile(page, name):
    expect(page.locator(".jp-Dialog")).to_contain_text("Moving to")
    expect(page.locator(".jp-Dialog")).to_have_count(0)
    wait_until_ready(page)
    expect(open_panel(page).locator("h2")).to_have_text(name)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def fact(within, label):
    term = f"dt:text-is({json.dumps(label)})"
    return within.locator(f".fs-Facts > div:has({term}) dd")


def toast(page, text):
    return page.locator(".jp-toast-message", has_text=text).locator("..")


def set_theme(page, name):
    execute(page, "apputils:change-theme", theme=f"JupyterLab {name}")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", re.compile(name))
    page.wait_for_selector("#jupyterlab-splash", state="detached")


def set_hidden(page, hidden):
    """Playwright keeps every tab visible, so this does to the page what the browser would."""
    page.evaluate(
        """hidden => {
            const state = hidden ? 'hidden' : 'visible';
            Object.defineProperty(document, 'hidden', {value: hidden, configurable: true});
            Object.defineProperty(document, 'visibilityState', {value: state, configurable: true});
            document.dispatchEvent(new Event('visibilitychange'));
        }""",
        hidden,
    )


def watch_notifications(page):
    """Allows the browser's notifications. Gives a function that lists the titles of those made."""
    page.context.grant_permissions(["notifications"])
    page.evaluate(
        """() => {
            window.notified = [];
            window.Notification = class extends Notification {
                constructor(title, options) {
                    super(title, options);
                    notified.push(title);
                }
            };
        }"""
    )
    return lambda: page.evaluate("notified")


def assert_covers_nothing(page):
    """The banners lie below all the rest of the page, its status bar included."""
    page.wait_for_function(
        """() => {
            const box = selector => document.querySelector(selector).getBoundingClientRect();
            const parts = Array.from(document.querySelectorAll('#main, #main > *'));
            const lowest = Math.max(...parts.map(part => part.getBoundingClientRect().bottom));
            return box('.fs-Banner').height > 0 && lowest <= box('.fs-Banners').top + 1;
        }"""
    )


def assert_accessible(page):
    """Every rule of axe, on all that the extension has put on the page."""
    if not AXE.exists():
        needs.missing("axe-core: run `npm ci` in labextension/")
    if not page.evaluate("'axe' in window"):
        page.add_script_tag(path=AXE)
    results = page.evaluate("ours => axe.run(ours, {resultTypes: ['violations']})", OURS)
    assert results["passes"]
    faults = [
        (v["id"], n["html"], n["failureSummary"]) for v in results["violations"] for n in v["nodes"]
    ]
    assert faults == []
