"""One simulated card, slices of it, and programs that run in them."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fracspawner import simulator
from fracspawner import slice as slices

PATIENCE_S = 120
# The simulator keeps what it allocates until the process ends.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0",
    "TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0",
}


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE_S} s for {condition}"
        time.sleep(0.01)
    return result


@dataclass(frozen=True)
class Build:
    library: Path
    program: Callable
    runtime: str = ""
    prefix: Sequence[str] = ()


class Host:
    def __init__(self, folder, build, card=None, count=1):
        self.folder, self.build = folder, build
        self.machine = simulator.create(folder / "cards", [card or simulator.Card()] * count)
        self.card = self.machine.cards[0]
        base = {k: v for k, v in os.environ.items() if not k.startswith(("CUDA_", "LD_"))}
        self.outside = self.machine.environment(base | SANITIZER_OPTIONS)
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            with process:
                pass

    def slice(self, vram_mib=1024, **limits):
        limits = {"card_uuid": self.card.uuid, "context_mib": self.card.context_mib} | limits
        folder = tempfile.mkdtemp(dir=self.folder)
        chosen = slices.Limits(vram_mib=vram_mib, **limits)
        return slices.prepare(folder, chosen, library=self.build.library)

    def environment(self, own):
        base = self.outside | {"LD_PRELOAD": self.build.runtime}
        return base | slices.environment(own.folder, own.limits, base) if own else self.outside

    def command(self, own, program, arguments, variables):
        """The variables reach the program alone, and not the prefix."""
        path = self.build.program(program) if isinstance(program, str) else program
        wanted = self.environment(own) | variables
        changes = [f"{k}={v}" for k, v in wanted.items() if self.outside.get(k) != v]
        return [*self.build.prefix, "env", *changes, path, *map(str, arguments)]

    def attempt(self, own, program, *arguments, **variables):
        command = self.command(own, program, arguments, variables)
        options = {"capture_output": True, "text": True, "errors": "replace", "input": ""}
        return subprocess.run(command, env=self.outside, timeout=PATIENCE_S, **options)

    def run(self, own, program, *arguments, **variables):
        """The output of a program that must succeed, and in which the library says nothing."""
        done = self.attempt(own, program, *arguments, **variables)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout[-200:] + done.stderr
        return done.stdout

    def start(self, own, program, *arguments):
        """A process that has said "ready"."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = self.command(own, program, arguments, {})
        self._processes.append(process := subprocess.Popen(command, env=self.outside, **pipes))
        assert process.stdout.readline() == "ready\n"
        return process


def go(process):
    process.stdin.write("\n")
    process.stdin.flush()
