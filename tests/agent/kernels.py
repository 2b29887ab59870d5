"""Runs cells.py in a slice of a `Rig`, or inside a server of a real hub."""

import json
import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.agent.rig import PATIENCE_S
from tests.support.hub import LIGHT_SERVER, Hub, running

CELLS = [sys.executable, str(Path(__file__).with_name("cells.py"))]
# Each connection to the server's socket gets a kernel, as its input and output.
_STARTS_KERNELS = f"""
import os, socket, subprocess, sys, threading

def start_kernels(listener):
    while True:
        with listener.accept()[0] as link, open(place + ".log", "a") as log:
            kernel = subprocess.Popen({CELLS!r}, stdin=link, stdout=link, stderr=log)
        threading.Thread(target=kernel.wait, daemon=True).start()

place = os.path.join(sys.argv[1], "kernels-" + os.environ["JUPYTERHUB_USER"])
listener = socket.create_server(place, family=socket.AF_UNIX)
threading.Thread(target=start_kernels, args=(listener,), daemon=True).start()
"""
_SERVER = _STARTS_KERNELS + LIGHT_SERVER.read_text()
_HUB_CONFIG = f"""
from jupyterhub.services.service import _ServiceSpawner

_ServiceSpawner.poll_interval = 1  # The hub starts a killed service again after a second, not 30.
c.Spawner.cmd = [{sys.executable!r}, "-ISc", {_SERVER!r}, plan.settings["service"]["run_dir"]]
"""


class Kernel:
    def __init__(self, link, log):
        self._link, self._log, self._unread = link, log, b""
        self.process = psutil.Process(self.answer())

    def run(self, expression):
        self.begin(expression)
        return self.answer()

    def begin(self, expression):
        self._link.sendall(f"{expression}\n".encode())

    def is_busy(self):
        return not select.select([self._link], [], [], 0)[0]

    def answer(self, timeout_s=PATIENCE_S):
        """The value, or the name of the driver's error. Raises EOFError if the kernel is dead."""
        deadline = time.monotonic() + timeout_s
        while b"\n" not in self._unread:
            left_s = max(0, deadline - time.monotonic())
            assert select.select([self._link], [], [], left_s)[0], f"no answer\n{self.stderr()}"
            try:
                more = self._link.recv(4096)
            except ConnectionResetError:
                more = b""
            if not more:
                raise EOFError(self.stderr())
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def stderr(self):
        return self._log.read_text() if self._log.exists() else ""

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()

    def end(self):
        self.kill()
        self._link.close()


class RigKernel(Kernel):
    def __init__(self, rig, lease):
        ours, theirs = socket.socketpair()
        log = rig.folder / f"{lease.lease_id}.log"
        with theirs, log.open("a") as errors:
            self._child = subprocess.Popen(
                CELLS, env=rig.environment(lease), stdin=theirs, stdout=theirs, stderr=errors
            )
        rig.ends_with_it(self)
        super().__init__(ours, log)

    def end(self):
        super().end()
        self._child.wait()


class KernelHub(Hub):
    """Its servers have no Jupyter, and only start kernels."""

    def __init__(self, folder, settings):
        super().__init__(folder, settings, config=_HUB_CONFIG)

    def new_kernel(self, user):
        place, link = self.run_dir / f"kernels-{user}", socket.socket(socket.AF_UNIX)
        link.connect(str(place))
        return Kernel(link, place.with_suffix(".log"))

    def agents(self):
        service, found = self.service_process(), []
        with suppress(psutil.NoSuchProcess):
            for child in service.children() if service else ():
                if running(child) and "fracspawner.agent" in child.cmdline():
                    found.append(child)
        return found
