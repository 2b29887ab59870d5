"""Giving the GPU back, changing slice and waiting in line, with the same files throughout."""

import shutil

from playwright.sync_api import expect

from tests.lab.driving import (
    assert_accessible,
    button,
    execute,
    open_panel,
    slow_to_stop,
    wait_for_profile,
    wait_until_ready,
    working,
)
from tests.server.terminal import Terminal
from tests.support.hub import ok

STOP = "**/api/fracspawner/stop*"


def test_giving_back_waiting_in_line_and_taking_a_slice_of_ones_own_size(browser, hub):
    files = {"notes.txt": "", "other.txt": ""}
    with working(
        browser, hub, "student5", "lab/tree/notes.txt", "", files, profile="small"
    ) as page:
        page.locator(".jp-FileEditor .cm-content").fill("in Lab")
        other = page.context.new_page()
        other.goto(f"{hub.url}user/student5/edit/other.txt")
        wait_until_ready(other)
        other.locator(".jp-FileEditor .cm-content").fill("in Notebook")

        panel = open_panel(page)
        button(panel, "Give the GPU back").click()
        expect(page.locator(".jp-Dialog")).to_contain_text("Moving to")
        other.close()
        wait_for_profile(page, "CPU only")
        assert (hub.home("student5") / "notes.txt").read_text() == "in Lab"
        assert (hub.home("student5") / "other.txt").read_text() == "in Notebook"
        expect(page.locator(".jp-FileEditor")).to_contain_text("in Lab")
        assert [card["slices"] for card in hub.cards()] == [0]

        # A CPU profile has credits and no GPU parts.
        expect(page.locator(".fs-Status > span")).to_have_count(1)
        expect(page.locator(".fs-Status")).to_contain_text("credits")
        expect(panel.locator("h3")).to_have_text(["Credits"])

        hub.start("student6", profile="whole")
        button(panel, "Get a slice…").click()
        dialog = page.locator(".jp-Dialog")
        dialog.get_by_role("radio", name="Your own size").check()
        dialog.get_by_role("slider", name="VRAM").fill("1920")
        expect(dialog.locator(".fs-mod-chosen")).to_contain_text("0.1875 credits an hour")
        expect(dialog.locator(".fs-mod-chosen")).to_contain_text("your credits last 6 h")
        dialog.get_by_role("slider", name="VRAM").fill("3072")
        expect(dialog.locator(".fs-mod-chosen")).to_contain_text("0.30 credits an hour")
        expect(dialog).to_contain_text("You will join the line")
        assert_accessible(page)
        button(dialog, "Continue").click()
        expect(page.locator(".fs-Status-line")).to_contain_text("Number 1 in line")
        expect(panel).to_contain_text("You are number 1 for Your own size")

        hub.stop("student6")
        banner = page.locator(".fs-Banner")
        expect(banner).to_contain_text("Your turn: Your own size is ready")
        expect(banner).to_contain_text("0.30 credits an hour")
        assert_accessible(page)
        button(banner, "Take the slice").click()
        wait_for_profile(page, "Your own size")
        expect(page.locator(".fs-Status-vram")).to_contain_text("of 3 GiB")

        # Straight from one slice to another, and only after asking if a job is running.
        with hub.kernel("student5") as kernel:
            kernel.run("import time")
            kernel.send("time.sleep(600)")
        button(panel, "Change slice…").click()
        expect(dialog.locator(".fs-mod-chosen")).to_contain_text("3 GiB VRAM")
        expect(dialog).to_contain_text("This is what you have now")
        dialog.get_by_role("radio", name="Half a card").check()
        button(dialog, "Continue").click()
        expect(dialog).to_contain_text("is running a cell")
        button(dialog, "End it and move").click()
        wait_for_profile(page, "Half a card")
        profiles = [lease["profile"] for lease in hub.account("student5")["leases"]]
        assert sorted(profiles) == ["cpu", "custom", "half", "small"]


def is_first_checkpoint(response):
    """Lab makes one of a file that it has just opened, and shows an error if the file has gone."""
    return response.request.method == "POST" and "/checkpoints" in response.url


def test_credits_run_low_and_the_move_waits_until_every_document_is_saved(browser, hub):
    with working(browser, hub, "student9", profile="brief") as page:
        banner, dialog = page.locator(".fs-Banner"), page.locator(".jp-Dialog")
        expect(banner.get_by_role("alert")).to_contain_text("credits")
        expect(page.locator(".fs-Status-time")).to_contain_text("Only")
        expect(page.locator(".fs-Status-time .fs-mod-warning")).to_be_visible()

        folder = hub.home("student9") / "week1"
        folder.mkdir()
        (folder / "notes.txt").write_text("")
        with page.expect_response(is_first_checkpoint):
            execute(page, "docmanager:open", path="week1/notes.txt")
        page.locator(".jp-FileEditor .cm-content").fill("precious")
        shutil.rmtree(folder)
        button(banner, "Carry on without a GPU").click()
        expect(dialog).to_contain_text("File Save Error")
        dialog.locator(".jp-Dialog-footer button").click()
        expect(dialog).to_contain_text("week1/notes.txt could not be saved, so your server runs on")
        dialog.locator(".jp-Dialog-footer button").click()
        assert hub.lease("student9")["state"] == "running"

        folder.mkdir()
        button(banner, "Carry on without a GPU").click()
        wait_for_profile(page, "CPU only")
        assert (folder / "notes.txt").read_text() == "precious"


def lose_the_answer(route):
    route.fetch()
    route.abort()


def test_a_move_asks_about_a_terminals_job_and_says_only_what_came_of_it(browser, hub):
    with working(browser, hub, "student11", profile="cpu", course="vision") as page:
        panel, dialog = open_panel(page), page.locator(".jp-Dialog")
        chosen, vision = (
            dialog.locator(".fs-mod-chosen"),
            dialog.get_by_role("group", name="Vision"),
        )
        name = ok(hub.request("POST", "user/student11/api/terminals", "student11"))["name"]
        url = f"{hub.url}user/student11/terminals/websocket/{name}".replace("http", "ws", 1)
        with Terminal(url, hub.token_of("student11")) as shell:
            shell.run("sh -c 'echo $((6 * 7)); exec sleep 600'", until="42")

        # The request is lost. The course that is proposed is the student's present one.
        page.route(STOP, lambda route: route.abort())
        button(panel, "Get a slice…").click()
        expect(vision.get_by_role("radio", name="Small")).to_be_checked()
        vision.get_by_role("radio", name="Your own size").check()
        dialog.get_by_role("slider", name="VRAM").fill("1536")
        button(dialog, "Continue").click()
        expect(dialog).to_contain_text(f"Terminal {name} is running sleep.")
        button(dialog, "End it and move").click()
        expect(dialog).to_contain_text("The request to move got no answer")
        dialog.locator(".jp-Dialog-footer button").click()
        expect(dialog).to_have_count(0)
        assert hub.lease("student11")["state"] == "running"

        # Only its answer is lost.
        page.unroute(STOP)
        page.route(STOP, lose_the_answer, times=1)
        button(panel, "Get a slice…").click()
        vision.get_by_role("radio", name="Your own size").check()
        dialog.get_by_role("slider", name="VRAM").fill("1536")
        button(dialog, "Continue").click()
        button(dialog, "End it and move").click()
        wait_for_profile(page, "Your own size")

        # A larger size is not free, though a smaller one is.
        hub.start("student6", profile="half")
        try:
            button(panel, "Change slice…").click()
            expect(vision.locator(".fs-mod-chosen")).to_contain_text("1.5 GiB VRAM")
            dialog.get_by_role("slider", name="VRAM").fill("8192")
            button(dialog, "Continue").click()
            expect(dialog.get_by_role("alert")).to_contain_text("line")
            expect(chosen).to_contain_text("8 GiB VRAM")
            expect(dialog).to_contain_text("You will join the line")
            button(dialog, "Continue").click()
            expect(panel).to_contain_text("You are number 1 for Your own size")
            button(panel, "Leave the line").dblclick()
            expect(panel.locator(".fs-Line")).to_have_count(0)
        finally:
            hub.stop("student6")

        # The new slice is refused once the old server has gone.
        with slow_to_stop(hub, "student11"):
            button(panel, "Change slice…").click()
            vision.get_by_role("radio", name="Half a card").check()
            button(dialog, "Continue").click()
            button(dialog, "End it and move").click()
            expect(dialog).to_contain_text("Moving to Half a card")
            ok(hub.service("DELETE", "courses/vision/members/student11"))
        expect(dialog).to_contain_text("It could not be started again as Half a card")
        button(dialog, "Start again").click()
        page.wait_for_url(f"{hub.url}hub/spawn/student11")
    # The slice that was held for the move is in the way of later tests.
    ok(hub.service("DELETE", f"leases/{hub.lease('student11')['id']}"))
    assert [card["slices"] for card in hub.cards()] == [0]
