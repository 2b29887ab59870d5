"""The kernel's view of AMD cards: what they are, and whose load is on them. HIP is not loaded."""

from __future__ import annotations

import time
from statistics import fmean
from typing import Any

from fracspawner.diagnose.probes.load import owner_of
from fracspawner.gpu import kfd
from fracspawner.gpu.hip import HSA_LIBRARY
from fracspawner.units import MIB

_SAMPLES = 4
_SAMPLE_GAP_S = 0.1


def read(card: kfd.KfdCard) -> dict[str, Any]:
    """Fields of a `SurveyedCard`."""
    busy = []
    for index in range(_SAMPLES):
        time.sleep(_SAMPLE_GAP_S if index else 0)
        if (percent := card.busy_percent()) is not None:
            busy.append(percent)
    used, processes = card.used_bytes(), card.processes()
    rows, others = [], set()
    for pid, size in (processes or {}).items():
        owner, uid = owner_of(pid, computes=True, library=HSA_LIBRARY.encode())
        if owner == "another user":
            others.add(uid)
        # Occupancy is of one instant, so it cannot show that a process does no work.
        rows.append(
            {"owner": owner, "vram_mib": None if size is None else size // MIB, "working": None}
        )
    return {
        "vendor": "amd",
        "compute_units": card.compute_units,
        "vram_mib": card.vram_bytes // MIB,
        "used_mib": None if used is None else used // MIB,
        "busy_percent": round(fmean(busy)) if busy else None,
        "other_users": len(others),
        "processes": None if processes is None else rows,
    }
