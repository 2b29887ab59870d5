"""Installed outside the checkout, `fracspawner demo` fetches its proxy and runs the whole path."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect

from tests.lab.driving import hit_the_tours_ceiling
from tests.support.browser import chromium, log_in, start_server
from tests.support.hub import running, wait_for
from tests.support.installs import Environment, clean_copy

pytestmark = pytest.mark.timeout(3600)


@contextmanager
def demo(environment, folder):
    folder.mkdir()
    ready, log = folder / ".demo/demo.json", folder / "printed"
    with log.open("wb") as printed:
        process = psutil.Popen(
            ["fracspawner", "demo", "--simulate", "--port=0"],
            cwd=folder,
            env=environment.variables,
            stdout=printed,
            stderr=printed,
        )
    try:
        wait_for(lambda: ready.exists() or process.poll() is not None, "the demo", 600)
        assert ready.exists(), log.read_text()
        assert "Installing configurable-http-proxy" in log.read_text()
        yield SimpleNamespace(**json.loads(ready.read_text()))
        family = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(180) == 0
        assert not any(map(running, family))
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait(180)


def run_the_whole_path(environment, tmp_path):
    with (
        demo(environment, tmp_path / "elsewhere") as hub,
        chromium() as browser,
        log_in(browser, hub, "student1") as page,
    ):
        start_server(page, "small")
        hit_the_tours_ceiling(page)
        page.goto(f"{hub.url}services/fracspawner/")
        expect(page.locator("body")).to_contain_text("Deep Learning 101")


def test_from_git(tmp_path):
    source, environment = clean_copy(tmp_path / "source"), Environment(tmp_path / "environment")
    # The pip that comes with Python 3.11 refuses a git+file URL that names no host.
    environment.run("python", "-m", "pip", "install", "--upgrade", "pip")
    environment.run("pip", "install", "--no-compile", f"fracspawner[demo] @ git+file://{source}")
    shutil.rmtree(source)
    run_the_whole_path(environment, tmp_path)


def test_from_a_wheel_built_without_node_from_the_source_distribution(tmp_path):
    source, environment = clean_copy(tmp_path / "source"), Environment(tmp_path / "environment")
    environment.run(sys.executable, "-m", "build", "--sdist", f"--outdir={tmp_path}", source)
    shutil.rmtree(source)
    [sdist] = tmp_path.glob("*.tar.gz")
    broken = tmp_path / "broken"
    broken.mkdir()
    for name in ("node", "npm"):
        (broken / name).symlink_to(shutil.which("false"))
    without_node = f"{broken}{os.pathsep}{environment.variables['PATH']}"
    environment.run("pip", "wheel", "--no-deps", "-w", tmp_path, sdist, PATH=without_node)
    [wheel] = tmp_path.glob("fracspawner-*-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert all(name.startswith("fracspawner") for name in names)
    assert not [name for name in names if name.endswith((".o", ".pyc")) or "node_modules" in name]

    # A plain install is what a user's image needs, and brings nothing of the hub's side.
    environment.run("pip", "install", "--no-compile", wheel)
    assert "sqlalchemy" not in environment.run("pip", "list").lower()
    extensions = environment.run("jupyter", "server", "extension", "list", NO_COLOR="1")
    assert any("fracspawner 0." in line and "OK" in line for line in extensions.splitlines())
    refusal = subprocess.run(
        ["fracspawner", "demo"], cwd=tmp_path, env=environment.variables, capture_output=True
    )
    assert b"fracspawner[demo]" in refusal.stderr
    assert b"Traceback" not in refusal.stderr

    environment.run("pip", "install", "--no-compile", f"{wheel}[demo]")
    run_the_whole_path(environment, tmp_path)
