"""What a restart would end, and who did GPU work when."""

import pytest
from jupyter_client import BlockingKernelClient

from tests.server.terminal import Terminal
from tests.support.hub import ok, wait_for

OPEN_GPU = "from fracspawner.agent.driver import Driver; gpu = Driver().open()"


def work_of(server, consumer_id):
    listed = ok(server.request("GET", "api/fracspawner/work"))
    return [(each["kind"], each["program"]) for each in listed if each["id"] == consumer_id]


def wait_for_work(server, consumer_id, *expected):
    wait_for(lambda: work_of(server, consumer_id) == list(expected), f"the work to be {expected}")


@pytest.mark.parametrize(
    "line", ["sleep 600", "sleep 600 &", "while :; do :; done"], ids=["front", "behind", "loop"]
)
def test_a_terminal_is_at_work_while_its_shell_runs_anything(server, line):
    name = ok(server.request("POST", "api/terminals"))["name"]
    try:
        with Terminal(server.socket_url(f"terminals/websocket/{name}"), server.token) as shell:
            shell.run("echo $((6 * 7))", until="42")
            wait_for_work(server, name)
            shell.type(f"{line}\n")
            assert wait_for(lambda: work_of(server, name), "the job")[0][0] == "terminal"
    finally:
        ok(server.request("DELETE", f"api/terminals/{name}"))


def test_a_cell_that_was_sent_while_its_kernel_started_is_work(server):
    # The cell's start races with the server's subscription, so one kernel would prove little.
    for _ in range(12):
        kernel_id = ok(server.request("POST", "api/kernels"))["id"]
        started = server.home / f"{kernel_id}.started"
        client = BlockingKernelClient()
        try:
            client.load_connection_file(str(server.runtime / f"kernel-{kernel_id}.json"))
            client.execute(f"import time; open({str(started)!r}, 'w').close(); time.sleep(600)")
            wait_for(started.exists, "the cell to start")
            wait_for_work(server, kernel_id, ("kernel", None))
        finally:
            client.stop_channels()
            ok(server.request("DELETE", f"api/kernels/{kernel_id}"))


def test_a_kernel_is_at_work_with_a_cell_or_a_busy_child_and_a_detached_program_always(server):
    with server.notebook("work.ipynb") as kernel:
        kernel.run("import os, subprocess, time; helper = subprocess.Popen(['sleep', '600'])")
        assert work_of(server, kernel.id) == []

        kernel.run("job = subprocess.Popen(['sh', '-c', 'while :; do :; done'])")
        wait_for_work(server, kernel.id, ("kernel", "sh"))
        kernel.run("job.kill(); helper.kill()")
        wait_for_work(server, kernel.id)

        kernel.run("import threading; done = threading.Event()")
        kernel.run("def spin():\n    while not done.is_set(): pass")
        kernel.run("threading.Thread(target=spin).start()")
        wait_for(lambda: work_of(server, kernel.id))
        kernel.run("done.set()")
        wait_for_work(server, kernel.id)

        pid = kernel.run("print(subprocess.getoutput('sleep 600 >/dev/null 2>&1 & echo $!'))")
        wait_for_work(server, pid, ("process", "sleep"))
        kernel.run(f"os.kill({pid}, 9)")

        kernel.send("time.sleep(600)")
        wait_for_work(server, kernel.id, ("kernel", None))


def test_gpu_work_is_put_down_to_the_notebook_that_did_it_and_not_to_one_that_holds_vram(server):
    script = f"{OPEN_GPU}; input(); gpu.launch(1000); gpu.synchronize()"
    with server.notebook("idle.ipynb") as idle, server.notebook("script.ipynb") as runner:
        idle.run(OPEN_GPU)
        runner.run(f"""
            import subprocess, sys
            job = subprocess.Popen([sys.executable, "-c", {script!r}], stdin=subprocess.PIPE)
        """)
        wait_for(lambda: len(server.view()["memory"]["holders"]) == 2, "the script to start")
        opened = server.view()["clock"]
        wait_for(lambda: len(server.view(since=opened)["points"]) > 1, "a whole sample")
        began = server.view()["clock"]
        runner.run(r"job.communicate(b'\n')")
        ended = server.view()["clock"]
        wait_for(lambda: server.view(since=ended + 0.1)["points"], "a sample after the script")
        worked = {k: at for p in server.view(since=began)["points"] for k, at in p[5].items()}
    assert list(worked) == [f"k{runner.id[:8]}"]
    assert began - 0.1 <= worked[f"k{runner.id[:8]}"] <= ended + 0.5
