"""NVML's view of a card: what it is, and whose load is on it. It makes no CUDA context."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from fracspawner.gpu.nvml import Memory, Nvml, NvmlCard
from fracspawner.units import MIB

_SAMPLES = 6
_SAMPLE_GAP_S = 0.2
_FIRST_PERSON_UID = 1000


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
    readings = {uuid: _reading(card, busy[uuid]) for uuid, card in cards.items()}
    return {"driver": nvml.driver_version(), "cards": readings}


def _reading(card: NvmlCard, busy: list[int]) -> dict[str, Any]:
    memory, compute, working = card.memory(), card.processes(), card.working_pids()
    rows, others = [], set()
    for pid, size in (card.graphics_processes() | (compute or {})).items():
        owner, uid = owner_of(pid, computes=pid in (compute or {}))
        if owner == "another user":
            others.add(uid)
        rows.append(
            {
                "owner": owner,
                "vram_mib": None if size is None else size // MIB,
                "working": None if working is None else pid in working,
            }
        )
    return {
        "vram_mib": memory.total // MIB if memory else None,
        "used_mib": memory.used // MIB if memory else None,
        "reserve_in_used": isinstance(memory, Memory),
        "busy_percent": round(fmean(busy)) if busy else None,
        "mig": card.mig_enabled(),
        "vgpu": card.is_vgpu(),
        "other_users": len(others),
        "processes": None if compute is None else rows,
    }


def owner_of(pid: int, computes: bool, library: bytes = b"libcuda") -> tuple[str, int | None]:
    """A driver may give the host's pids inside a container, where they name nothing or another."""
    try:
        uid = os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return "unseen", None
    if not computes and (uid < _FIRST_PERSON_UID or uid == os.getuid()):
        return "desktop", uid
    with suppress(OSError):  # Only its owner may read a process's map.
        if computes and library not in Path(f"/proc/{pid}/maps").read_bytes():
            return "unseen", None
    return "you" if uid == os.getuid() else "another user", uid
