"""Reads a slice's counters, laid out in native/core/counters.h, without locking or changing them.

A dead process's VRAM is never counted: the kernel marks its slot in the file as it exits.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from fracspawner.slice.limits import SliceError
from fracspawner.units import MIB

_HEADER = struct.Struct("=7Q8x4Q96xQ")
_SLOT = struct.Struct("=IIQ8xQQ24xQQ48x")
_SLOTS_OFFSET = 256
_SLOTS = 1024
_THREAD_ID_MASK = 0x3FFFFFFF
_GATE_STATES = {1: "none", 2: "wants", 3: "wakes", 4: "restoring", 5: "holds", 6: "parked"}


@dataclass(frozen=True)
class Refusal:
    at: float
    """Unix time."""
    size_bytes: int
    pid: int


@dataclass(frozen=True)
class Usage:
    """A slice's use now, and its totals since it was prepared."""

    used_bytes: int = 0
    """What counts against the ceiling: every live process, and `unseen_bytes`."""
    peak_bytes: int = 0
    bytes_by_pid: dict[int, int] = field(default_factory=dict)
    unseen_bytes: int = 0
    """What the agent found that the driver took for the slice beyond the library's count."""
    refusals: int = 0
    last_refusal: Refusal | None = None
    gpu_s: float = 0.0
    """The card's time used. It stays 0 in a slice that has no share, no agent and is not timed."""
    held_s: float = 0.0
    """Time that launches waited for the slice's own cap."""
    last_active_at: float | None = None
    """Unix time of the last launch or running kernel, with pacing on or off."""
    overrun_stop_at: float | None = None
    """Unix time at which the agent will have the slice stopped, unless it frees memory."""
    gate_by_pid: dict[int, str] = field(default_factory=dict)
    """In an on-demand slice, the state of each live process that has initialised CUDA: `none`,
    `wants`, `holds`, `parked`, `wakes` or `restoring`."""
    parked_by_pid: dict[int, int] = field(default_factory=dict)
    """The bytes that each parked process has in RAM. They are not in `used_bytes`."""
    limit_bytes: int | None = None
    """The ceiling as the agent last set it. None: that of the limits file holds."""
    last_active_by_pid: dict[int, float] = field(default_factory=dict)
    """`last_active_at` of each process. One that has ended is here until another takes its slot."""

    @property
    def used_mib(self) -> int:
        return -(-self.used_bytes // MIB)

    @property
    def peak_mib(self) -> int:
        return -(-self.peak_bytes // MIB)


class _Slot(NamedTuple):
    thread: int
    pid: int
    unseen_bytes: int
    gate: int
    parked_bytes: int
    size_bytes: int
    active_ns: int


def read(path: Path) -> Usage:
    try:
        with path.open("rb", buffering=0) as file:
            header = _HEADER.unpack_from(_next_bytes(file, _SLOTS_OFFSET))
            slots = _next_bytes(file, min(header[0], _SLOTS) * _SLOT.size)
    except FileNotFoundError:
        # In a pod, the first process that needs the file makes it.
        return Usage()
    except OSError as error:
        raise SliceError(f"cannot read the slice's counters {path}: {error.strerror}") from None
    peak_bytes, refusals, refused_ns, refused_bytes, refused_pid, stop_ns = header[1:7]
    busy_ns, overlap_ns, held_ns, active_ns, sizes = header[7:]
    claimed = [slot for slot in map(_Slot._make, _SLOT.iter_unpack(slots)) if slot.pid]
    live = [slot for slot in claimed if slot.thread & _THREAD_ID_MASK]
    bytes_by_pid: dict[int, int] = {}
    for slot in live:
        if slot.size_bytes:
            bytes_by_pid[slot.pid] = bytes_by_pid.get(slot.pid, 0) + slot.size_bytes
    unseen_bytes = max((slot.unseen_bytes for slot in live), default=0)
    used_bytes = sum(bytes_by_pid.values()) + unseen_bytes
    return Usage(
        used_bytes=used_bytes,
        peak_bytes=peak_bytes,
        bytes_by_pid=bytes_by_pid,
        unseen_bytes=unseen_bytes,
        refusals=refusals,
        last_refusal=Refusal(refused_ns / 1e9, refused_bytes, refused_pid) if refusals else None,
        gpu_s=max(0, busy_ns - overlap_ns) / 1e9,
        held_s=held_ns / 1e9,
        last_active_at=active_ns / 1e9 if active_ns else None,
        overrun_stop_at=stop_ns / 1e9 if stop_ns and bytes_by_pid else None,
        gate_by_pid={
            slot.pid: _GATE_STATES[slot.gate] for slot in live if slot.gate in _GATE_STATES
        },
        parked_by_pid={slot.pid: slot.parked_bytes for slot in live if slot.parked_bytes},
        limit_bytes=sizes // MIB * MIB or None,
        last_active_by_pid={
            slot.pid: slot.active_ns / 1e9
            for slot in sorted(claimed, key=lambda slot: slot.active_ns)
            if slot.active_ns
        },
    )


def _next_bytes(file: FileIO, count: int) -> bytes:
    return file.read(count).ljust(count, b"\0")
