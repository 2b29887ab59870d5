"""Whether slices hold on this hardware.

Each check puts real processes in a slice of its own and watches them from outside. A check on
slices passes only if it sees the limit enforced, so each one fails when the library is left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fracspawner.diagnose.doctor import (
    amd,
    assumptions,
    ceiling,
    frameworks,
    machine,
    on_demand,
    processes,
    reach,
    share,
)
from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.outcome import Check
from fracspawner.diagnose.doctor.rig import BaseRig, Rig
from fracspawner.errors import UserError
from fracspawner.units import shown

CHECKS: list[Check[Rig]] = [
    *machine.CHECKS,
    *ceiling.CHECKS,
    *reach.CHECKS,
    *processes.CHECKS,
    *share.CHECKS,
    *frameworks.CHECKS,
    *on_demand.CHECKS,
    *assumptions.CHECKS,
]
CHECKS_BY_VENDOR: dict[str, Sequence[Check[Any]]] = {"nvidia": CHECKS, "amd": amd.CHECKS}
RIGS: dict[str, type[BaseRig]] = {"nvidia": Rig, "amd": AmdRig}


def select(names: Sequence[str], vendor: str = "nvidia") -> list[Check[Any]]:
    """The checks with these names or in these groups. No names means all."""
    checks = CHECKS_BY_VENDOR[vendor]
    for name in names:
        if not any(name in (check.name, check.group) for check in checks):
            whose = " for an AMD card" if vendor == "amd" else ""
            raise UserError(f"there is no check or group {shown(name)}{whose}: --list shows them")
    return [check for check in checks if not names or {check.name, check.group} & set(names)]
