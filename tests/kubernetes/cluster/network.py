"""The cluster's network: one bridge, in a nameless namespace with no route to anywhere else.

The namespace ends with its last process, so even a killed test run leaves none behind.
"""

import ctypes
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from tests.kubernetes.cluster import tools

BRIDGE = "cluster0"
GATEWAY = "10.244.0.1"
SUBNET = "10.244.0.0/24"
SERVICES = "10.96.0.0/24"

_CLONE_NEWNET = 0x40000000
_THIS_THREAD = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise RuntimeError(f"cannot change network namespace: {os.strerror(ctypes.get_errno())}")


class Network:
    def __init__(self, logs, programs):
        self.logs = logs
        self.environment = {"PATH": f"{programs}:{tools.SYSTEM_PATH}", "HOME": str(logs.parent)}
        self._processes = []
        with open(_THIS_THREAD) as outside:
            _check(_libc.unshare(_CLONE_NEWNET))
            self._namespace = os.open(_THIS_THREAD, os.O_RDONLY)
            _check(_libc.setns(outside.fileno(), _CLONE_NEWNET))
        self.run("ip", "link", "set", "lo", "up")
        self.run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
        self.add_address(GATEWAY)
        self.run("ip", "link", "set", BRIDGE, "up")
        self.run("ip", "route", "add", SERVICES, "dev", BRIDGE)
        with self.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
            # So that network policies see what the bridge passes from pod to pod.
            Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("1")

    def add_address(self, address):
        self.run("ip", "address", "add", f"{address}/24", "dev", BRIDGE)

    @contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile are inside."""
        with open(_THIS_THREAD) as before:
            _check(_libc.setns(self._namespace, _CLONE_NEWNET))
            try:
                yield
            finally:
                _check(_libc.setns(before.fileno(), _CLONE_NEWNET))

    def run(self, *command, **options):
        with self.entered():
            return tools.run(*command, env=self.environment, **options)

    def popen(self, *command, **options):
        with self.entered():
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                env=self.environment,
                start_new_session=True,
                **options,
            )
        self._processes.append(process)
        return process

    def start(self, name, *command):
        """A server that ends with the network, or with this process."""
        with (self.logs / f"{name}.log").open("ab") as log:
            return self.popen(*command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def request(self, method, url, timeout=60, **options):
        with self.entered(), requests.Session() as session:
            session.trust_env = False
            return session.request(method, url, timeout=timeout, **options)

    def close(self):
        for process in reversed(self._processes):
            with suppress(ProcessLookupError):
                process.kill()
            process.wait()
        os.close(self._namespace)
