"""Runs the checks of `make test-gpu`. The process that asks can then outlive a crash in one."""

from __future__ import annotations

import signal
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from fracspawner.diagnose.acceptance.parts import checks_of
from fracspawner.diagnose.acceptance.rig import AcceptanceRig, AmdAcceptanceRig, RecordingRig
from fracspawner.diagnose.doctor.outcome import Failed, NotRun
from fracspawner.diagnose.probes.serve import Missing
from fracspawner.errors import UserError

_rigs: list[RecordingRig] = []


def open_rig(
    card: str | None, library: bool, short: bool, vendor: str = "nvidia"
) -> dict[str, Any]:
    # SIGTERM then unwinds a check, which ends the processes that it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    kind = AmdAcceptanceRig if vendor == "amd" else AcceptanceRig
    try:
        _rigs.append(kind(card, library=library, short=short))
    except UserError as error:
        raise Missing(str(error)) from None
    return _rigs[-1].describe()


def run(name: str, limit_s: float, late_fails: bool, late_detail: str) -> dict[str, Any]:
    """A check that takes longer than `limit_s` is ended, and fails or counts as not run."""
    rig = _rigs[-1]
    check = next(each for each in checks_of(rig.vendor) if each.name == name)
    late = Failed(late_detail) if late_fails else NotRun(late_detail)
    rig.begin_check()
    outcome = rig.run(replace(check, function=partial(_within, limit_s, late, check.function)))
    output = rig.output() if outcome.verdict != "pass" or rig.keep_output else ""
    return {"outcome": asdict(outcome), "figures": rig.figures, "output": output}


class _TimeIsUp(BaseException):
    """Not an Exception, so that no handler inside a check can swallow it."""


def _within(
    limit_s: float, late: Exception, function: Callable[[RecordingRig], str], rig: RecordingRig
) -> str:
    def ring(*_: object) -> None:
        raise _TimeIsUp

    signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, limit_s)
        return function(rig)
    except _TimeIsUp:
        raise late from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
