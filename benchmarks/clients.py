"""Builds and runs the C programs in benchmarks/native. Standard library only."""

import os
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

from fracspawner import slice as slices
from fracspawner.gpu.cuda import SPIN_PTX

SOURCES = Path(__file__).with_name("native")


def build(name, folder, *extra, output=None):
    program = Path(folder) / (output or name)
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", *extra]
    source = SOURCES / f"{name}.c"
    subprocess.run([*compiler, *flags, source, "-o", program, "-ldl", "-pthread"], check=True)
    return program


def in_slice(folder, limits, base):
    """The environment of a process in a new slice."""
    return {**base, **slices.environment(slices.prepare(folder, limits).folder, limits, base)}


class Client:
    """A program that has its context, and waits for `go`."""

    def __init__(self, program, environment, prefix=(), **options):
        words = [f"{name}={int(value)}" for name, value in options.items()]
        self.process = subprocess.Popen(
            [*prefix, program, SPIN_PTX, *words],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self.process.pid

    def line(self):
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"the program ended with status {self.process.wait()}")
        return line.strip()

    def go(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def end(self):
        """One behind a prefix that outlives this ends when it finds its input closed."""
        self.process.kill()
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait()


@contextmanager
def ending(clients):
    started = []
    try:
        started.extend(clients)
        yield started
    finally:
        for client in started:
            client.end()


def start_together(clients):
    for client in clients:
        while client.line() != "ready":
            pass
    for client in clients:
        client.go()
