"""A real Jupyter server with the extension, and a stand-in for the service that records requests.

tests/lab runs the same extension against the real service.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from fracspawner import procfs
from fracspawner.messages.server import Heartbeat, Status
from tests.support.hub import ok, wait_for
from tests.support.kernel import Kernel

PREFIX = "/some/prefix/"
_STATUS = {
    **dict.fromkeys(["course", "course_name", "compute_percent", "remaining", "paid_until"]),
    **dict.fromkeys(["next_reset", "stop", "idle_limit_s", "card", "meter", "line", "lab"]),
    **dict.fromkeys(["paced", "burst", "priority", "stop_when_job_ends"], False),
    **dict.fromkeys(["vram_mib", "price", "charged", "notice_s", "grace_s"], 0),
    "profile": "small",
    "profile_name": "Small",
    "cpu_profile": "cpu",
    "next_lab": None,
    "state": "running",
    "notices": [],
    "next_heartbeat_s": 0.5,
}


class Service(ThreadingHTTPServer):
    """`status` overrides fields of the heartbeat's answer. `answer` replaces every answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ServiceHandler)
        self.lease_id = secrets.token_hex(16)
        """A server takes every process with this id for its own, another test's included."""
        self.beats, self.requests, self.status, self.answer = [], [], {}, None
        self.answers = {}
        """By the method and the end of the path: an answer that replaces that one's alone."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def environment(self):
        return {
            "FRACSPAWNER_SERVICE_URL": f"http://127.0.0.1:{self.server_port}/api/",
            "FRACSPAWNER_LEASE_ID": self.lease_id,
            "JUPYTERHUB_USER": "student 1",
            "JUPYTERHUB_API_TOKEN": "the-servers-token",
        }

    def next_beat(self):
        """One that was made after this call."""
        count = len(self.beats) + 2
        return wait_for(lambda: self.beats[count - 1 :], "a heartbeat")[0]

    def wait_for_beat(self, condition, what):
        return wait_for(lambda: condition(beat := self.next_beat()) and beat, what)


class _ServiceHandler(BaseHTTPRequestHandler):
    def handle_any(self):
        service = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        lease_path = f"/api/leases/{service.lease_id}"
        is_beat = self.path == f"{lease_path}/heartbeat"
        service.requests.append((self.command, self.path, json.loads(body or "null")))
        if self.headers["Authorization"] != "token the-servers-token":
            code, text = 403, "{}"
        elif service.answer:
            code, text = service.answer
        elif own := service.answers.get((self.command, self.path.split("?")[0].split("/")[-1])):
            code, text = own(json.loads(body or "null"))
        elif is_beat or (self.command, self.path) == ("GET", lease_path):
            if is_beat:
                service.beats.append(Heartbeat.model_validate_json(body, extra="forbid"))
            fields = _STATUS | {"lease_id": service.lease_id} | service.status
            status = Status(**fields, now=datetime.now(UTC))
            code, text = 200, status.model_dump_json()
        else:
            code, text = 204, ""
        self.send_response(code)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def log_message(self, *_):
        pass


class Server:
    """`installed` is an `Environment` to run it in, in place of the tests' own."""

    def __init__(self, folder, environment=(), app="jupyter_server", arguments=(), installed=None):
        self.home, self.runtime = folder / "home", folder / "runtime"
        self.home.mkdir(exist_ok=True)
        self._log, self.token = folder / "server.log", secrets.token_hex(8)
        self._environment = {
            **(installed.variables if installed else os.environ),
            "HOME": str(self.home),
            "JUPYTER_RUNTIME_DIR": str(self.runtime),
            "JUPYTER_TOKEN": self.token,
            **dict(environment),
        }
        python = installed.python if installed else sys.executable
        self._command = [python, "-m", app, "--allow-root", "--no-browser", *arguments]
        # Python 3.9's Jupyter Server does not say which port it got for 0. From any other number
        # it goes on to a free one.
        port = 20000 + secrets.randbelow(10000) if installed else 0
        self._command += ["--ip=127.0.0.1", f"--port={port}", f"--ServerApp.base_url={PREFIX}"]
        self.http = requests.Session()
        self.http.trust_env = False

    def __enter__(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.home, env=self._environment, stdout=log, stderr=log
            )
        try:
            self.url = wait_for(self._find_url, "the server")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(120)
        self.http.close()
        wait_for(lambda: not self._kill_leftovers(), "what the server started to end")

    def _kill_leftovers(self):
        """As the keeper does on a hub. A proxied program or a detached job outlives its server."""
        mark = f"JUPYTER_RUNTIME_DIR={self.runtime}"
        pids = [pid for pid in procfs.pids() if procfs.has_variable(pid, mark)]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return pids

    def _find_url(self):
        assert self.process.poll() is None, self.log()
        for path in self.runtime.glob("jpserver-*.json"):
            try:
                url = f"http://127.0.0.1:{json.loads(path.read_text())['port']}{PREFIX}"
                return self.http.get(f"{url}api", timeout=60).ok and url
            except (ValueError, requests.ConnectionError):
                return None

    def log(self):
        return self._log.read_text()

    def request(self, method, path, **options):
        headers = {"Authorization": f"token {self.token}"}
        return self.http.request(method, self.url + path, headers=headers, timeout=240, **options)

    def view(self, **query):
        return ok(self.request("GET", "api/fracspawner/status", params=query))

    def socket_url(self, path):
        return self.url.replace("http", "ws", 1) + path

    @contextmanager
    def notebook(self, path):
        """A notebook's kernel, which is shut down after the block."""
        model = {"path": path, "type": "notebook", "kernel": {"name": "python3"}}
        session = ok(self.request("POST", "api/sessions", json=model))
        channels = f"api/kernels/{session['kernel']['id']}/channels?session_id={time.time_ns()}"
        try:
            with Kernel(self.socket_url(channels), self.token) as kernel:
                kernel.id = session["kernel"]["id"]
                yield kernel
        finally:
            self.request("DELETE", f"api/sessions/{session['id']}")
