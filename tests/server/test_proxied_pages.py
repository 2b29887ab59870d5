"""In a page behind jupyter-server-proxy, input is activity, polling is not, and a stop is shown."""

import json
import os
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.kubernetes.cluster import tools
from tests.server.rig import Server, Service
from tests.server.test_activity import active_since
from tests.server.test_outside_lab import idle_stop
from tests.support import needs
from tests.support.browser import chromium
from tests.support.hub import wait_for


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def code_server(monkeypatch):
    """conda-forge's, with the Node that it was built for."""
    needs.program("micromamba")
    package = "code-server"
    folder = tools.cached(package, package, lambda f: tools.conda_create(f / "env", package))
    monkeypatch.setenv("PATH", str(folder / "env/bin"), prepend=os.pathsep)
    return str(folder / "env/bin" / package)


@contextmanager
def proxied(browser, folder, command):
    """A page that shows the program, and the service that hears of its server."""
    config = folder / "config.json"
    servers = {"program": {"command": command, "timeout": 120}}
    config.write_text(json.dumps({"ServerProxy": {"servers": servers}}))
    with (
        Service() as service,
        Server(folder, service.environment, arguments=[f"--config={config}"]) as server,
        browser.new_context() as context,
    ):
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{server.url}login")  # It sets the XSRF cookie, as a login at a hub does.
        page.goto(f"{server.url}program/?token={server.token}")
        yield page, service


def check_that_only_input_counts(page, service, untouched_s):
    service.wait_for_beat(lambda beat: beat.idle_s > untouched_s, "an untouched page to be idle")
    service.status = {"stop": idle_stop("It is idle.")}
    notice = page.locator("#fracspawner-notice")
    expect(notice).to_contain_text("Your server stops in 5 min. It is idle. Type or click")
    moment = time.monotonic() - 1
    page.keyboard.type("x")

    def input_counted():
        beat = service.next_beat()
        return beat.idle_s < beat.job_idle_s and active_since(service, moment)

    wait_for(input_counted, "typing to count")
    service.status = {}
    expect(notice).to_have_count(0)


def test_code_server(code_server, browser, tmp_path):
    command = [code_server, "--auth=none", "--bind-addr=127.0.0.1:{port}"]
    command += ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    with proxied(browser, tmp_path, command) as (page, service):
        page.locator(".monaco-workbench .statusbar").wait_for()
        page.locator(".editor-group-container").get_by_text("New File").first.wait_for()
        page.keyboard.press("Control+Alt+n")
        page.locator(".monaco-editor .view-lines").first.click()
        check_that_only_input_counts(page, service, untouched_s=15)
        expect(page.locator(".monaco-editor .view-lines").first).to_contain_text("x")
