"""The status bar and the panel, for one student with a slice, under a URL prefix."""

import gzip
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

import fracspawner.server
from tests.lab.driving import (
    OPEN_GPU,
    assert_accessible,
    button,
    execute,
    fact,
    open_notebook,
    open_panel,
    run_cell,
    set_hidden,
    set_theme,
    toast,
    working,
    write_notebook,
)
from tests.support.hub import wait_for
from tests.support.kernel import KernelError


@pytest.fixture(scope="module")
def page(browser, hub):
    with working(browser, hub, "student1", profile="small") as page:
        yield page
        assert page.errors == []


def test_the_status_bar_has_the_numbers_and_opens_the_panel_by_keyboard(page, hub):
    expect(page.locator(".fs-Status-credits")).to_have_text(re.compile(r"^1\.(20|1\d) credits$"))
    expect(page.locator(".fs-Status-time")).to_have_text(re.compile(r"^5 h \d+ min left$"))
    expect(page.locator(".fs-Status-vram")).to_contain_text("0 MiB of 2 GiB")
    expect(page.locator(".fs-Status")).to_contain_text("simulated")

    panel = page.locator(".fs-Panel")

    def keys_reach_the_first_button():
        page.locator(".fs-Status").press("Enter")
        try:
            expect(panel).to_be_focused(timeout=5000)
            page.keyboard.press("Tab")
            expect(button(panel, "Give the GPU back")).to_be_focused(timeout=5000)
        except AssertionError:
            return False  # Lab's launcher takes the focus when it opens, which may be late.
        return True

    wait_for(keys_reach_the_first_button, "Enter to focus the panel, and Tab its first button")
    expect(panel.locator("h2")).to_have_text("Small <b>slice</b>")
    expect(fact(panel, "Price")).to_have_text("0.20 credits an hour")
    expect(fact(panel, "Runs out")).to_contain_text("in 5 h")
    expect(fact(panel, "Next reset")).to_contain_text("Sep")
    expect(fact(panel, "Promised")).to_have_text("25% of the card")
    statement = panel.get_by_role("link", name="Your statement").evaluate("link => link.href")
    assert statement == f"{hub.url}services/fracspawner/"
    page.click(".fs-Status-meter")
    expect(button(panel, "Check my GPU")).to_be_in_viewport()


def test_out_of_memory_names_the_notebook_and_one_click_frees_it(page, hub):
    train = "import time; print('training'); time.sleep(600)"
    hold = f"{OPEN_GPU}; gpu.allocate(1700 << 20)"
    write_notebook(hub.home("student1") / "old.ipynb", hold, train)
    write_notebook(
        hub.home("student1") / "new.ipynb", OPEN_GPU, "gpu.allocate(1 << 30); print('it fits')"
    )
    panel = open_panel(page)
    for path in ("old.ipynb", "new.ipynb"):
        open_notebook(page, path)
        run_cell(page, 0)
    expect(panel.locator(".fs-Holders-name")).to_have_text(["old.ipynb", "new.ipynb"])
    expect(panel.locator(".fs-Band")).to_have_count(2)
    expect(page.locator(".fs-Status-vram")).to_contain_text("nearly full")
    expect(page.locator(".fs-Status-vram .fs-mod-warning")).to_be_visible()

    expect(run_cell(page, 1)).to_contain_text("CUDA_ERROR_OUT_OF_MEMORY")
    notice = toast(page, re.compile(r"old\.ipynb holds 1\.\d+ GiB of your 2 GiB\. Shut it down"))
    expect(notice).to_be_visible()
    expect(fact(panel, "Out-of-memory errors")).to_have_text("1")
    assert_accessible(page)

    # Lab's own items and ours share the bar, at its fullest here.
    for width in (1280, 1024):
        page.set_viewport_size({"width": width, "height": 800})
        expect(page.locator(".jp-Notification-Status")).to_be_in_viewport(ratio=1)
        expect(page.locator(".fs-Status")).to_be_in_viewport(ratio=1)
    page.set_viewport_size({"width": 1280, "height": 800})

    # A kernel that is busy is shut down only after a question, and a no leaves the notice.
    execute(page, "docmanager:open", path="old.ipynb")
    expect(run_cell(page, 1, wait=False).locator(".jp-OutputArea")).to_contain_text("training")
    execute(page, "docmanager:open", path="new.ipynb")
    dialog = page.locator(".jp-Dialog")
    button(page, "Shut it down").click()
    expect(dialog).to_contain_text("old.ipynb is running a cell.")
    button(dialog, "Cancel").click()
    button(page, "Shut it down").click()
    button(dialog, "End it and shut down").click()
    expect(notice).to_have_count(0)
    expect(panel.locator(".fs-Holders-name")).to_have_text(["new.ipynb"])
    expect(run_cell(page, 1).locator(".jp-OutputArea")).to_have_text("it fits")
    button(panel, "Shut down new.ipynb").click()
    expect(panel.locator(".fs-Vram")).to_contain_text("Used 0 MiB")
    expect(panel.locator(".fs-Vram")).to_contain_text(re.compile(r"Peak 1\.[89]\d* GiB"))


def test_a_notebook_that_was_shut_down_is_not_blamed_while_others_hold_most(page, hub):
    panel = open_panel(page)
    with ExitStack() as stack:
        kernels = [stack.enter_context(hub.kernel("student1")) for _ in range(3)]
        for kernel, mib in zip(kernels, (600, 450, 450), strict=True):
            kernel.run(f"{OPEN_GPU}; gpu.allocate({mib} << 20)")
        with pytest.raises(KernelError, match="OUT_OF_MEMORY"):
            kernels[0].run("gpu.allocate(600 << 20)")
    notice = toast(page, "Out of GPU memory")
    expect(notice).to_contain_text("holds")
    rows = panel.locator(".fs-Holders li")
    for left in (2, 1, 0):
        rows.first.get_by_role("button").click()
        expect(rows).to_have_count(left)
        expect(notice).to_have_count(0)


def test_memory_that_was_freed_since_the_error_is_not_blamed(page, hub):
    set_hidden(page, True)
    with hub.kernel("student1") as kernel:
        with pytest.raises(KernelError, match="OUT_OF_MEMORY"):
            kernel.run(f"{OPEN_GPU}; block = gpu.allocate(1800 << 20); gpu.allocate(300 << 20)")
        kernel.run("gpu.free(block)")
    set_hidden(page, False)
    notice = toast(page, "300 MiB more did not fit in your 2 GiB")
    expect(notice).to_be_visible()
    expect(button(page, "Shut it down")).to_have_count(0)
    expect(button(page.locator(".Toastify"), "Change slice…")).to_be_visible()
    # No freeing of memory can take this one back, so it goes by itself, unless it is pointed at.
    page.mouse.move(0, 0)
    expect(notice).to_have_count(0)


def test_the_check_button_says_what_this_is(page):
    button(open_panel(page), "Check my GPU").click()
    dialog = page.locator(".jp-Dialog")
    expect(dialog).to_contain_text(re.compile(r"A slice of one Tesla T4 \(simulated\)"))
    assert_accessible(page)
    button(dialog, "Close").click()


def test_it_is_accessible_and_whole_in_the_dark_and_in_a_narrow_window(page):
    open_panel(page)
    set_theme(page, "Dark")
    assert_accessible(page)
    page.set_viewport_size({"width": 480, "height": 800})
    try:
        expect(page.locator(".fs-Status")).to_be_in_viewport(ratio=1)
        execute(page, "fracspawner:open-panel")
        expect(page.locator(".fs-Panel")).to_be_in_viewport(ratio=1)
        assert page.locator(".fs-Panel").evaluate("e => e.scrollWidth <= e.clientWidth")
    finally:
        page.set_viewport_size({"width": 1280, "height": 800})


def test_commands_are_in_the_palette_and_settings_apply_at_once(page):
    execute(page, "apputils:activate-command-palette")
    page.keyboard.type("GPU Slice")
    expect(page.locator(".lm-CommandPalette-item", has_text="Give the GPU Back")).to_be_visible()
    page.keyboard.press("Escape")

    change = """async shown => {
        const settings = await jupyterapp.resolveRequiredService(
            jupyterapp.pluginRegistry._plugins.get('@jupyterlab/apputils-extension:settings').provides
        );
        await settings.set('jupyterlab-fracspawner:plugin', 'statusBar', shown);
    }"""
    page.evaluate(change, False)
    expect(page.locator(".fs-Status")).to_have_count(0)
    page.evaluate(change, True)
    expect(page.locator(".fs-Status")).to_be_visible()


def test_it_asks_little_and_nothing_from_a_hidden_tab(page):
    asked = []
    page.on("request", lambda r: "/api/fracspawner/" in r.url and asked.append(r))
    while len(asked) < 3:
        page.wait_for_event("requestfinished")
    page.wait_for_timeout(500)
    assert asked[1].timing["startTime"] - asked[0].timing["startTime"] > 2500
    assert len(asked[1].response().body()) < 2500
    assert asked[2].method == "GET", "no input is reported when there was none"

    set_hidden(page, True)
    asked.clear()
    page.wait_for_timeout(7000)
    assert asked == []
    with page.expect_request("**/api/fracspawner/status*"):
        set_hidden(page, False)


def test_it_is_small():
    built = Path(fracspawner.server.__file__).parent / "jupyter/labextensions"
    sizes = [len(gzip.compress(path.read_bytes())) for path in built.glob("*/static/*.js")]
    assert 0 < sum(sizes) < 100_000


def test_with_the_service_away_it_says_so_once_and_marks_old_figures(page, hub):
    panel = open_panel(page)
    logged = []
    page.on("console", lambda m: m.type in ("warning", "error") and logged.append(m.text))
    # If it were killed now, the hub might start it again before a heartbeat had missed it.
    service = hub.service_process()
    service.suspend()
    try:
        expect(page.locator(".fs-Status-old")).to_have_text("Old figures")
        expect(panel).to_contain_text(re.compile(r"These figures are \d+ s old"))
        expect(page.locator(".fs-Status-credits")).to_contain_text("credits")
        expect(button(panel, "Give the GPU back")).to_be_disabled()
        expect(toast(page, "service is not answering")).to_have_count(1)
        assert_accessible(page)
    finally:
        service.kill()

    wait_for(hub.service_process, "the hub to start the service again")
    expect(page.locator(".fs-Status-old")).to_have_count(0)
    expect(toast(page, "service is not answering")).to_have_count(0)
    assert logged == []
