"""A page behind jupyter-server-proxy, with a real hub's login and a real idle stop."""

import subprocess
import sys

from playwright.sync_api import expect

from tests.support.browser import log_in

# Like RStudio's, it polls with POSTs.
PAGE = (
    "<title>Editor</title><script>setInterval(() => fetch('poll', {method: 'POST'}), 500)</script>"
)


def test_an_untouched_page_is_warned_and_a_key_keeps_its_server(browser, hub, tmp_path):
    (tmp_path / "index.html").write_text(PAGE)
    command = [sys.executable, "-um", "http.server", "--bind=127.0.0.1", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as program:
        try:
            port = program.stdout.readline().split()[5]
            hub.start("student2", profile="drowsy")
            with log_in(browser, hub, "student2", f"user/student2/proxy/{port}/") as page:
                notice = page.locator("#fracspawner-notice")
                expect(notice).to_contain_text("no work and no input")
                page.keyboard.type("x")
                expect(notice).to_have_count(0)
                assert hub.lease("student2")["state"] == "running"
                assert not page.errors
        finally:
            program.terminate()
            hub.stop("student2")
