"""A real framework, and processes that run it on simulated cards.

with pytorch.start(rig.environment(lease)) as student:
    student.call("train", steps=3)    # a function of programs/with_pytorch.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

from fracspawner import simulator
from tests.frameworks.installing import CACHE, python_with

PROGRAMS = Path(__file__).with_name("programs")


class Framework:
    def __init__(self, name):
        self.name, self.python = name, python_with(name)
        self._runtime = simulator.build_runtime(self.python, CACHE / "runtimes")

    def environment(self, base):
        """`base`, which finds simulated cards, with what lets `self.python` compute on them."""
        variables = self._runtime.environment(base)
        # Without bytecode, every import of a framework takes several times as long.
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        return variables

    def start(self, base, program=None):
        program = program or PROGRAMS / f"with_{self.name}.py"
        return Student([self.python, PROGRAMS / "serve.py", program], self.environment(base))


class Student:
    """One process, which keeps its state between calls as a notebook's kernel does."""

    def __init__(self, command, environment):
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self.process = subprocess.Popen(command, env=environment, text=True, **pipes)
        self.pid = self.process.pid

    def call(self, function, **arguments):
        self.begin(function, **arguments)
        return self.result()

    def begin(self, function, **arguments):
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)

    def result(self):
        line = self.process.stdout.readline()
        assert line, f"the process ended with {self.process.wait()}\n{self.errors()[-20000:]}"
        return json.loads(line)

    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        """It must end cleanly, having made no call that the stand-ins lack."""
        if failure:
            self.process.kill()
        with self._errors:
            self.process.communicate()
            errors = self.errors()
        if not failure:
            assert self.process.returncode == 0, errors[-20000:]
            assert "the simulator has no" not in errors, errors[-20000:]
