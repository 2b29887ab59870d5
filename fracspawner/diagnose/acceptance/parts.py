"""Every check of `make test-gpu`, divided into parts that each fit the time budget."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fracspawner.diagnose import doctor
from fracspawner.diagnose.acceptance import measures, models, overhead, parking, programs, sharing
from fracspawner.diagnose.doctor import amd, summary
from fracspawner.diagnose.doctor.outcome import Check
from fracspawner.errors import UserError
from fracspawner.units import shown

BUDGET_S = 450
"""For a part. Ending its last check can take 15 s more, which keeps it under eight minutes."""
_TIMED_GROUPS = ("share", "driver")
_ON_DEMAND_GROUPS = ("demand", "parking")
_MEMORY_CHECKS = [
    each for each in doctor.CHECKS if each.group not in _TIMED_GROUPS + _ON_DEMAND_GROUPS
]


@dataclass(frozen=True)
class Part:
    name: str
    checks: Sequence[Check[Any]]
    check_limit_s: float = 240
    """A check that takes longer has hung, and fails. The rest of the budget is for the others."""


PARTS = [
    Part("doctor-memory", _MEMORY_CHECKS, 200),
    Part("doctor-time", [each for each in doctor.CHECKS if each.group in _TIMED_GROUPS], 120),
    Part("doctor-demand", [each for each in doctor.CHECKS if each.group in _ON_DEMAND_GROUPS], 200),
    Part("programs", programs.CHECKS),
    Part("models", models.CHECKS),
    Part("agent", sharing.CHECKS),
    Part("parking", parking.CHECKS),
    Part("measures", measures.CHECKS, 120),
    Part("overhead", overhead.CHECKS, math.inf),
]
CHECKS = [check for part in PARTS for check in part.checks]
# The other parts rest on NVIDIA's turns, meter and parking.
_AMD_PARTS = [
    Part("doctor-memory", [each for each in amd.CHECKS if each.group not in _TIMED_GROUPS], 200),
    Part("doctor-time", [each for each in amd.CHECKS if each.group in _TIMED_GROUPS], 120),
]
PARTS_BY_VENDOR = {"nvidia": PARTS, "amd": _AMD_PARTS}
TOPICS = {
    **summary.TOPICS,
    "Real programs under a cap": ("programs",),
    "Real models": ("models",),
    "Jobs side by side": ("agent",),
    "The defaults": ("measures",),
    "The benchmark": ("overhead",),
}


def checks_of(vendor: str) -> list[Check[Any]]:
    return [check for part in PARTS_BY_VENDOR[vendor] for check in part.checks]


def select(
    names: Sequence[str], doctor_names: Sequence[str] = (), vendor: str = "nvidia"
) -> list[Part]:
    """The parts, cut down to what `names` asks for: parts, checks, or the start of checks' names.

    `doctor_names` narrows the doctor's checks. Given alone, it asks for those and the benchmark.
    """
    known = PARTS_BY_VENDOR[vendor]
    for name in names:
        if not any(_is_named(part, check, name) for part in known for check in part.checks):
            parts = ", ".join(part.name for part in known)
            whose = " for an AMD card" if vendor == "amd" else ""
            raise UserError(
                f"there is no part or check {shown(name)}{whose}. The parts are {parts}, "
                "and ARGS=--list shows their checks"
            )
    left_out = set(doctor.select([], vendor)) - set(doctor.select(doctor_names, vendor))
    names = names or (["doctor", "overhead"] if doctor_names else [part.name for part in known])
    chosen = []
    for part in known:
        named = [check for check in part.checks if any(_is_named(part, check, n) for n in names)]
        if checks := [check for check in named if check not in left_out]:
            chosen.append(replace(part, checks=checks))
    if not chosen:
        raise UserError("PART and the checks named in ARGS have no check in common")
    return chosen


def _is_named(part: Part, check: Check[Any], name: str) -> bool:
    return name in (part.name, part.name.partition("-")[0]) or f"{check.name}.".startswith(
        f"{name}."
    )
