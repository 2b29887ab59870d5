"""Compares the driver's figures for the card's memory with what the slices report. No I/O.

A slice is charged only with what the driver attributes to its processes. Where it cannot do that,
the slice's use is unknown, and memory that no slice has reported counts as outside. What is said of
NVML below holds for KFD too.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from fracspawner.agent.readings import Sample
from fracspawner.units import MIB

_DRIVER_SLACK_BYTES = 64 * MIB
"""What a card uses for itself, and no process's row shows."""
_UNLISTED_BYTES = 8 * MIB
"""What each process adds to the card's total beyond its own row: about 6 MiB on an H100."""
_PROCESS_SLACK_BYTES = 128 * MIB
"""What the driver may hold for a process beyond the library's count, if NVML cannot say."""
_READINGS = 2


class MemoryAccount:
    """What a slice says that it holds, and how much more the driver holds for it."""

    def __init__(self) -> None:
        self.counted_bytes = self.unseen_bytes = 0
        self._reports: deque[tuple[float, int, int]] = deque(maxlen=1024)
        self._readings: deque[tuple[float, int]] = deque(maxlen=_READINGS + 1)

    def note(self, counted_bytes: int, peak_bytes: int, at: float) -> None:
        """Records a report. `peak_bytes` is the most that it held since the one before."""
        self.counted_bytes = counted_bytes
        if self._reports and at - self._reports[-1][0] < 0.05:
            at, least, most = self._reports.pop()
            self._reports.append((at, min(least, counted_bytes), max(most, peak_bytes)))
        else:
            self._reports.append((at, counted_bytes, peak_bytes))

    def reconcile(self, real_bytes: int, at: float) -> None:
        """Updates `unseen_bytes` from NVML's figure for the slice.

        NVML is never read at the instant of a report. So `unseen_bytes` changes only as far as it
        must to agree with the last readings and with all the reports around them.
        """
        self._readings.append((at, real_bytes))
        readings = [
            each for each in self._readings if self._reports and each[0] < self._reports[-1][0]
        ]
        if len(readings) < _READINGS or self._reports[0][0] > readings[0][0]:
            return
        while self._reports[1][0] <= readings[0][0]:
            self._reports.popleft()
        real = [size for _, size in readings]
        least = min(real) - max(most for _, _, most in self._reports)
        most = max(real) - min(least for _, least, _ in self._reports)
        self.unseen_bytes = max(0, least, min(self.unseen_bytes, most))


@dataclass(frozen=True)
class Audit:
    lease_bytes: dict[str, int | None] = field(default_factory=dict)
    """For the leases that NVML shows on the card."""
    complete: bool = False
    """True if NVML attributes all memory to known processes. An unlisted lease then holds none."""
    outside_bytes: int = 0
    unexplained_bytes: int = 0
    """`outside_bytes` with no allowance for error. Less than a context rules an outsider out."""

    def of(self, lease_id: str) -> int | None:
        return self.lease_bytes.get(lease_id, 0 if self.complete else None)


@dataclass(frozen=True)
class ReportedUse:
    """What a slice's library reports."""

    counted_bytes: int
    processes: int


def audit(
    sample: Sample,
    owners: Mapping[int, str | None],
    slices: Mapping[str, ReportedUse],
    probe_pid: int | None,
    probe_bytes: int,
) -> Audit:
    """`owners` has the lease, or None, of each pid that means the same to NVML and the agent.
    `probe_bytes` is taken for the probe if NVML does not show it."""
    rows = sample.process_bytes or {}
    lease_bytes: dict[str, int | None] = {}
    for pid, size in rows.items():
        if (lease_id := owners.get(pid)) is not None:
            before = lease_bytes.get(lease_id, 0)
            lease_bytes[lease_id] = None if size is None or before is None else before + size
    named = {pid: size for pid, size in rows.items() if pid in owners and size is not None}
    complete = sample.process_bytes is not None and len(named) == len(rows)
    card_slack = _DRIVER_SLACK_BYTES + sample.driver_bytes + len(rows) * _UNLISTED_BYTES
    complete &= sample.used_bytes - sum(named.values()) <= card_slack
    outsiders_bytes = sum(
        s for pid, s in named.items() if pid != probe_pid and owners[pid] not in slices
    )
    if complete:
        return Audit(lease_bytes, True, outsiders_bytes, outsiders_bytes)

    rest = sample.used_bytes - (named.get(probe_pid, probe_bytes) if probe_pid else 0)
    slack = 0
    for lease_id, reported in slices.items():
        if (real := lease_bytes.get(lease_id)) is None:
            slack += reported.processes * _PROCESS_SLACK_BYTES
        # NVML counts managed memory in the card's total, but in no process's row.
        rest -= max(reported.counted_bytes, real or 0)
    outside = rest if rest - slack > card_slack else 0
    return Audit(lease_bytes, False, max(outsiders_bytes, outside), max(outsiders_bytes, rest))
