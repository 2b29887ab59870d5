"""A host of simulated cards, and Python programs run on it, in a slice or in none."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fracspawner import simulator
from fracspawner import slice as slices

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_S = 240


class Host:
    def __init__(self, folder, *cards):
        self.folder = folder
        self.machine = simulator.create(folder / "cards", cards or [simulator.Card()])
        self.cards = self.machine.cards
        theirs = ("CUDA_", "FRACSPAWNER_", "JUPYTERHUB_", *slices.FRAMEWORK_VARIABLES)
        base = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        self.outside = self.machine.environment(base)

    def slice(self, vram_mib, card=0, **limits):
        """A new slice, and the environment of a process in it. With no card, a CPU profile."""
        if card is not None:
            limits |= {"card_uuid": self.cards[card].uuid}
            limits.setdefault("context_mib", self.cards[card].context_mib)
        chosen = slices.Limits(vram_mib=vram_mib, **limits)
        made = slices.prepare(tempfile.mkdtemp(dir=self.folder), chosen)
        return made, self.outside | slices.environment(made.folder, chosen, self.outside)


def start(environment, module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=environment, cwd=ROOT, text=True, **pipes)


def run(environment, module, *arguments, python=sys.executable):
    command = [python, "-m", module, *arguments]
    return subprocess.run(
        command,
        env=environment,
        cwd=ROOT,
        input="\n",
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )


def answer(environment, module, *arguments):
    """The JSON on the last line that the program prints."""
    done = run(environment, module, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
