"""An agent that says what a test tells it to, and Python processes that run what they are told."""

import select
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tests.library.building import PROGRAMS
from tests.library.host import PATIENCE_S, Host

UNAVAILABLE = "error 46"


class Gate(NamedTuple):
    state: str
    ask: int
    size_bytes: int
    idle_ns: int
    why: str


class Link:
    """The agent's end of one process's connection."""

    def __init__(self, connection):
        connection.settimeout(PATIENCE_S)
        self.connection, self.lines = connection, connection.makefile()
        assert self.lines.readline().startswith("hello 1 home key ")

    def close(self):
        self.lines.close()
        self.connection.close()

    def say(self, *lines):
        self.connection.sendall("".join(f"{line}\n" for line in lines).encode())

    def answer_where(self, *lines):
        assert self.lines.readline() == "where\n"
        self.say(*lines)

    def gates(self):
        for line in self.lines:
            if line.startswith("gate "):
                _, state, *numbers, why = line.rstrip("\n").split(" ", 5)
                yield Gate(state, *map(int, numbers), why)

    def until(self, state, repeating=None, where=lambda gate: True):
        """The next such `gate` line. An order lapses unless it is repeated."""
        for count, gate in enumerate(self.gates()):
            if gate.state == state and where(gate):
                return gate
            assert count < 300, f"waited for {state}, and it still says {gate}"
            if repeating:
                self.say(repeating)
        raise AssertionError(f"the process hung up before it said {state}")

    def grant(self, state="wants"):
        self.say(f"go {self.until(state).ask}")

    def park(self):
        return self.until("parked", "park 0")

    def states(self, count=3, repeating=None):
        """What it says in so many lines, which come five times a second."""
        seen = set()
        for _, gate in zip(range(count), self.gates(), strict=False):
            seen.add(gate.state)
            if repeating:
                self.say(repeating)
        return seen


class Kernel:
    def __init__(self, process, link=None):
        self.process, self.pid, self.link = process, process.pid, link

    def begin(self, cell):
        self.process.stdin.write(cell.replace("\n", "\\n").encode() + b"\n")

    def result(self):
        return self._line(self.process.stdout)

    def said(self):
        return self._line(self.process.stderr)

    def run(self, cell):
        self.begin(cell)
        return self.result()

    def is_waiting(self):
        return not select.select([self.process.stdout], [], [], 0)[0]

    @staticmethod
    def _line(pipe):
        assert select.select([pipe], [], [], PATIENCE_S)[0], "the process has said nothing"
        return pipe.readline().decode().rstrip("\n")


class OnDemand(ExitStack):
    """An on-demand slice of a simulated card, with its agent."""

    def __init__(self, host: Host, **limits):
        super().__init__()
        self.host, self.card = host, host.card
        self.address, self.server = self.listen()
        agent = {"agent_address": self.address, "lease_id": "home", "agent_key": "key"}
        self.slice = host.slice(on_demand=True, **agent | limits)

    def listen(self):
        path = Path(self.enter_context(tempfile.TemporaryDirectory())) / "socket"
        server = self.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
        server.settimeout(PATIENCE_S)
        return f"unix:{path}", server

    def accept(self, server=None):
        link = Link((server or self.server).accept()[0])
        self.callback(link.close)
        return link

    def start(self, program=None, *arguments, inside=True, **variables):
        """By default a Python process, which has not yet touched CUDA."""
        if not program:
            program, arguments = Path(sys.executable), [PROGRAMS / "cells.py"]
        command = self.host.command(self.slice if inside else None, program, arguments, variables)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, env=self.host.outside, bufsize=0, **pipes)
        self.enter_context(process)
        self.callback(process.kill)
        return Kernel(process)

    def connect(self, kernel):
        kernel.link = self.accept()
        kernel.link.answer_where("here")
        return kernel

    def initialised(self, **variables):
        kernel = self.start(**variables)
        kernel.begin("driver = Driver(); cuda = driver.library")
        assert self.connect(kernel).result() == "None"
        return kernel

    def attached(self, **variables):
        """One with a context, and 64 MiB at `block` that begin with b"kept"."""
        kernel = self.initialised(**variables)
        kernel.begin(
            "gpu = driver.open(); block = gpu.allocate(64 * MIB); gpu.write(block, b'kept')"
        )
        kernel.link.grant()
        assert kernel.result() == "None"
        return kernel
