"""`fracspawner demo`, as a person runs it."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, date, datetime
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import requests

from fracspawner import __version__, settings
from fracspawner.demo import example
from tests.server.terminal import Terminal
from tests.support.hub import ok, running, use_cached_proxy, wait_for
from tests.support.kernel import Kernel


def command(folder, *options, python=sys.executable):
    use_cached_proxy()
    return [python, "-m", "fracspawner", "demo", f"--dir={folder}", "--port=0", *options]


@contextmanager
def demo(folder, *options, python=sys.executable):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = psutil.Popen(
        command(folder, *options, python=python), start_new_session=True, **pipes
    )
    try:
        printed = "".join(iter(lambda: process.stdout.readline() or _END, _END))
        assert process.poll() is None, printed
        with requests.Session() as http:
            ready = json.loads((folder / "demo.json").read_text())
            http.trust_env, http.headers["Authorization"] = False, f"token {ready['token']}"
            process.printed, process.ready = printed, ready
            process.call = lambda how, path, **more: ok(
                http.request(how, ready["url"] + path, **more)
            )
            yield process
    finally:
        if process.poll() is None:
            process.terminate()
        process.communicate(timeout=180)


_END = "Press Ctrl-C to stop it.\n"


def start_server(process, user, profile):
    """Gives the address under which its websockets are."""
    process.call("POST", f"hub/api/users/{user}/server", json={"profile": profile})
    wait_for(lambda: process.call("GET", f"hub/api/users/{user}")["server"])
    return f"{process.ready['url']}user/{user}/".replace("http", "ws", 1)


def refused(folder, *options):
    done = subprocess.run(command(folder, *options), capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


def test_ctrl_c_leaves_nothing_and_the_folder_keeps_its_data(tmp_path):
    folder = tmp_path / "a folder {with} a long name, ".strip() / ("x" * 100)
    with demo(folder, "--simulate") as first:
        for told in (first.ready["url"], first.ready["password"], "student1", "(simulated)"):
            assert told in first.printed
        assert ("run `make pytorch`" in first.printed) == (find_spec("torch") is None)
        assert "a demo is running" in refused(folder)
        start_server(first, "student1", "small")
        first.call("POST", "user/student1/api/kernels")
        family = first.children(recursive=True)
        listening = {c.laddr.ip for p in family for c in p.net_connections() if not c.raddr}
        assert listening == {"127.0.0.1"}
        run_dir = json.loads((folder / "plan.json").read_text())["settings"]["service"]["run_dir"]
        cards = first.call("GET", "services/fracspawner/api/cards")
        os.killpg(first.pid, signal.SIGINT)
        assert first.wait(180) == 0
        assert not any(map(running, family))
        assert not os.path.exists(run_dir)
        assert not (folder / "demo.json").exists()
    assert "to reconciliation" not in (folder / "hub.log").read_text()
    assert (folder / "home/student1/tour.ipynb").exists()
    assert (folder / "home/student1/pytorch.ipynb").exists()

    with demo(folder, "--simulate", "--base-url=/user/a-b/proxy") as second:
        assert second.ready["url"].endswith("/user/a-b/proxy/")
        assert second.ready["password"] == first.ready["password"]
        [lease] = second.call("GET", "services/fracspawner/api/users/student1")["leases"]
        assert (lease["state"], lease["end_reason"]) == ("ended", "user")
        again = second.call("GET", "services/fracspawner/api/cards")
        assert {card["id"] for card in again} == {card["id"] for card in cards}
        family = second.children(recursive=True)
        second.kill()
        wait_for(lambda: not any(map(running, family)), "the demo's processes to go with it")


def test_its_commands_are_on_the_path_of_terminals_and_notebooks(tmp_path):
    asked = (
        "echo $(command -v python) $(command -v fracspawner) $(fracspawner --version) $((6 * 7))"
    )
    programs = Path(sys.executable).parent
    expected = f"{programs}/python {programs}/fracspawner {__version__} 42"
    with demo(tmp_path, "--simulate") as process:
        server = start_server(process, "student1", "cpu")
        name = process.call("POST", "user/student1/api/terminals")["name"]
        with Terminal(f"{server}terminals/websocket/{name}", process.ready["token"]) as shell:
            assert expected in shell.run(asked, until=" 42")
            assert expected in shell.run(f"sh -lc '{asked}'", until=" 42")
        kernel_id = process.call("POST", "user/student1/api/kernels")["id"]
        url = f"{server}api/kernels/{kernel_id}/channels?session_id=test"
        with Kernel(url, process.ready["token"]) as kernel:
            assert kernel.run(f"get_ipython().system({asked!r})") == expected


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_while_it_starts_leaves_nothing(tmp_path, presses):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen(command(tmp_path, "--simulate"), **pipes) as process:
        try:
            wait_for((tmp_path / "jupyterhub-proxy.pid").exists, "the hub to start its proxy")
            family = process.children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
        if presses == 2:
            next(line for line in process.stdout if "again to hurry" in line)
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=180)[0]
    assert not any(map(running, family))


def test_lost_books_are_named_as_the_reason_that_it_cannot_start(tmp_path):
    (tmp_path / "state").mkdir(mode=0o700)
    (tmp_path / "state" / "database-in-use").write_text("in use: fracspawner.sqlite\n")
    assert "cannot use the database: the data was in" in refused(tmp_path, "--simulate")


def test_mistakes_are_told_in_a_sentence(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on port {port}" in refused(tmp_path, "--simulate", f"--port={port}")
    assert "expected a path such as /demo/" in refused(tmp_path, "--base-url=http://x/")
    (tmp_path / "wrong.yaml").write_text("autostop: {idle: 30}")
    assert "autostop.idle: got 30" in refused(tmp_path, f"--settings={tmp_path}/wrong.yaml")
    assert "--dir: cannot use" in refused(tmp_path / "wrong.yaml")


@pytest.mark.parametrize("today", [datetime.now(UTC).date(), date(2028, 2, 29), date(2040, 1, 1)])
def test_the_example_course_is_in_its_first_week(tmp_path, today):
    (tmp_path / "example.yaml").write_text(example.settings_text(today))
    rows = settings.load(tmp_path / "example.yaml").courses["dl101"].quota
    assert 0 < (rows[0].until - today).days < 7
    assert (rows[-1].until - today).days > 100
