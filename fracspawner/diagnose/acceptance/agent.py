"""The real agent on the card under test, with a stand-in for the service on loopback.

The stand-in only hands out orders and keeps the reports. Whether a report would raise an alert is
decided by the service's own rule. Importing this needs pydantic, as the agent does.
"""

from __future__ import annotations

import os
import secrets
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

from fracspawner.diagnose.acceptance import defaults
from fracspawner.diagnose.acceptance.rig import AcceptanceRig
from fracspawner.diagnose.doctor.outcome import Failed, expect
from fracspawner.diagnose.doctor.rig import TrialSlice
from fracspawner.diagnose.worker import PACKAGE_ROOT, Worker
from fracspawner.messages.agent import AgentOrders, AgentReport, SliceOrder, SliceReading
from fracspawner.rules import overrun
from fracspawner.units import MIB

_ANSWER_S = 60


@dataclass(frozen=True)
class TrialLease:
    """A slice that the agent knows of, and its one process."""

    lease_id: str
    slice: TrialSlice
    worker: Worker

    def reading(self, report: AgentReport) -> SliceReading:
        found = (each for each in report.slices if each.lease_id == self.lease_id)
        return next(found, SliceReading(lease_id=self.lease_id))


class RunningAgent:
    def __init__(self, rig: AcceptanceRig) -> None:
        self._rig, self._key = rig, secrets.token_hex(32)
        self._orders = AgentOrders(next_report_s=rig.seconds(2))
        self._address = f"unix:{tempfile.mkdtemp(dir=rig.folder)}/agent"
        self._others_mib = -(-rig.listed_bytes() // MIB)
        self.reports: list[AgentReport] = []

    def __enter__(self) -> RunningAgent:
        self._service = HTTPServer(("127.0.0.1", 0), self._handler())
        threading.Thread(target=self._service.serve_forever, args=(0.1,), daemon=True).start()
        path = filter(None, [str(PACKAGE_ROOT), os.environ.get("PYTHONPATH")])
        self._process = self._rig.outsider(
            PYTHONPATH=os.pathsep.join(path),
            FRACSPAWNER_SERVICE_URL=f"http://127.0.0.1:{self._service.server_port}",
            FRACSPAWNER_CARD_ID="card",
            FRACSPAWNER_CARD_KEY=self._key,
            FRACSPAWNER_CARD_UUID=self._rig.uuid,
            FRACSPAWNER_AGENT_LISTEN=self._address,
            FRACSPAWNER_PARENT_PID=str(os.getpid()),
        )
        self._process.execute([sys.executable, "-m", "fracspawner.agent"])
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()
        self._service.shutdown()
        self._service.server_close()

    def admit(self, percent: float, room: int) -> TrialLease:
        """A new slice. Its process must not touch the card until the agent has its orders."""
        lease_id, key, compute_bp = (
            secrets.token_hex(16),
            secrets.token_hex(32),
            round(percent * 100),
        )
        test = self._rig.slice(
            room=room,
            compute_bp=compute_bp,
            lease_id=lease_id,
            agent_address=self._address,
            agent_key=key,
        )
        worker = self._rig.inside(test)
        order = SliceOrder(
            lease_id=lease_id,
            key=key,
            vram_mib=test.limits.vram_mib,
            compute_bp=compute_bp,
            root_pid=worker.pid,
        )
        self._orders.slices.append(order)
        return TrialLease(lease_id, test, worker)

    def await_reports(self, count: int) -> AgentReport:
        """Waits for so many more reports. The second is the first to reflect the current orders."""
        wanted = len(self.reports) + count
        return self.await_report(lambda _: len(self.reports) >= wanted, "report")

    def await_report(self, holds: Callable[[AgentReport], object], what: str) -> AgentReport:
        deadline = time.monotonic() + _ANSWER_S
        while not (self.reports and holds(self.reports[-1])):
            if not self._process.running:
                raise Failed(f"the agent ended {self._process.ending()}")
            expect(time.monotonic() < deadline, f"the agent did not {what} within {_ANSWER_S} s")
            time.sleep(0.05)
        return self.reports[-1]

    def alerts(self) -> Iterator[str]:
        """What staff would have been told so far, with the default settings."""
        ceilings = {order.lease_id: order.vram_mib for order in self._orders.slices}
        for report in list(self.reports):
            if report.error:
                yield f"the card is out of service: {report.error}"
            if (report.outside_mib or 0) > self._others_mib:
                yield f"{report.outside_mib} MiB is held outside any slice"
            uses = {
                each.lease_id: overrun.SliceUse.of(ceilings[each.lease_id], each)
                for each in report.slices
            }
            free_mib = None
            if report.card and report.used_mib is not None:
                free_mib = report.card.vram_mib - report.used_mib
            for found in overrun.find(uses, free_mib, defaults.OVERRUN_MARGIN_MIB).values():
                yield f"a slice is stopped as an overrun. {found.explanation}"
        # This one sounds only after minutes, so the latest figure is what counts.
        if (
            percent := self.reports[-1].interference_percent or 0
        ) > defaults.ALERT_SLOWDOWN_PERCENT:
            yield f"work on the card is slowed by {percent:.0f}%"

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        key, reports, orders = self._key, self.reports, self._orders

        class Handler(BaseHTTPRequestHandler):
            timeout = 5

            def do_POST(self) -> None:
                if self.headers["Authorization"] != f"key {key}":
                    self.send_error(403)
                    return
                body = self.rfile.read(int(self.headers["Content-Length"]))
                reports.append(AgentReport.model_validate_json(body))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(orders.model_dump_json().encode())

            def log_message(self, *_: object) -> None:
                pass

        return Handler
