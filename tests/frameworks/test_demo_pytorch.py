"""The demo's PyTorch notebook, from logging in to training on after an out-of-memory error."""

import re
import subprocess
from types import SimpleNamespace

from playwright.sync_api import expect

from tests.frameworks.installing import PACKAGES
from tests.frameworks.layering import python_with_both
from tests.hub.test_demo import demo
from tests.lab.driving import fact, open_panel, run_tour_cell, toast, wait_until_ready
from tests.support.browser import chromium, log_in, start_server
from tests.support.installs import ROOT


def number_before(words, output):
    return float(re.search(rf"([\d.]+) {words}", output.inner_text())[1])


def test_make_pytorch_installs_the_version_that_is_tested():
    command = ["make", "--dry-run", "--old-file=.venv/has-demo", "pytorch"]
    assert PACKAGES["pytorch"][0] in subprocess.check_output(command, cwd=ROOT, text=True).split()


def test_a_student_trains_with_pytorch_runs_out_and_recovers_beside_another(pytorch, tmp_path):
    python = python_with_both(pytorch, tmp_path / "python")
    with demo(tmp_path / "demo", "--simulate", python=python) as process, chromium() as browser:
        assert "Open pytorch.ipynb. The cards are simulated, so its values are" in process.printed
        with log_in(browser, SimpleNamespace(**process.ready), "student1") as page:
            start_server(page, "small")
            wait_until_ready(page)
            page.locator(".jp-DirListing-item", has_text="pytorch.ipynb").dblclick()
            expect(page.locator(".jp-Notebook:visible")).to_contain_text("every value is garbage")
            expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
            panel = open_panel(page)

            card = run_tour_cell(page, "is_available")
            expect(card).to_contain_text("on Tesla T4 (simulated): 2048 MiB")
            trained = run_tour_cell(page, "nn.Sequential")
            expect(trained).to_contain_text("(simulated: garbage)")
            expect(panel.locator(".fs-Holders")).to_contain_text(
                re.compile(r"pytorch\.ipynb\d+ MiB")
            )
            expect(fact(panel, "Received")).to_have_text(re.compile(r"^[1-9][\d.]*% of the card"))

            before = run_tour_cell(page, "neighbour.train")
            expect(before).to_contain_text("student4 is training")
            cards = process.call("GET", "services/fracspawner/api/cards")
            assert max(card["slices"] for card in cards) == 2

            error = run_tour_cell(page, "OutOfMemoryError")
            expect(error).to_contain_text("OutOfMemoryError: CUDA out of memory")
            expect(error).to_contain_text("total capacity of 2.00 GiB")
            notice = toast(page, re.compile(r"Out of GPU memory.* pytorch\.ipynb.* a larger slice"))
            expect(notice).to_be_visible()

            after = run_tour_cell(page, "empty_cache")
            expect(after).to_contain_text("steps a second. Loss")
            expect(after).to_contain_text(re.compile("student4 is training: .* 0 out-of-memory"))
            assert number_before("steps a second, 0", after) > 0
            expect(toast(page, "pytorch.ipynb holds")).to_have_count(0)
            assert "the simulator has no" not in page.locator(".jp-Notebook:visible").text_content()
            assert page.errors == []

            [lease] = process.call("GET", "services/fracspawner/api/users/student4")["leases"]
            assert (lease["state"], lease["refusals"]) == ("running", 0)
