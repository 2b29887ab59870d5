"""Simulated cards, and processes on them with no slice."""

import json
import os
import subprocess
import sys
import textwrap

from fracspawner import simulator
from fracspawner.simulator import Card
from tests.agent.rig import ROOT, Job


class Bench:
    def __init__(self, folder, *cards):
        self.machine = simulator.create(folder, cards or [Card()])
        self.card = self.machine.cards[0]
        self.env = self.machine.environment(os.environ | {"PYTHONPATH": str(ROOT)})
        self.jobs = []

    def job(self):
        self.jobs.append(Job(self.env))
        return self.jobs[-1]

    def run(self, code, **variables):
        """What the code prints, as JSON."""
        command = [sys.executable, "-c", "import json\n" + textwrap.dedent(code)]
        return json.loads(subprocess.check_output(command, env=self.env | variables, timeout=60))

    def nvml(self, expression):
        return self.run(
            f"""
            from pynvml import *
            nvmlInit()
            try:
                card = nvmlDeviceGetHandleByIndex(0)
                print(json.dumps({expression}))
            except NVMLError as error:
                print(json.dumps(str(error)))
            """
        )
