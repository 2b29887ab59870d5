"""Before a stop and after it."""

import re

from playwright.sync_api import expect

from tests.lab.driving import (
    assert_accessible,
    assert_covers_nothing,
    button,
    execute,
    open_panel,
    set_hidden,
    slow_to_stop,
    wait_until_ready,
    working,
)
from tests.support.browser import log_in, start_server
from tests.support.hub import wait_for


def type_into_editor(page, text):
    page.locator(".jp-FileEditor .cm-content").click()
    page.keyboard.type(text)


def test_an_idle_tab_is_warned_kept_on_request_saved_and_then_told_why(browser, hub):
    hub.start("student2", profile="drowsy")
    notes = hub.home("student2") / "notes.txt"
    notes.write_text("")
    with hub.kernel("student2") as kernel:
        # However long the browser takes to open, the server is not idle until it has.
        kernel.send("import os, time\nwhile not os.path.exists('open'): time.sleep(0.2)")
    with log_in(browser, hub, "student2", "user/student2/lab/tree/notes.txt") as page:
        wait_until_ready(page)
        type_into_editor(page, "first")
        notes.with_name("open").touch()

        banner = page.locator(".fs-Banner")
        expect(banner.get_by_role("timer")).to_have_text(re.compile(r"stops in 0:[0-3]\d"))
        expect(banner.get_by_role("alert")).to_contain_text("no work and no input")
        assert_covers_nothing(page)
        button(banner, "Keep running").click()
        expect(banner).to_have_count(0)
        assert hub.lease("student2")["state"] == "running"

        # Another tab saves a file that is edited in this one.
        type_into_editor(page, " second")
        shared = notes.with_name("shared.txt")
        shared.write_text("draft")
        execute(page, "docmanager:open", path="shared.txt")
        editor = page.locator(".jp-FileEditor:visible .cm-content")
        expect(editor).to_have_text("draft")
        shared.write_text("from another tab")
        editor.fill("from this tab")

        # A hidden tab asks for nothing, and still hears of the stop. Lab's question about one
        # document holds up no other, and outlasts the stop.
        set_hidden(page, True)
        dialog = page.locator(".jp-Dialog")
        expect(dialog).to_contain_text("File Changed")
        wait_for(lambda: notes.read_text() == "first second", "the document to be saved")
        expect(banner).to_contain_text("Keep this tab open: shared.txt has changes that are not")
        expect(dialog).to_contain_text("File Changed")
        button(dialog, "Cancel").click()
        expect(dialog).to_contain_text("Your server has stopped")
        expect(dialog).to_contain_text("idle")
        assert hub.wait_for_lease("student2", "ended")["end_reason"] == "idle"

        with page.expect_response("**/api/fracspawner/status*"):
            set_hidden(page, False)
        assert_accessible(page)
        button(dialog, "Dismiss").click()
        page.evaluate("jupyterapp.serviceManager.sessions.refreshRunning().catch(() => {})")
        page.wait_for_timeout(1000)
        expect(dialog).to_have_count(0, timeout=1)
        expect(page.locator(".fs-Status")).to_have_text("Server stopped")
        assert_accessible(page)

        # Once the server is back, Save asks again.
        with page.context.expect_page() as opened:
            button(banner, "Start again").click()
        start_server(opened.value, "cpu")
        wait_until_ready(opened.value)
        opened.value.close()
        expect(banner).to_have_count(0)
        editor.press("Control+s")
        button(dialog, "Overwrite").click()
        wait_for(lambda: shared.read_text() == "from this tab", "the document to be saved")
    hub.stop("student2")


def test_a_certain_stop_on_a_named_server_in_notebook_7(browser, hub):
    with working(
        browser, hub, "student3", "edit/notes.txt", "week-1", {"notes.txt": ""}, profile="brief"
    ) as page:
        banner = page.locator(".fs-Banner")
        expect(banner.get_by_role("timer")).to_have_text(re.compile(r"stops in \d+:\d\d"))
        expect(button(banner, "Keep running")).to_have_count(0)
        assert_accessible(page)
        assert_covers_nothing(page)
        button(banner, "Hide").click()
        expect(banner).to_have_count(0)

        panel = open_panel(page)
        expect(panel.locator(".fs-Vram")).to_contain_text("Allocated 1 GiB")
        assert_accessible(page)

        dialog = page.locator(".jp-Dialog")
        with slow_to_stop(hub, "student3", "week-1"):
            hub.api("DELETE", "users/student3/servers/week-1")
            expect(dialog).to_contain_text("Your server has stopped")
            button(dialog, "Start again").click()
            expect(dialog).to_contain_text("Your server is still stopping")
        page.wait_for_url(f"{hub.url}hub/spawn/student3/week-1")


def test_a_stop_when_the_job_ends_can_be_asked_for_and_withdrawn(browser, hub):
    with working(browser, hub, "student3", profile="cpu") as page:
        with hub.kernel("student3") as kernel:
            kernel.send("import time; time.sleep(600)")
        box = open_panel(page).get_by_role("checkbox", name="Stop when my job ends")
        box.click()
        expect(box).to_be_checked()
        assert page.locator(".fs-Status-time").count() == 0
        page.reload()
        wait_until_ready(page)
        expect(open_panel(page).get_by_role("checkbox")).to_be_checked()
        box.click()
        expect(box).not_to_be_checked()
