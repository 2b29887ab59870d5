"""A check, and its three possible ends. Whatever goes wrong inside one, the next still runs."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fracspawner.diagnose.worker import ProbeError, Unavailable
from fracspawner.errors import UserError
from fracspawner.units import MIB

if TYPE_CHECKING:
    from fracspawner.diagnose.doctor.rig import Rig

Verdict = Literal["pass", "fail", "not-run"]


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


@dataclass(frozen=True)
class Check:
    name: str
    claim: str
    """What a pass shows."""
    function: Callable[[Rig], str]
    """Returns what it measured, or raises Failed or NotRun."""

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]

    def run(self, rig: Rig) -> Outcome:
        start = time.monotonic()
        verdict: Verdict
        try:
            verdict, detail = "pass", self.function(rig)
        except (NotRun, Unavailable) as reason:
            verdict, detail = "not-run", str(reason)
        except (Failed, ProbeError, UserError, OSError) as error:
            verdict, detail = "fail", str(error)
        finally:
            rig.clear()
        return Outcome(self.name, self.claim, verdict, detail, round(time.monotonic() - start, 2))


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def mib(size_bytes: float) -> str:
    return f"{size_bytes / MIB:,.0f} MiB"
