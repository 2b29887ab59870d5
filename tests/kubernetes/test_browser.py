"""A student's way in, through the proxy, with the admin's own `profileList` on the page."""

from types import SimpleNamespace

from playwright.sync_api import expect

from tests.support import browser


def test_a_student_picks_both_profiles_and_sees_the_slice_in_lab(empty_hub):
    hub = empty_hub
    site = SimpleNamespace(url=f"{hub.url}/", password="any")
    with (
        hub.control.network.entered(),
        browser.chromium() as chromium,
        browser.log_in(chromium, site, "student21") as page,
    ):
        page.get_by_role("radio", name="JupyterLab").check()
        browser.card(page, "quarter").get_by_role("radio").check()
        browser.start_button(page).click()
        browser.wait_for_lab(page)
        expect(page.locator("#jp-main-statusbar")).to_contain_text("2 GiB")
        options = hub.server("student21")["user_options"]
        assert (options["profile"], options["kube_profile"]) == ("quarter", "jupyterlab")

        page.goto(f"{site.url}services/fracspawner/")
        expect(page.locator("body")).to_contain_text("dl101")
        assert page.errors == []
