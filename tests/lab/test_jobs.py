"""Running a notebook in the background, from Lab."""

from playwright.sync_api import expect

from tests.lab.driving import (
    assert_accessible,
    button,
    execute,
    open_notebook,
    toast,
    working,
    write_notebook,
)


def test_notebooks_are_saved_run_in_order_cancelled_and_read(browser, hub):
    with working(browser, hub, "student8", profile="cpu") as page:
        write_notebook(hub.home("student8") / "slow.ipynb", "import time; time.sleep(600)")
        write_notebook(hub.home("student8") / "sum.ipynb", "print('not saved')")
        execute(page, "filebrowser:refresh")
        rows, dialog = page.locator(".fs-Jobs li"), page.locator(".jp-Dialog")

        page.locator(".jp-DirListing-item", has_text="slow.ipynb").click(button="right")
        page.get_by_role("menuitem", name="Run Notebook in the Background").click()
        expect(rows).to_contain_text(["Running since"])

        open_notebook(page, "sum.ipynb")
        page.locator(".jp-Notebook:visible .cm-content").fill("print(6 * 7)")
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_role("menuitem", name="Run Notebook in the Background").click()
        expect(rows).to_contain_text(["slow.ipynb", "Queued"])
        assert_accessible(page)

        button(rows, "Cancel job 1").click()
        button(dialog, "End the job").click()
        expect(toast(page, "sum.ipynb is done")).to_be_visible()
        expect(rows).to_contain_text(["Done at", "Cancelled"])
        button(rows, "Output of job 2").click()
        expect(page.locator(".jp-Notebook:visible .jp-OutputArea")).to_have_text("42")
        assert page.errors == []
