"""binder/'s own scripts, then the hub through jupyter-server-proxy under a prefix."""

import os
from pathlib import Path

import psutil
import pytest
import yaml
from playwright.sync_api import expect

from tests.lab.driving import button, hit_the_tours_ceiling, open_panel, run_tour_cell
from tests.server.rig import Server
from tests.support.browser import PATIENCE_MS, chromium, start_server
from tests.support.hub import running, wait_for
from tests.support.installs import Environment, clean_copy

pytestmark = pytest.mark.timeout(3600)


def base_image(folder, repository):
    """With the JupyterLab that repo2docker adds. Python and Node are this machine's."""
    wanted = yaml.safe_load((repository / "binder/environment.yml").read_text())["dependencies"]
    packages = [name for name in wanted if not name.startswith(("python=", "nodejs="))]
    environment = Environment(folder)
    environment.run("pip", "install", "--no-compile", "jupyterlab", *packages)
    return environment


def move_home(environment, home):
    """The package managers keep their settings and caches."""
    before = Path.home()
    kept = {
        "XDG_CONFIG_HOME": before / ".config",
        "XDG_CACHE_HOME": before / ".cache",
        "npm_config_userconfig": before / ".npmrc",
        "npm_config_cache": before / ".npm",
    }
    defaults = {name: os.fspath(path) for name, path in kept.items()}
    environment.variables = defaults | environment.variables | {"HOME": str(home)}


def test_a_visitor_takes_the_tour_through_the_proxy(tmp_path):
    home = clean_copy(tmp_path / "home")
    environment = base_image(tmp_path / "environment", home)
    move_home(environment, home)
    environment.run("binder/postBuild", cwd=home)
    visit(tmp_path, environment)


def visit(tmp_path, environment):
    outer = Server(tmp_path, app="jupyterlab", installed=environment)
    with outer, chromium() as browser, browser.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{outer.url}?token={outer.token}")
        expect(page.locator("body")).to_contain_text("with the password demo")
        assert page.url.startswith(f"{outer.url}fracspawner/hub/login")
        stranger = outer.http.get(f"{outer.url}fracspawner/hub/login", allow_redirects=False)
        assert stranger.status_code in (302, 403)

        page.fill("#username_input", "student1")
        page.fill("#password_input", "demo")
        page.click("#login_submit")
        start_server(page, "small")
        hit_the_tours_ceiling(page)
        assert page.url.startswith(f"{outer.url}fracspawner/user/student1/lab")
        run_tour_cell(page, "neighbour.start")
        expect(page.locator(".jp-Notebook")).to_contain_text("student4 is now keeping")
        run_tour_cell(page, "neighbour.stop")

        panel = open_panel(page)
        with page.expect_popup() as statement:
            panel.get_by_role("link", name="Your statement").click()
        expect(statement.value.locator("body")).to_contain_text("Deep Learning 101")
        button(panel, "Give the GPU back").click()
        expect(page.locator(".fs-Status")).to_contain_text("credits")
        expect(page.locator(".fs-Status-vram")).to_have_count(0)
        family = psutil.Process(outer.process.pid).children(recursive=True)
    wait_for(lambda: not any(map(running, family)), "the hub to go with the outer server")
