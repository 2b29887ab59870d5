"""A real agent on one simulated card, with a stand-in for the service alone.

with Rig() as rig:
    lease = rig.lease(vram_mib=2048, compute_bp=2500)
    job = rig.job(lease)                      # or subprocess.Popen(..., env=rig.environment(lease))
    job.ask("work(kernel_ms=5)")
    rig.until(lambda report: reading(report, lease).meter.level == "steady")
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from fracspawner import simulator
from fracspawner import slice as slices
from fracspawner.messages.agent import AgentOrders, AgentReport, SliceOrder
from tests.support import rocm

ROOT = Path(__file__).resolve().parents[2]
JOB = Path(__file__).with_name("job.py")
PATIENCE_S = 90


def reading(report, lease):
    return next((each for each in report.slices if each.lease_id == lease.lease_id), None)


def wait_for(condition, timeout_s=PATIENCE_S):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {condition}"
        time.sleep(0.05)
    return result


class Job:
    """See job.py."""

    def __init__(self, environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([sys.executable, str(JOB)], env=environment, **pipes)
        self.pid = self.process.pid
        self._answer()

    def ask(self, expression):
        """Its value, or the name of the driver's error."""
        print(expression, file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        answer = json.loads(self.process.stdout.readline())
        return answer.get("error", answer.get("value"))

    def end(self):
        if not self.process.stdout.closed:
            self.process.kill()
            self.process.communicate()


class Line:
    """A client that speaks the protocol by hand."""

    def __init__(self, address):
        kind, _, place = address.partition(":")
        if kind == "unix":
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(place)
        else:
            self.socket = socket.create_connection(("127.0.0.1", int(place.rpartition(":")[2])))
        self.socket.settimeout(PATIENCE_S)
        self._file = self.socket.makefile("rb")

    def say(self, *words):
        self.socket.sendall(" ".join(map(str, words)).encode() + b"\n")

    def hear(self, word):
        """The numbers of the next such line, or None if the agent has hung up."""
        deadline = time.monotonic() + PATIENCE_S
        try:
            for line in self._file:
                assert time.monotonic() < deadline, f"the agent never said {word}"
                if (fields := line.split())[0] == word.encode():
                    return [int(field) for field in fields[1:]]
        except ConnectionResetError:
            pass
        return None

    def close(self):
        self._file.close()
        self.socket.close()


class Rig:
    """`variables` are added to the agent's environment. With `tcp` it listens as a holder does.
    `cards_before` come first on the machine, and have no agent. `prelude` is Python that the
    agent's process runs first."""

    def __init__(self, card=None, *, tcp=False, variables=None, cards_before=(), prelude=None):
        self._prelude = prelude
        self._cards_before = cards_before
        self._spec, self._tcp, self._variables = card or simulator.Card(), tcp, variables or {}
        self.vendor = "amd" if isinstance(card, simulator.AmdCard) else "nvidia"
        self.orders = AgentOrders(next_report_s=0.25)
        self.reports = []
        self.answered = None
        """The orders as they were last sent."""
        self.away = False
        """Whether the service answers 503."""
        self.agent = None
        self._jobs, self._lines, self._slices = [], [], {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="frac-"))
        create = rocm.machine if self.vendor == "amd" else simulator.create
        self.machine = create(self.folder / "cards", [*self._cards_before, self._spec])
        self.card = (self.machine.amd_cards if self.vendor == "amd" else self.machine.cards)[-1]
        self._base = self.machine.environment(os.environ | {"PYTHONPATH": str(ROOT)})
        self.address = f"unix:{self.folder}/agent.sock"
        if self._tcp:
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.address = f"tcp:127.0.0.1:{free.getsockname()[1]}"
        self._service = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._service.rig = self
        threading.Thread(target=self._service.serve_forever, args=(0.05,), daemon=True).start()
        try:
            self.start_agent()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for line in self._lines:
            line.close()
        self.end_jobs()
        self.stop_agent()
        self._service.shutdown()
        self._service.server_close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start_agent(self):
        variables = {
            "FRACSPAWNER_SERVICE_URL": f"http://127.0.0.1:{self._service.server_port}/api/",
            "FRACSPAWNER_CARD_ID": "card1",
            "FRACSPAWNER_CARD_KEY": "the-key",
            "FRACSPAWNER_CARD_UUID": self.card.uuid if self._cards_before else "",
            "FRACSPAWNER_VENDOR": self.vendor,
            "FRACSPAWNER_AGENT_LISTEN": self.address,
            "FRACSPAWNER_PARENT_PID": str(os.getpid()),
        }
        how = ["-m", "fracspawner.agent"]
        if self._prelude:
            how = ["-c", f"{self._prelude}\nfrom fracspawner.agent.__main__ import main; main()"]
        with (self.folder / "agent.log").open("a") as log:
            self.agent = subprocess.Popen(
                [sys.executable, *how],
                env=self._base | variables | self._variables,
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        self.sync()

    def stop_agent(self):
        if self.agent is not None:
            self.agent.kill()
            self.agent.wait()

    def log(self):
        return (self.folder / "agent.log").read_text()

    def until(self, condition, timeout_s=PATIENCE_S):
        """The first report from now on of which the condition holds."""
        seen, deadline = len(self.reports), time.monotonic() + timeout_s
        while True:
            running = self.agent.poll() is None
            for report in self.reports[seen:]:
                seen += 1
                if condition(report):
                    return report
            assert running, f"the agent exited\n{self.log()}"
            assert time.monotonic() < deadline, f"last: {self.reports[-1:]}\n{self.log()}"
            time.sleep(0.02)

    def sync(self):
        """A report made after the agent has had the orders as they are now."""
        self.until(lambda _: True)
        return self.until(lambda _: True)

    def lease(self, vram_mib=2048, **order):
        """The order, which may be changed later. `vram_mib=0` is a CPU profile."""
        names = {"lease_id": secrets.token_hex(16), "key": secrets.token_hex(32)}
        self.orders.slices.append(lease := SliceOrder(vram_mib=vram_mib, **names, **order))
        self.sync()
        return lease

    def slice(self, lease):
        if lease.lease_id not in self._slices:
            limits = slices.Limits(
                card_uuid=self.card.uuid,
                vendor=self.vendor,
                context_mib=self.reports[0].context_mib or getattr(self.card, "context_mib", None),
                agent_address=self.address,
                agent_key=lease.key,
                on_demand=lease.gate is not None,
                **lease.model_dump(include={"lease_id", "vram_mib", "compute_bp", "burst"}),
            )
            self._slices[lease.lease_id] = slices.prepare(self.folder / lease.lease_id, limits)
        return self._slices[lease.lease_id]

    def environment(self, lease=None):
        """For a process in this lease's slice, or in none."""
        if lease is None:
            return dict(self._base)
        prepared = self.slice(lease)
        return self._base | slices.environment(prepared.folder, prepared.limits, self._base)

    def job(self, lease=None, *, library=True):
        """A process with a context. A lease's first stands for its keeper."""
        self._jobs.append(job := Job(self.environment(lease if library else None)))
        if lease is not None and lease.root_pid is None:
            lease.root_pid = job.pid
        return job

    def end_jobs(self):
        while self._jobs:
            self._jobs.pop().end()

    def ends_with_it(self, process):
        self._jobs.append(process)

    def connect(self, lease=None):
        """A client of our own, which has been let in if a lease is given."""
        self._lines.append(line := Line(self.address))
        if lease is not None:
            line.say("hello", 1, lease.lease_id, lease.key, os.getpid())
            assert line.hear("unseen") is not None
        return line


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        rig = self.server.rig
        assert self.path == "/api/cards/card1/report"
        assert self.headers["Authorization"] == "key the-key"
        body = self.rfile.read(int(self.headers["Content-Length"]))
        rig.reports.append(AgentReport.model_validate_json(body))
        answer = rig.orders.model_dump_json().encode()
        rig.answered = AgentOrders.model_validate_json(answer)
        self.send_response(503 if rig.away else 200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
