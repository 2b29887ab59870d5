"""VRAM by notebook and terminal, from a real slice on a simulated card."""

import shlex
import sys

import pytest

from tests.server.terminal import Terminal
from tests.support.hub import ok, wait_for
from tests.support.kernel import KernelError

OPEN_GPU = "from fracspawner.agent.driver import Driver; gpu = Driver().open()"


def held(server):
    return [(h["kind"], h["name"], h["mib"]) for h in server.view()["memory"]["holders"]]


def test_vram_is_listed_by_notebook_and_terminal_and_goes_with_them(server):
    hold = f"{OPEN_GPU}; gpu.allocate(50 << 20); input()"
    terminal = ok(server.request("POST", "api/terminals"))["name"]
    with Terminal(server.socket_url(f"terminals/websocket/{terminal}"), server.token) as shell:
        shell.run(shlex.join([sys.executable, "-c", hold]), until="input()")
    with server.notebook("week 1/tränä.ipynb") as kernel:
        kernel.run(f"""
            {OPEN_GPU}; gpu.allocate(200 << 20)
            import subprocess, sys
            worker = subprocess.Popen([sys.executable, "-c", {hold!r}], stdin=subprocess.PIPE)
        """)
        both = [("kernel", "week 1/tränä.ipynb", 300 + 150), ("terminal", terminal, 150)]
        wait_for(lambda: held(server) == both, both)

        before = server.view()["memory"]["refusals"]
        with pytest.raises(KernelError, match="OUT_OF_MEMORY"):
            kernel.run("gpu.allocate(500 << 20)")
        memory = server.view()["memory"]
        assert (memory["used_mib"], memory["limit_mib"]) == (600, 1024)
        assert memory["refusals"] == before + 1
        assert (memory["last_refusal"]["mib"], memory["last_refusal"]["holder"]) == (500, kernel.id)
        assert memory["last_refusal"]["ended"] is False
        wait_for(lambda: server.view(since=0)["points"][-1][1] == 600, "the history")
        notebook, shell = (holder["key"] for holder in memory["holders"])
        assert server.view(since=0)["points"][-1][4] == {notebook: 450, shell: 150}
    ok(server.request("DELETE", f"api/terminals/{terminal}"))
    wait_for(lambda: held(server) == [], "the VRAM to be freed")
    assert server.view()["memory"]["peak_mib"] >= 600


def test_a_script_that_died_of_its_refusal_is_traced_to_the_notebook_that_ran_it(server):
    script = f"{OPEN_GPU}; input(); gpu.allocate(2 << 30)"
    with server.notebook("runner.ipynb") as kernel:
        kernel.run(f"""
            import subprocess, sys
            job = subprocess.Popen([sys.executable, "-c", {script!r}], stdin=subprocess.PIPE)
        """)
        wait_for(lambda: held(server), "the script to start")
        started = server.view()["clock"]
        wait_for(lambda: len(server.view(since=started)["points"]) > 1, "a whole sample")
        assert kernel.run(r"job.communicate(b'\n'); print(job.returncode)") == "1"
        memory = server.view()["memory"]
    refusal = memory["last_refusal"]
    assert (memory["holders"], refusal["ended"]) == ([], True)
    assert (refusal["kind"], refusal["name"], refusal["mib"]) == ("kernel", "runner.ipynb", 2048)


def test_a_poll_carries_only_what_is_new(server):
    wait_for(lambda: len(server.view(since=0)["points"]) > 2, "some history")
    points = server.view(since=0)["points"]
    assert server.view(since=points[-2][0])["points"][:2] == points[-2:]
    assert server.view()["points"] == []
    now = server.view()["clock"]
    assert len(server.request("GET", f"api/fracspawner/status?since={now}").content) < 2000


def test_the_check_runs_inside_the_slice_whatever_is_in_the_home(server):
    shadow = server.home / "argparse.py"
    shadow.write_text("raise SystemExit('a student wrote this')")
    try:
        report = ok(server.request("POST", "api/fracspawner/check"))
    finally:
        shadow.unlink()
    assert (report["kind"], report["slice"]["vram_mib"]) == ("slice", 1024)
    assert len(report["timing"]["runs"]) == 10
