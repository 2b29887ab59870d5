"""A real service process and database, driven over HTTP, with a stand-in for the hub."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from fracspawner.keys import Keys
from fracspawner.messages.common import STAFF_SCOPE

ROOT = Path(__file__).resolve().parents[2]
PREFIX = "/services/fracspawner/"
TIMEOUT_S = 300
ACCESS_SCOPE = "access:services!service=fracspawner"
BYSTANDER = "bystander"
"""The user whose starts are timed. They have a course and a pool of their own."""
QUOTA = [{"amount": 1000, "until": "2999-01-01"}]

_T4 = {"model": "Tesla T4", "vram": "15GiB"}
_SETTINGS: dict[str, dict[str, Any]] = {
    "pools": {"spare": {**_T4, "max_cards": 1}, "t4": _T4},
    "profiles": {
        "spare": {"pool": "spare", "vram": "1/8", "price": 0.12},
        "eighth": {"pool": "t4", "vram": "1/8", "price": 0.12},
        "whole": {"pool": "t4", "dedicated": True, "price": 1},
    },
    "courses": {"other": {"students": [BYSTANDER], "quota": QUOTA, "budget": 10**6}},
}


class _Hub(BaseHTTPRequestHandler):
    """A token is its user's name, and `admin` is the admin. No user has a server."""

    def do_GET(self) -> None:
        answer: dict[str, Any] = {"items": [], "_pagination": {"next": None}}
        if self.path == "/user":
            name, scopes = self.headers["Authorization"].split()[-1], [ACCESS_SCOPE, STAFF_SCOPE]
            answer = {"kind": "user", "name": name, "admin": name == "admin", "scopes": scopes}
        elif self.path.startswith("/users/"):
            answer = {"name": self.path.removeprefix("/users/"), "servers": {}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_: Any) -> None:
        pass


@dataclass(frozen=True)
class Client:
    port: int
    keys: Keys

    def send(
        self, method: str, path: str, body: Any = None, auth: str = "token admin"
    ) -> HTTPConnection:
        """Make a request without waiting for its answer."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_S)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, f"{PREFIX}api/{path}", content, {"Authorization": auth})
        return connection

    def call(self, method: str, path: str, body: Any = None, auth: str = "token admin") -> Any:
        return answer_of(self.send(method, path, body, auth))

    def as_spawner(self, path: str, body: Any) -> Any:
        return self.call("POST", f"spawner/{path}", body, f"key {self.keys.spawner}")

    def admit(self, user: str, profile: str) -> str:
        request = {"user": user, "lease_id": uuid.uuid4().hex, "options": {"profile": profile}}
        return self.as_spawner("admit", request)["lease_id"]

    def start(self, user: str, profile: str) -> str:
        lease_id = self.admit(user, profile)
        self.as_spawner(f"leases/{lease_id}/ready", {})
        return lease_id

    def release(self, lease_id: str) -> None:
        self.as_spawner(f"leases/{lease_id}/release", {})


def answer_of(connection: HTTPConnection, refused_with: int | None = None) -> Any:
    """Raises unless the request succeeded or, with `refused_with`, got that status."""
    with closing(connection):
        response = connection.getresponse()
        content = response.read()
    if response.status != refused_with if refused_with else response.status >= 300:
        raise RuntimeError(f"unexpected answer {response.status}: {content[:500]!r}")
    return json.loads(content) if content else None


def wait_until(done: Callable[[], object]) -> None:
    give_up_at = time.monotonic() + TIMEOUT_S
    while not done():
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"not done after {TIMEOUT_S} s")
        time.sleep(0.1)


@dataclass(frozen=True)
class Service(Client):
    pid: int

    def cpu_s(self) -> float:
        """From the process's CPU clock, as clock_getcpuclockid(3) names it: /proc has 10 ms."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def cards(self) -> list[dict[str, Any]]:
        return self.call("GET", "cards")


@contextmanager
def running_service(cards: int = 1, **settings: dict[str, Any]) -> Iterator[Service]:
    """A service on a new database, whose pool `t4` has this many cards, all ready."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hub = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Hub))
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        stack.callback(hub.shutdown)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        # The stand-in lists no servers, so reconciliation would end every lease.
        settings["service"] = {"port": port, "state_dir": str(folder), "reconcile_every": "1h"}
        merged = {k: _SETTINGS.get(k, {}) | settings.get(k, {}) for k in _SETTINGS | settings}
        (file := folder / "settings.json").write_text(json.dumps(merged))
        keys, log = Keys.load(folder), stack.enter_context((folder / "log").open("w+"))
        process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.campus.service", file, str(cards + 1)],
            cwd=ROOT,
            stderr=log,
            env=os.environ
            | {
                "JUPYTERHUB_API_URL": f"http://127.0.0.1:{hub.server_port}",
                "JUPYTERHUB_API_TOKEN": "service",
                "JUPYTERHUB_CLIENT_ID": "service-fracspawner",
                "JUPYTERHUB_SERVICE_PREFIX": PREFIX,
                "JUPYTERHUB_OAUTH_ACCESS_SCOPES": json.dumps([ACCESS_SCOPE]),
            },
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        service = Service(port, keys, process.pid)
        try:
            wait_until(lambda: _has_cards(service, process))
            _report_cards(service)
            yield service
        except Exception:
            print((folder / "log").read_text()[-2000:], file=sys.stderr)
            raise


def _has_cards(service: Service, process: subprocess.Popen[bytes]) -> bool:
    if process.poll() is not None:
        raise RuntimeError(f"the service ended with status {process.returncode}")
    try:
        return bool(service.cards())
    except ConnectionRefusedError:
        return False


def _report_cards(service: Service) -> None:
    """As each card's agent would, until all are ready."""

    def all_ready() -> bool:
        waiting = [card for card in service.cards() if card["state"] != "ready"]
        for card in waiting:
            reading = {name: card[name] for name in ("uuid", "model", "vram_mib", "simulated")}
            auth = f"key {service.keys.card(card['id'])}"
            service.call("POST", f"cards/{card['id']}/report", {"card": reading}, auth)
        return not waiting

    wait_until(all_ready)
