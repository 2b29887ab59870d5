"""Lets parked processes wake one at a time, into room that was just read. No I/O, given the time.

A restore that finds too little VRAM ruins its process, so none is ever tried on a guess.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from fracspawner.agent.gate import SliceGate
from fracspawner.units import MIB

MARGIN_BYTES = 64 * MIB
"""A restore may need more than the process had."""
STUCK_S = 30
"""A restore that takes longer, as in a stopped process, holds up no other. Its room stays kept."""

_UNREADABLE = "Waiting to bring this process's GPU memory back: the card cannot be read just now."
_NO_ROOM = (
    "Waiting to bring this process's GPU memory back: it needs {} MiB, and other programs have "
    "left too little of the card free."
)


def admit(gates: Iterable[SliceGate], free_bytes: int | None, read_at: float, now: float) -> bool:
    """Lets the longest waiting process that fits go, and returns whether any still waits.

    `free_bytes` is from a reading that began at `read_at`, or None if that failed.
    """
    everyone = [(gate, process) for gate in gates for process in gate.processes]
    waking = [(gate, p) for gate, p in everyone if p.line.state == "wakes" and gate.may_go(p)]
    restoring = [p for gate, p in everyone if p.is_restoring and gate.has_place]
    is_under_way = any(now - process.changed_at < STUCK_S for process in restoring)
    # A restore that ended during the reading may have taken memory that it does not show.
    ended_at = max((p.restored_at for _, p in everyone), default=-math.inf)
    if is_under_way or ended_at >= read_at:
        return bool(waking)
    kept_bytes = sum(process.line.size_bytes + MARGIN_BYTES for process in restoring)
    for gate, process in sorted(waking, key=lambda each: each[1].changed_at):
        needed_bytes = process.line.size_bytes + MARGIN_BYTES
        if free_bytes is None:
            process.lacks_room = _UNREADABLE
        elif needed_bytes > free_bytes - kept_bytes:
            process.lacks_room = _NO_ROOM.format(needed_bytes // MIB)
        else:
            gate.go(process, now)
            return len(waking) > 1
    return bool(waking)
