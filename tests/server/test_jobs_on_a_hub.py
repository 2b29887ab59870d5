"""A job's whole path: a real hub, service, agent and server, on a simulated card."""

import json

from tests.support.hub import Hub, ok, wait_for

SETTINGS = {
    "profiles": {
        "small": {"vram": "2GiB", "on_demand": True},
        "large": {"vram": "4GiB", "on_demand": True},
    }
}
PRELUDE = """
    import subprocess, sys
    def run(*words):
        print(subprocess.check_output([sys.executable, "-m", "fracspawner", *words], text=True))
"""
TRAIN = """
import sys, time
from fracspawner.gpu.cuda import Driver
Driver().open().allocate(3 << 30)
print("allocated")
time.sleep(int(sys.argv[1]))
"""


def test_a_job_has_its_own_size_and_is_cut_off_by_the_servers_stop(tmp_path):
    def states():
        jobs = ok(hub.request("GET", "user/ada/api/fracspawner/jobs", "ada"))
        return ["cut off" if job["cut_off"] else job["state"] for job in jobs]

    with Hub(tmp_path, SETTINGS) as hub:
        hub.start("ada", profile="small")
        by_guest = hub.request("PUT", "user/ada/api/fracspawner/slice", json={"profile": "large"})
        assert (by_guest.status_code, by_guest.json()["reason"]) == (409, "forbidden")
        (hub.home("ada") / "train.py").write_text(TRAIN)
        with hub.kernel("ada") as kernel:
            kernel.run(PRELUDE)
            for flags, seconds in [(["--profile=large"], 0), ([], 0), (["--profile=large"], 600)]:
                kernel.run(f"run('submit', *{flags}, sys.executable, 'train.py', '{seconds}')")
            kernel.run("run('submit', 'true')")
            log = hub.home("ada") / "job-3.log"
            wait_for(lambda: "allocated" in log.read_text(), "the third job")
            assert states() == ["done", "failed", "running", "queued"]
            assert "OUT_OF_MEMORY" in (hub.home("ada") / "job-2.log").read_text()
            status = json.loads(kernel.run("run('status', '--json')"))
            assert (status["vram_mib"], status["on_demand"]["state"]) == (4096, "attached")
        hub.stop("ada")
        hub.start("ada", profile="small")
        assert states() == ["done", "failed", "cut off", "cut off"]
