"""The stops that follow from a running server's clocks."""

from __future__ import annotations

from dataclasses import dataclass

from fracspawner.rules import causes
from fracspawner.rules.causes import Cause
from fracspawner.units import format_duration

JOB_QUIET_S = 60
"""A job has ended when nothing has run for this long, or for the notice period if that is less."""


@dataclass(frozen=True)
class ComingStop:
    at: int
    cause: Cause
    detail: str | None = None
    own_warning: str | None = None

    @property
    def warning(self) -> str:
        return self.own_warning or causes.warning(self.cause, self.detail)


@dataclass(frozen=True)
class Clocks:
    """The times and limits of one running server. A limit that does not apply is None."""

    ready: int
    active: int
    job_active: int
    notice_s: int
    idle_s: int | None = None
    max_runtime_s: int | None = None
    job_end_asked: int | None = None
    reclaim_at: int | None = None


def coming_stops(clocks: Clocks) -> list[ComingStop]:
    found = []
    if limit_s := clocks.max_runtime_s:
        detail = f"A server may run for {format_duration(limit_s)} at a time."
        found.append(ComingStop(clocks.ready + limit_s, Cause.MAX_RUNTIME, detail))
    if idle_s := clocks.idle_s:
        detail = f"A server stops after {format_duration(idle_s)} with no work and no input."
        found.append(ComingStop(max(clocks.active, clocks.ready) + idle_s, Cause.IDLE, detail))
    if clocks.job_end_asked is not None:
        quiet_s = max(5, min(JOB_QUIET_S, clocks.notice_s))
        since = max(clocks.job_active, clocks.job_end_asked)
        found.append(ComingStop(since + quiet_s, Cause.JOB_ENDED))
    if clocks.reclaim_at is not None:
        warning = "Its GPU is unused and others are waiting. Run GPU work to keep it."
        found.append(ComingStop(clocks.reclaim_at, Cause.GPU_UNUSED, own_warning=warning))
    return found
