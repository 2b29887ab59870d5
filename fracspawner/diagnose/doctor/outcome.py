"""A check, and its three possible ends. Whatever goes wrong inside one, the next still runs."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from fracspawner.diagnose.worker import Hung, ProbeError, Unavailable
from fracspawner.errors import UserError
from fracspawner.units import MIB

if TYPE_CHECKING:
    from fracspawner.diagnose.doctor.rig import Rig

Verdict = Literal["pass", "fail", "not-run"]

_MOST_HANGS = 3


class Failed(Exception):
    """What was seen instead."""


class NotRun(Exception):
    """Why this machine cannot answer."""


@dataclass(frozen=True)
class Outcome:
    name: str
    claim: str
    verdict: Verdict
    detail: str
    seconds: float
    advice: str | None
    """What a failure means, and what to do."""


@dataclass(frozen=True)
class Check:
    name: str
    claim: str
    """What a pass shows."""
    function: Callable[[Rig], str]
    """Returns what it measured, or raises Failed or NotRun."""
    advice: str | None = None

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]

    def run(self, rig: Rig) -> Outcome:
        start = time.monotonic()
        verdict: Verdict
        try:
            if rig.hangs >= _MOST_HANGS:
                raise NotRun(f"{rig.hangs} earlier checks hung")
            verdict, detail = "pass", self.function(rig)
        except (NotRun, Unavailable) as reason:
            verdict, detail = "not-run", str(reason)
        except (Failed, ProbeError, UserError, OSError) as error:
            verdict, detail = "fail", str(error)
            rig.hangs += isinstance(error, Hung)
        finally:
            rig.clear()
        seconds = round(time.monotonic() - start, 2)
        advice = self.advice if verdict == "fail" else None
        return Outcome(self.name, self.claim, verdict, detail, seconds, advice)


def advised(advice: str, checks: list[Check]) -> list[Check]:
    """The checks, with this advice for those that have none of their own."""
    return [replace(check, advice=check.advice or advice) for check in checks]


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def mib(size_bytes: float) -> str:
    return f"{size_bytes / MIB:,.0f} MiB"
