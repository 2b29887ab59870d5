"""An on-demand slice, and the least of an agent that its one process needs.

It speaks the protocol of docs/library.md. The check decides when the process is refused or parks.
"""

from __future__ import annotations

import secrets
import socket
import tempfile
import threading
import time
from contextlib import suppress

from fracspawner.diagnose.doctor.outcome import Failed, NotRun, expect
from fracspawner.diagnose.doctor.rig import ROOM, Rig
from fracspawner.diagnose.worker import TIMEOUT_S

REFUSAL = "The doctor refuses this first request on purpose."
_DECLINED_FOR_S = 2


class TrialGate:
    """`worker` is the slice's process, which has not touched CUDA."""

    def __init__(self, rig: Rig, room: int = ROOM, **variables: str) -> None:
        self.refuses = False
        """Whether the process is told `no` when it asks for the slice."""
        self.has_asked = False
        self._parks = False
        self._state, self._declines = "none", "-"
        self._connection: socket.socket | None = None
        path = f"{tempfile.mkdtemp(dir=rig.folder)}/agent"
        self.slice = rig.slice(
            room=room, on_demand=True, lease_id=secrets.token_hex(16), agent_address=f"unix:{path}"
        )
        self.worker = self.slice.start(**variables)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self) -> TrialGate:
        return self

    def __exit__(self, *_: object) -> None:
        self.worker.close()
        self._listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not end the accept.
        self._listener.close()

    def expect_asked(self) -> None:
        expect(self.has_asked, "it used the card without asking for the slice")

    def park(self) -> float:
        """Has the process park, and gives the seconds that it took. Its next use wakes it."""
        self.expect_asked()
        start = undeclined_at = time.monotonic()
        self._parks = True
        self._send("park 0")
        try:
            while self._state != "parked":
                now = time.monotonic()
                if not self.worker.running:
                    raise Failed(f"it ended while it was parking {self.worker.ending()}")
                if self._declines == "-":
                    undeclined_at = now
                elif now > undeclined_at + _DECLINED_FOR_S:
                    raise Declined(f"the library declines to park it: {self._declines}")
                expect(now < start + TIMEOUT_S, f"it did not park within {TIMEOUT_S:.0f} s")
                time.sleep(0.005)
        finally:
            self._parks = False
        return time.monotonic() - start

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                self._connection = connection = self._listener.accept()[0]
                with suppress(OSError), connection, connection.makefile(errors="replace") as lines:
                    for line in lines:
                        self._answer(*line.rstrip("\n").split(" ", 5))

    def _answer(self, word: str, *fields: str) -> None:
        if word == "where":
            self._send("here")
        if word != "gate":
            return
        self._state, ask, _bytes, _idle_ns, self._declines = fields
        if self._state in ("wants", "wakes"):
            self.has_asked = True
            self._send(f"no {ask} {REFUSAL}" if self.refuses else f"go {ask}")
        elif self._state == "holds" and self._parks:
            self._send("park 0")

    def _send(self, line: str) -> None:
        """A line that is lost is sent again at the process's next `gate`."""
        if self._connection is not None:
            with suppress(OSError):
                self._connection.sendall(f"{line}\n".encode())


class Declined(NotRun):
    """The library will not park this process, which is safe, and leaves parking untested."""
