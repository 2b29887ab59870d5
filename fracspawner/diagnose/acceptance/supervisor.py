"""Runs a part within its time budget, and gives a result for every check whatever happens.

The checks run in a worker. This process touches no driver, so it cannot hang or crash
with one, and it starts a new worker for the checks that follow one that did.
"""

from __future__ import annotations

import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fracspawner.diagnose.acceptance.parts import BUDGET_S, Part
from fracspawner.diagnose.acceptance.results import Result, library_digest
from fracspawner.diagnose.doctor.outcome import Check, Outcome, Verdict
from fracspawner.diagnose.worker import Hung, ProbeError, Unavailable, Worker
from fracspawner.errors import UserError
from fracspawner.slice.folder import preload_place

_GRACE_S = 10
_CLEAN_UP_S = 5
_LEAST_S = 1


@dataclass(frozen=True)
class Options:
    card: str | None
    library: bool
    short: bool
    budget_s: float
    vendor: str = "nvidia"


class Supervisor:
    def __init__(self, options: Options) -> None:
        """Raises UserError if there is no card to test."""
        self._options = options
        self._temporary = tempfile.TemporaryDirectory(prefix="fracspawner-", dir=preload_place())
        self._worker: Worker | None = None
        self._began = time.monotonic()
        try:
            self.machine = self._open(options.budget_s + _GRACE_S)
        except BaseException as error:
            self.close()
            if isinstance(error, ProbeError):
                raise UserError(str(error)) from None
            raise
        self.machine |= {"short": options.short, "build": library_digest(options.vendor)}

    def close(self) -> None:
        self._end_worker()
        self._temporary.cleanup()

    def run(self, part: Part) -> Iterator[Result]:
        """The first part's budget includes the time that it took to find the card."""
        deadline = self._began + self._options.budget_s
        # A larger budget is for a slower machine, on which each check needs longer too.
        limit_s = part.check_limit_s * max(1, self._options.budget_s / BUDGET_S)
        for check in part.checks:
            yield self._run(check, limit_s, deadline)
        self._began = time.monotonic()

    def _run(self, check: Check[Any], limit_s: float, deadline: float) -> Result:
        start = time.monotonic()
        out_of_time = f"the part's time ran out: run it alone, with PART={check.name}"
        if deadline - start < _LEAST_S:
            return self._unanswered(check, "not-run", out_of_time, start)
        try:
            if self._worker is None:
                self._open(deadline - start)
            assert self._worker
            left_s = max(0.1, deadline - time.monotonic())
            allowed_s, fails = min(limit_s, left_s), limit_s < left_s
            late = f"it did not end within {limit_s:.0f} s" if fails else out_of_time
            answer = self._worker.call(
                "acceptance.run", check.name, allowed_s, fails, late, timeout_s=allowed_s + _GRACE_S
            )
        except ProbeError as error:
            output = self._end_worker()
            broke = "the card no longer answers" if isinstance(error, Unavailable) else "it broke"
            return self._unanswered(check, "fail", f"{broke}: {error}", start, output)
        outcome = Outcome(**answer["outcome"])
        return Result(outcome, self.machine, time.time(), answer["figures"], answer["output"])

    def _unanswered(
        self,
        check: Check[Any],
        verdict: Verdict,
        detail: str,
        start: float,
        output: str = "",
    ) -> Result:
        seconds = round(time.monotonic() - start, 2)
        outcome = Outcome(check.name, check.claim, verdict, detail, seconds, None)
        return Result(outcome, self.machine, time.time(), {}, output)

    def _open(self, timeout_s: float) -> dict[str, Any]:
        # Whatever the checks leave behind is then in one folder, even after a crash.
        self._worker = Worker(os.environ | {"TMPDIR": self._temporary.name})
        options = self._options
        arguments = options.card, options.library, options.short, options.vendor
        return dict(self._worker.call("acceptance.open_rig", *arguments, timeout_s=timeout_s))

    def _end_worker(self) -> str:
        """Lets it end the processes of its check first. Gives what it printed."""
        if (worker := self._worker) is None:
            return ""
        self._worker, output = None, worker.output()
        with suppress(Hung):
            worker.signal(signal.SIGTERM)
            worker.wait(_CLEAN_UP_S)
        return output
