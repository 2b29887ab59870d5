"""Activity is GPU work, a busy kernel, over half a core of CPU, or input; nothing else is."""

import os
import signal
import subprocess
import sys
import time

import pytest

from fracspawner.server.activity import Activity
from fracspawner.server.processes import LeaseProcesses
from tests.support.hub import ok, wait_for

OPEN_GPU = "from fracspawner.agent.driver import Driver; gpu = Driver().open()"


@pytest.mark.parametrize(
    ("cpu_s_in_each_step", "idle_s"),
    [
        ([0] * 10, 20),
        ([0.9] * 10, 20),  # 45% of a core
        ([1.1] * 10, 0),  # 55%
        ([0, 0, 0, 2, 0, 0, 0, 2, 0, 0], 20),  # a whole core, but only in blips
        ([2, 2, 2, 0, 0, 0, 0, 0, 0, 0], 12),
        ([2] * 7 + [-500, 2, 2], 0),  # a process took its total with it
    ],
)
def test_cpu_counts_above_half_a_core(cpu_s_in_each_step, idle_s):
    activity, total_s = Activity(0), 1000
    activity.saw_cpu_total(0, total_s)
    for step, cpu_s in enumerate(cpu_s_in_each_step, 1):
        total_s += cpu_s
        activity.saw_cpu_total(2 * step, total_s)
    assert activity.idle_s(20) == idle_s


def test_input_is_no_job_and_a_job_is_no_gpu_work():
    activity = Activity(0)
    activity.saw_gpu_work(10)
    activity.saw_busy_kernel(20)
    activity.saw_input(30)
    activity.saw_input(25)
    assert (activity.idle_s(40), activity.job_idle_s(40), activity.gpu_idle_s(40)) == (10, 20, 30)


def test_a_family_counts_its_short_lived_children_and_not_strangers():
    burn = [sys.executable, "-Sc", "import time\nwhile time.process_time() < 0.3: pass"]
    script = 'read go; env -i "$@"; env -i "$@"; echo done; read end'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(["cat"], **pipes) as server,
        subprocess.Popen(["sh", "-c", script, "-", *burn], env={"MARK": "1"}, **pipes) as shell,
    ):
        processes = LeaseProcesses("MARK=1", server.pid)
        subprocess.run(burn, env={"MARK": "12"}, check=True)
        assert processes.cpu_s() < 0.1
        print(file=shell.stdin, flush=True)
        shell.stdout.readline()
        assert 0.5 < processes.cpu_s() < 0.85


def rest(service, seconds=3):
    """Waits until the server has been idle so long. Gives a time since which it has been."""
    service.wait_for_beat(lambda beat: beat.idle_s > seconds, "idleness")
    return time.monotonic() - seconds


def active_since(service, moment, field="idle_s"):
    """Exact however slow the machine: the beat is made between two readings of the clock."""
    asked = time.monotonic()
    age_s = getattr(service.next_beat(), field)
    return asked - age_s > moment


def test_holding_vram_printing_and_polling_are_not_activity(server, service):
    with server.notebook("idle.ipynb") as kernel:
        kernel.run(f"""
            {OPEN_GPU}; gpu.allocate(200 << 20)
            import threading, time
            def chatter():
                while True:
                    print("still here", flush=True); time.sleep(0.5)
            threading.Thread(target=chatter, daemon=True).start()
        """)
        rest(service)

        def idle_though_polled(beat):
            ok(server.request("GET", "api/kernels?no_track_activity=1"))
            ok(server.request("POST", "api/fracspawner/status", json={"since": 0}))
            return beat.idle_s > 8

        assert service.wait_for_beat(idle_though_polled, "idleness").vram_used_mib == 300
    before = ok(server.request("GET", "api/status"))["last_activity"]
    server.view(since=0)
    assert ok(server.request("GET", "api/status"))["last_activity"] == before


def test_a_busy_kernel_is_activity_however_quiet_or_brief(server, service):
    with server.notebook("busy.ipynb") as kernel:
        kernel.run("import time")
        moment = rest(service)
        kernel.run("1")
        assert service.next_beat().job_idle_s < time.monotonic() - moment - 2.9
        kernel.send("time.sleep(600)")
        later = time.monotonic() + 4
        wait_for(lambda: active_since(service, later, "job_idle_s"), "a sleeping cell to count")
        assert not active_since(service, moment, "gpu_idle_s")


def test_polling_a_kernel_makes_it_neither_busy_nor_idle(server, service):
    with server.notebook("polled.ipynb") as kernel:
        kernel.run("import time")

        def idle_though_polled(beat):
            kernel.ask_usage()
            kernel.send("1", silent=True)
            return beat.idle_s > 4

        service.wait_for_beat(idle_though_polled, "idleness")
        kernel.send("time.sleep(600)")
        service.wait_for_beat(lambda beat: beat.job_idle_s < 1, "the cell to start")
        kernel.ask_usage()
        later = time.monotonic() + 2
        wait_for(lambda: active_since(service, later, "job_idle_s"), "the cell to go on counting")


def test_long_silent_code_is_work_until_its_kernel_dies(server, service):
    with server.notebook("silent.ipynb") as kernel:
        pid = int(kernel.run("import os, time; print(os.getpid())"))
        kernel.send("time.sleep(600)", silent=True)
        later = time.monotonic() + 3
        wait_for(lambda: active_since(service, later, "job_idle_s"), "silent code to count")
        os.kill(pid, signal.SIGKILL)
        rest(service)


def detach(kernel, code):
    """As under nohup, with the kernel idle and then gone."""
    return int(
        kernel.run(f"""
        import subprocess, sys
        command = ["nice", "-n", "-10", sys.executable, "-c", {code!r}]
        script = 'setsid "$@" >/dev/null 2>&1 & echo $!'
        print(subprocess.check_output(["sh", "-c", script, "-", *command], text=True))
    """)
    )


@pytest.mark.parametrize(
    ("job", "field"),
    [
        ("while True: pass", "job_idle_s"),
        (f"{OPEN_GPU}; import time\nwhile True: gpu.time(1000); time.sleep(0.3)", "gpu_idle_s"),
    ],
    ids=["cpu", "gpu"],
)
def test_a_detached_job_is_activity_until_it_ends(server, service, job, field):
    with server.notebook("launcher.ipynb") as kernel:
        pid = detach(kernel, job)
    try:
        later = time.monotonic() + 8
        wait_for(lambda: active_since(service, later, field), "the job to count")
        beat = service.next_beat()
        assert beat.idle_s <= getattr(beat, field)
    finally:
        os.kill(pid, signal.SIGKILL)
    rest(service)


def test_a_persons_input_counts_at_the_time_it_happened(server, service):
    moment = rest(service)
    ok(server.request("POST", "api/fracspawner/status", json={"input_age_s": 3600}))
    assert not active_since(service, moment)
    ok(server.request("POST", "api/fracspawner/status", json={"input_age_s": 0}))
    assert service.next_beat().idle_s < time.monotonic() - moment - 2.9
    assert not active_since(service, moment, "job_idle_s")
