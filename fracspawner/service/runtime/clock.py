"""The service's clock, which does not jump when the system's does."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

SETTLE_S = 300
"""How long the system's clock must keep to a new time before that is believed."""
_TOLERANCE_S = 2
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def _since_boot() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class SteadyClock:
    """Seconds since the epoch: the time at which the machine booted, plus the time since.

    The first of these is kept in a file, so it holds even if the service restarts while the
    system's clock is wrong. Only `step` changes it.
    """

    def __init__(
        self,
        state_dir: Path,
        wall: Callable[[], float] = time.time,
        since_boot: Callable[[], float] = _since_boot,
    ) -> None:
        self._file, self._wall, self._since_boot = state_dir / "clock", wall, since_boot
        self._boot_id, self._booted_at = _BOOT_ID.read_text().strip(), wall() - since_boot()
        self._gap_s = self._gap_since = 0.0
        with suppress(OSError, ValueError):
            boot_id, booted_at = self._file.read_text().split()
            if boot_id == self._boot_id:
                self._booted_at = float(booted_at)
        self.step(0)

    def __call__(self) -> float:
        return self._booted_at + self._since_boot()

    def step_due_s(self) -> int:
        """How far the system's clock has been ahead for `SETTLE_S`, or 0. Ask it often."""
        gap_s = self._wall() - self()
        if abs(gap_s - self._gap_s) > _TOLERANCE_S:
            self._gap_s, self._gap_since = gap_s, self._since_boot()
            if abs(gap_s) > _TOLERANCE_S:
                message = "The system's clock moved by %+d s. That is followed if it lasts %d s."
                log.warning(message, gap_s, SETTLE_S)
        lasted = self._since_boot() - self._gap_since >= SETTLE_S
        return round(gap_s) if lasted and abs(gap_s) > _TOLERANCE_S else 0

    def step(self, seconds: int) -> None:
        self._booted_at += seconds
        with suppress(OSError):  # A full disk must not stop the service from answering.
            self._file.write_text(f"{self._boot_id} {self._booted_at}")
