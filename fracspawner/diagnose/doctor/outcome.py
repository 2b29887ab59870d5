"""A check, and its three possible outcomes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from fracspawner.units import MIB

Verdict = Literal["pass", "fail", "not-run"]
AnyRig = TypeVar("AnyRig", contravariant=True)


class Failed(Exception):
    """The check's claim is false. The message says what was seen instead."""


class NotRun(Exception):
    """This machine cannot test the claim. The message says why."""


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
class Check(Generic[AnyRig]):
    """`Rig.run` runs one."""

    name: str
    claim: str
    """What a pass shows."""
    function: Callable[[AnyRig], str]
    """Returns what it measured, or raises Failed or NotRun."""
    advice: str | None = None

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]


def advised(advice: str, checks: list[Check[AnyRig]]) -> list[Check[AnyRig]]:
    """The checks, with this advice for those that have none of their own."""
    return [replace(check, advice=check.advice or advice) for check in checks]


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def mib(size_bytes: float) -> str:
    return f"{size_bytes / MIB:,.0f} MiB"
