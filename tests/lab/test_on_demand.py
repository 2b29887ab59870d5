"""An on-demand server in Lab: its slice comes and goes, and the page and its kernels stay."""

import re

from playwright.sync_api import expect

from tests.lab.driving import (
    OPEN_GPU,
    assert_accessible,
    button,
    fact,
    open_notebook,
    open_panel,
    run_cell,
    set_hidden,
    toast,
    watch_notifications,
    working,
    write_notebook,
)

KEEP = f"{OPEN_GPU}; kept = gpu.allocate(64); gpu.write(kept, b'intact')"
MANAGED = f"""{OPEN_GPU}
from ctypes import byref, c_size_t, c_uint64
Driver().call('cuMemAllocManaged', byref(c_uint64()), c_size_t(1 << 20), 1)"""


def test_a_cell_waits_gets_the_gpu_is_parked_and_wakes_in_a_larger_slice(browser, hub):
    hub.start("student6", profile="most")
    with working(browser, hub, "student4", profile="casual") as page:
        status, banner = page.locator(".fs-Status-demand"), page.locator(".fs-Banner")
        panel, dialog = open_panel(page), page.locator(".jp-Dialog")
        expect(status).to_have_text("GPU not in use (no charge)")
        expect(fact(panel, "Price now")).to_have_text("Free")
        expect(fact(panel, "In use")).to_have_text("0.10 credits an hour")
        expect(page.locator(".fs-Status-time")).to_have_count(0)
        expect(button(panel, "Give the GPU back")).to_be_disabled()

        write_notebook(hub.home("student4") / "net.ipynb", KEEP, "print(gpu.read(kept, 6))")
        open_notebook(page, "net.ipynb")
        run_cell(page, 0, wait=False)
        expect(status).to_contain_text("Waiting for the GPU (number 1")
        expect(banner).to_contain_text("You are number 1 in line")
        expect(button(banner, "Notify me")).to_be_visible()
        assert_accessible(page)

        notified = watch_notifications(page)
        set_hidden(page, True)
        hub.stop("student6")
        expect(page).to_have_title(re.compile("^● Your turn · .*JupyterLab"))
        assert notified() == ["Your turn"]
        set_hidden(page, False)
        expect(page).to_have_title(re.compile("^[^●]+$"))
        expect(status).to_have_text(re.compile(r"GPU attached \(\d+ h.* left\)"))
        expect(fact(panel, "Price now")).to_have_text("0.10 credits an hour")

        # Nothing would be lost, so nothing is asked.
        button(panel, "Give the GPU back").click()
        expect(status).to_have_text(re.compile(r"GPU parked \(\d+ MiB, no charge\)"))
        expect(fact(panel, "Price now")).to_have_text("Free")
        expect(panel.locator(".fs-Holders li")).to_have_text(re.compile("net.ipynb.*parked in RAM"))
        assert_accessible(page)

        button(panel, "Change slice…").click()
        dialog.get_by_role("radio", name="Another image").check()
        button(dialog, "Continue").click()
        expect(dialog).to_contain_text("This change needs a restart")
        button(dialog, "Cancel").click()

        button(panel, "Change slice…").click()
        dialog.get_by_role("radio", name="More on demand").check()
        expect(dialog.locator(".fs-mod-chosen")).to_contain_text("an hour while the GPU is in use")
        expect(dialog).to_contain_text("with no restart")
        button(dialog, "Continue").click()
        expect(panel.locator("h2")).to_have_text("More on demand")
        expect(run_cell(page, 1)).to_contain_text("b'intact'")
        expect(page.locator(".fs-Status-vram")).to_contain_text("of 2 GiB")
        assert page.errors == []


def test_a_refusal_is_explained_and_what_cannot_be_parked_is_named_before_it_ends(browser, hub):
    with working(browser, hub, "student10", profile="roomy") as page:
        banner, dialog = page.locator(".fs-Banner"), page.locator(".jp-Dialog")
        panel = open_panel(page)
        write_notebook(hub.home("student10") / "paged.ipynb", MANAGED)
        open_notebook(page, "paged.ipynb")
        expect(run_cell(page, 0)).to_contain_text("CUDA_ERROR")
        expect(toast(page, "credits left")).to_be_visible()
        expect(panel.locator(".fs-Demand .fs-Warning")).to_contain_text("credits left")

        button(panel, "Change slice…").click()
        dialog.locator("[value=casual]").check()
        button(dialog, "Continue").click()
        expect(panel.locator("h2")).to_have_text("On demand")
        run_cell(page, 0)
        expect(toast(page, "credits left")).to_have_count(0)
        expect(panel.locator(".fs-Demand")).to_contain_text(re.compile("cannot be parked.*managed"))

        # The credits last for less than the notice.
        expect(banner.get_by_role("timer")).to_contain_text("Your GPU work will be ended in")
        expect(banner.get_by_role("alert")).to_contain_text("credits")
        expect(banner).to_contain_text("paged.ipynb. Your server and your files stay.")
        button(banner, "Give it back now").click()
        expect(dialog).to_contain_text("lose its variables: paged.ipynb")
        assert_accessible(page)
        button(dialog, "End it and give the GPU back").click()
        expect(page.locator(".fs-Status-demand")).to_have_text("GPU not in use (no charge)")
        expect(banner).to_have_count(0)
        assert hub.server("student10")["ready"]
