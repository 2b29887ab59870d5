"""The demo's tour, cell by cell: the ceiling, a real neighbour, the meter and the mark."""

import re
import sys

from playwright.sync_api import expect

from tests.lab.driving import (
    OPEN_GPU,
    assert_accessible,
    execute,
    open_notebook,
    open_panel,
    run_cell,
    toast,
    working,
    write_notebook,
)

TRAIN = f"""import sys, time
{OPEN_GPU}
turns, end = round(gpu.calibrate() / 10_000), time.monotonic() + float(sys.argv[1])
print("started", flush=True)
while time.monotonic() < end:
    gpu.launch(turns)
    gpu.synchronize()
    time.sleep(0.0005)
"""


def output(page, cell_id):
    return run_cell(page, cell_id).locator(".jp-OutputArea")


def test_the_tour(browser, hub):
    with working(browser, hub, "student7", profile="small") as page:
        open_notebook(page, "tour.ipynb")
        panel = open_panel(page)
        expect(output(page, "card")).to_contain_text("Tesla T4 (simulated): 2048 MiB")
        expect(output(page, "ceiling")).to_contain_text("CUDA_ERROR_OUT_OF_MEMORY after")
        expect(toast(page, "tour.ipynb holds")).to_be_visible()
        assert page.locator("[data-mime-type$='stderr']").all_inner_texts() == []
        run_cell(page, "free")
        expect(toast(page, "tour.ipynb holds")).to_have_count(0)

        expect(output(page, "alone")).to_contain_text("Steps a second")
        expect(panel.locator(".fs-Level")).to_have_text("Steady")
        expect(output(page, "neighbour")).to_contain_text("student4 is now keeping a slice busy")
        assert [card["slices"] for card in hub.cards()] == [2]
        expect(output(page, "training")).to_contain_text("of its speed alone")

        cell = run_cell(page, "chatty")
        expect(page.locator(".fs-Status-meter")).to_contain_text(re.compile("Noticeable|Noisy"))
        expect(panel.locator(".fs-Verdict")).to_have_text(
            re.compile(r"Neighbours (slowed|disturbed) .* don't compare these timings\.")
        )
        expect(cell.get_by_role("note")).to_have_text("Slowed by neighbours")
        assert_accessible(page)
        marked = """jupyterapp.shell.currentWidget.content.widgets
            .filter(cell => cell.node.querySelector('.fs-Mark')).map(cell => cell.model.id)"""
        assert set(page.evaluate(marked)) <= {"training", "chatty"}

        execute(page, "docmanager:save")
        saved = (hub.home("student7") / "tour.ipynb").read_text()
        assert "The chatty job runs at" in saved
        assert "Slowed by" not in saved
        assert page.evaluate("jupyterapp.shell.currentWidget.context.model.dirty") is False

        # The mark goes to the cell whose script used the GPU, not to one that slept beside it.
        (hub.home("student7") / "train.py").write_text(TRAIN)
        write_notebook(hub.home("student7") / "script.ipynb", f"!{sys.executable} train.py 10")
        write_notebook(hub.home("student7") / "idle.ipynb", OPEN_GPU, "import time; time.sleep(5)")
        open_notebook(page, "idle.ipynb")
        run_cell(page, 0)
        open_notebook(page, "script.ipynb")
        expect(run_cell(page, 0, wait=False).locator(".jp-OutputArea")).to_contain_text("started")
        execute(page, "docmanager:open", path="idle.ipynb")
        run_cell(page, 1)
        execute(page, "docmanager:open", path="script.ipynb")
        expect(page.locator(".fs-Mark:visible")).to_have_text("Slowed by neighbours")
        execute(page, "docmanager:open", path="idle.ipynb")
        assert page.evaluate(marked) == []

        execute(page, "docmanager:open", path="tour.ipynb")
        run_cell(page, "quiet")
        assert hub.server("student4") is None
        execute(page, "notebook:clear-all-cell-outputs")
        assert page.evaluate(marked) == []
