"""Logging in with `subdomain_host`, and the service's front door without its database."""

from urllib.parse import urlsplit

import requests
from playwright.sync_api import expect

from tests.console.driving import PREFIX, answer, console, press, said, visit
from tests.support.browser import PATIENCE_MS
from tests.support.hub import Hub, wait_for

# Browsers take every name under .localhost for this machine.
SUBDOMAINS = 'c.JupyterHub.subdomain_host = f"http://hub.localhost:{plan.port}"'


class SubdomainHub(Hub):
    def service(self, method, path, user=None, **options):
        host = f"fracspawner--service.hub.localhost:{self.plan.port}"
        return super().service(method, path, user, headers={"Host": host}, **options)


def test_the_pages_work_on_their_own_subdomain(browser, tmp_path):
    with SubdomainHub(tmp_path, config=SUBDOMAINS, light=True) as hub, browser.new_context() as tab:
        page, root = tab.new_page(), f"http://hub.localhost:{hub.plan.port}/"
        failed, own = [], f"fracspawner--service.hub.localhost:{hub.plan.port}"
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"http://{own}/{PREFIX}courses/dl101/students")
        page.fill("#username_input", "admin")
        page.fill("#password_input", hub.password)
        page.on("pageerror", lambda error: failed.append(error))
        page.on("console", lambda line: line.type == "error" and failed.append(line.text))
        page.click("#login_submit")
        press(page, "Grant: student1")
        assert urlsplit(page.url).netloc == own
        answer(page, "Grant", {"Credits": "1", "Reason": "x"})
        said(page, "Granted 1.00")
        visit(page, f"http://{own}/{PREFIX}courses")
        expect(page.get_by_text("subdomain_host")).to_have_count(0)
        page.get_by_role("link", name="Token").click()
        page.wait_for_url(f"{root}hub/token")
        page.goto(f"{root}hub/spawn")
        link = page.get_by_role("link", name="Your credits and past runs")
        expect(link).to_have_attribute("href", f"http://{own}/{PREFIX}")
        assert failed == []

        # A student's server is another origin, whose pages can neither read nor change anything.
        hub.start("student1", profile="cpu")
        page.goto(f"http://student1.hub.localhost:{hub.plan.port}/user/student1/")
        tried = page.evaluate(
            """url => fetch(url, {method: 'POST', credentials: 'include', body: JSON.stringify(
                {user: 'student1', amount: 5, why: 'x'})}).then(() => 'read', () => 'blocked')""",
            f"http://{own}/{PREFIX}api/courses/dl101/grants",
        )
        assert tried == "blocked"
        assert hub.account("student1")["balances"]["dl101"]["remaining"] == 2.2


class HubWithoutBooks(Hub):
    def wait_until_ready(self):
        def refuses():
            try:
                return "database" in self.service("GET", "cards").text
            except requests.ConnectionError:
                return False

        wait_for(refuses, "the service")


def test_without_the_database_the_front_door_answers_and_says_so(browser, tmp_path):
    settings = {"service": {"database_url": f"sqlite:///{tmp_path}"}}
    with HubWithoutBooks(tmp_path / "hub", settings, light=True) as hub:
        assert hub.http.get(hub.url + PREFIX, allow_redirects=False).status_code == 302
        assert "fracspawner_database_up 0" in hub.service("GET", "metrics").text
        with console(browser, hub, "student1") as page:
            expect(page.get_by_role("alert")).to_contain_text("cannot reach its database")
