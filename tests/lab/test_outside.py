"""With no hub."""

from playwright.sync_api import expect

from tests.lab.driving import execute, toast
from tests.server.rig import Server
from tests.support.browser import PATIENCE_MS, wait_for_lab


def test_outside_a_hub_it_says_so_once_and_then_asks_nothing(browser, tmp_path):
    exposed = ["--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None"]
    with (
        Server(tmp_path, app="jupyterlab", arguments=exposed) as server,
        browser.new_page() as page,
    ):
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{server.url}lab?token={server.token}")
        expect(toast(page, "not started by a hub")).to_be_visible()

        asked = []
        page.on("request", lambda r: "/api/fracspawner/" in r.url and asked.append(r))
        page.reload()
        wait_for_lab(page)
        execute(page, "fracspawner:open-panel")
        expect(page.locator(".fs-Panel")).to_contain_text("not started by a hub")
        page.wait_for_timeout(4000)
        assert len(asked) == 1
        assert toast(page, "not started by a hub").count() == 0
        assert page.locator(".fs-Status").count() == 0
        assert "fracspawner:" not in server.log()
