"""A child process that runs probes on request, one JSON line each way.

No call waits longer than its limit, and a worker that is closed is gone, with its children.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from fracspawner.slice import LEAVE_SLICE_VARIABLE, LIBRARY_NAMES

TIMEOUT_S = 60.0
PACKAGE_ROOT = Path(__file__).resolve().parents[2]
"""The folder that holds this copy of the package."""
_OUTPUT_BYTES = 65536
_HIP_PROBES = ("card.", "hsa.", "memory.", "work.")

# The child imports this very copy of the package, and nothing from the user's working folder.
_START = (
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; "
    "import fracspawner; del sys.path[0]; "
    "from fracspawner.diagnose.probes.serve import serve; serve()"
)


class ProbeError(RuntimeError):
    """A probe raised, crashed or did not answer. `code` is the driver's error, if that was why."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class Unavailable(ProbeError):
    """What the probe needs is not on this machine, or the driver does not support it."""


class Hung(ProbeError):
    """A probe did not answer in time, and its worker was killed."""


def without_slice(environment: Mapping[str, str]) -> dict[str, str]:
    """The same variables, with no slice library among what they preload."""
    entries = re.split(r"[:\s]+", environment.get("LD_PRELOAD", ""))
    ours = LIBRARY_NAMES.values()
    kept = [entry for entry in entries if entry and PurePath(entry).name not in ours]
    return {**environment, "LD_PRELOAD": ":".join(kept), LEAVE_SLICE_VARIABLE: "1"}


class Worker:
    def __init__(
        self, environment: Mapping[str, str] | None = None, vendor: str = "nvidia"
    ) -> None:
        """For an AMD card, the probes of `probes.hip` take the place of their namesakes."""
        self.vendor = vendor
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives until close()
        self._unread = b""
        self._asked = self._output = ""
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, str(PACKAGE_ROOT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.pid = self._process.pid

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, probe: str, *arguments: object, timeout_s: float = TIMEOUT_S) -> Any:
        """Runs `module.function` from the package `probes`, and gives what it returns."""
        self.start(probe, *arguments)
        return self.result(timeout_s)

    def start(self, probe: str, *arguments: object) -> None:
        self._asked = probe
        if self.vendor == "amd" and probe.startswith(_HIP_PROBES):
            probe = f"hip.{probe}"
        with contextlib.suppress(BrokenPipeError):  # result() says how it died.
            self._requests.write(json.dumps([probe, arguments]).encode() + b"\n")

    def result(self, timeout_s: float = TIMEOUT_S) -> Any:
        reply = json.loads(self._line(timeout_s))
        if "error" in reply:
            kind = Unavailable if reply["unavailable"] else ProbeError
            raise kind(reply["error"], reply["code"])
        return reply["value"]

    def execute(self, command: Sequence[str | Path], folder: Path | None = None) -> None:
        """Replaces the worker with a program, which keeps its pid. `wait` gives its end."""
        self.start("process.execute", [str(word) for word in command], str(folder or "."))
        self._asked = PurePath(command[0]).name

    def finish(self, timeout_s: float = TIMEOUT_S) -> int:
        """Lets Python exit as a script does, exit handlers and all, and gives the status."""
        self.start("process.leave")
        return self.wait(timeout_s)

    def wait(self, timeout_s: float = TIMEOUT_S) -> int:
        """The exit status, or minus the signal that ended it. Its children are then killed."""
        try:
            return self._process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise Hung(f"{self._asked} did not end within {timeout_s:.0f} s") from None
        finally:
            self.close()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        """The end of what the process and its children have printed, also once it is closed."""
        if not self._log.closed:
            log = self._log.fileno()
            start = max(0, os.fstat(log).st_size - _OUTPUT_BYTES)
            self._output = os.pread(log, _OUTPUT_BYTES, start).decode(errors="replace").rstrip()
        return self._output

    def ending(self) -> str:
        """How a process that has ended did so, with its last line."""
        status, lines = self._process.returncode or 0, self.output().splitlines()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"({how})" + "".join(f": {line}" for line in lines[-1:])

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self) -> None:
        """Kills the process wherever it is."""
        if self._log.closed:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        # A process stuck inside the kernel driver cannot be killed, and must not hold us.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(TIMEOUT_S)
        self.output()
        for file in (self._requests, self._replies, self._log):
            file.close()

    def _line(self, timeout_s: float) -> bytes:
        deadline = time.monotonic() + timeout_s
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        while b"\n" not in self._unread:
            if not poller.poll(max(0, deadline - time.monotonic()) * 1000):
                self.close()
                raise Hung(f"{self._asked} did not answer within {timeout_s:.0f} s")
            if not (data := self._replies.read(65536)):
                self.close()
                raise ProbeError(f"{self._asked} ended its process {self.ending()}")
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        return line
