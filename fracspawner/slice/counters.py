"""Reads a slice's counters, laid out in native/core/counters.h, without locking or changing them.

A process that has died is never counted: the kernel marks its slot in the file as it exits.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path

from fracspawner.slice.limits import SliceError
from fracspawner.units import MIB

_HEADER = struct.Struct("=7Q8x4Q")
_SLOT = struct.Struct("=IIQ48xQ56x")
_SLOTS_OFFSET = 256
_SLOTS = 1024
_THREAD_ID_MASK = 0x3FFFFFFF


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

    @property
    def used_mib(self) -> int:
        return -(-self.used_bytes // MIB)

    @property
    def peak_mib(self) -> int:
        return -(-self.peak_bytes // MIB)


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
    busy_ns, overlap_ns, held_ns, active_ns = header[7:]
    bytes_by_pid, unseen_bytes = _live_slots(slots)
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
    )


def _next_bytes(file: FileIO, count: int) -> bytes:
    return file.read(count).ljust(count, b"\0")


def _live_slots(slots: bytes) -> tuple[dict[int, int], int]:
    bytes_by_pid: dict[int, int] = {}
    most_unseen = 0
    for thread, pid, unseen_bytes, size_bytes in _SLOT.iter_unpack(slots):
        if thread & _THREAD_ID_MASK and pid:
            most_unseen = max(most_unseen, unseen_bytes)
            if size_bytes:
                bytes_by_pid[pid] = bytes_by_pid.get(pid, 0) + size_bytes
    return bytes_by_pid, most_unseen
