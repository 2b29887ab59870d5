"""Whether slices hold on an AMD card, through whichever HIP runtime is installed."""

from __future__ import annotations

from fracspawner.diagnose.doctor import frameworks, processes
from fracspawner.diagnose.doctor.amd import assumptions, ceiling, machine, share
from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.outcome import Check

CHECKS: list[Check[AmdRig]] = [
    *machine.CHECKS,
    *ceiling.CHECKS,
    *processes.CHECKS,
    *share.CHECKS,
    *frameworks.ON_ANY_CARD,
    *assumptions.CHECKS,
]
