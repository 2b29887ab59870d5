"""Runs a user's commands as a terminal of their server would."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from fracspawner import procfs
from tests.support.hub import wait_for

ON_DEMAND = {"state": "detached", "price": 0.12, "pool": "t4", "options": {"profile": "small"}}
ON_DEMAND |= {"attached_s": 0, "saved": 0.5, "parks_after_s": 60}


class Shell:
    def __init__(self, home, environment):
        self.home = home
        self.environment = {**os.environ, "HOME": str(home), **environment}

    def run(self, *words, cwd=None, **variables):
        command = [sys.executable, "-m", "fracspawner", *map(str, words)]
        environment = self.environment | variables
        return subprocess.run(
            command, cwd=cwd or self.home, env=environment, capture_output=True, text=True
        )

    def output(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def submit(self, script, *flags, **options):
        return self.output("submit", *flags, "--", "sh", "-c", script, **options)

    def jobs(self, **variables):
        return json.loads(self.output("jobs", "--json", **variables))

    def wait_for_states(self, *states):
        def look():
            time.sleep(0.2)  # Each look starts a Python, which would starve the job.
            jobs = self.jobs()
            return [job["state"] for job in jobs] == list(states) and jobs

        return wait_for(look, f"the jobs to be {states}")

    def wait_for_file(self, name):
        path = self.home / name
        return wait_for(lambda: path.exists() and path.read_text(), name)

    def processes(self):
        """All that came of this shell, since no other has its home."""
        return [pid for pid in procfs.pids() if procfs.has_variable(pid, f"HOME={self.home}")]

    def signal_all(self, number=signal.SIGKILL):
        """All are paused meanwhile, so that they get it at one moment however busy the machine."""
        pids = self.processes()
        for each in (signal.SIGSTOP, number, signal.SIGCONT):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, each)
