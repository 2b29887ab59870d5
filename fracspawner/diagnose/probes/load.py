"""NVML's view of a card: what it is, and whose load is on it. It makes no CUDA context."""

from __future__ import annotations

import os
import time
from statistics import fmean
from typing import Any

from fracspawner.diagnose.nvml import Nvml
from fracspawner.units import MIB

_SAMPLES = 6
_SAMPLE_GAP_S = 0.2


def read(uuids: list[str]) -> dict[str, Any]:
    """Readings by UUID, for those of these cards that NVML knows."""
    nvml = Nvml()
    cards = {uuid: card for uuid in uuids if (card := nvml.card(uuid))}
    busy: dict[str, list[int]] = {uuid: [] for uuid in cards}
    for index in range(_SAMPLES if cards else 0):
        time.sleep(_SAMPLE_GAP_S if index else 0)
        for uuid, card in cards.items():
            if (percent := card.busy_percent()) is not None:
                busy[uuid].append(percent)
    readings = {}
    for uuid, card in cards.items():
        memory, processes = card.memory(), card.processes()
        owners = {pid: _owner(pid) for pid in processes or {}}
        working = card.working_pids()
        readings[uuid] = {
            "vram_mib": memory.total // MIB if memory else None,
            "used_mib": memory.used // MIB if memory else None,
            "busy_percent": round(fmean(busy[uuid])) if busy[uuid] else None,
            "mig": card.mig_enabled(),
            "vgpu": card.is_vgpu(),
            "processes": None
            if processes is None
            else [
                {
                    "owner": owners[pid],
                    "vram_mib": None if size is None else size // MIB,
                    "working": None if working is None else pid in working,
                }
                for pid, size in processes.items()
            ],
        }
    return {"driver": nvml.driver_version(), "cards": readings}


def _owner(pid: int) -> str:
    """Older drivers give the host's pids inside a container, where they name nothing."""
    try:
        return "you" if os.stat(f"/proc/{pid}").st_uid == os.getuid() else "another user"
    except OSError:
        return "unseen"
