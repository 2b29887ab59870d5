"""When a running server stops next, and how to say why."""

from __future__ import annotations

from dataclasses import dataclass

from fracspawner.messages.common import EndReason
from fracspawner.units import format_duration

JOB_QUIET_S = 60
"""A job has ended when nothing has run for this long, or for the notice period if that is less."""

WHY_IT_ENDED = {
    EndReason.USER: "You stopped your server.",
    EndReason.IDLE: "Your server was stopped because it was idle.",
    EndReason.CREDITS: "Your server was stopped because your credits ran out.",
    EndReason.BUDGET: "Your server was stopped because the course's budget ran out.",
    EndReason.MAX_RUNTIME: "Your server was stopped because it reached the limit on run time.",
    EndReason.QUOTA_RESET: "Your server was stopped because the quota period ended.",
    EndReason.LAB_START: "Your server was stopped to make room for a lab.",
    EndReason.LAB_END: "Your server was stopped because the lab ended.",
    EndReason.OVERRUN: "Your server was stopped because it used the GPU beyond its slice.",
    EndReason.CARD_LOST: "Your server was stopped because its card was lost.",
    EndReason.START_FAILED: "Your server did not start. Nothing was charged.",
    EndReason.EXPIRED: "Your place in the line lapsed. Nothing was charged.",
    EndReason.STAFF: "Your server was stopped by staff.",
}

_WHY_IT_WILL = {
    EndReason.CREDITS: "Your credits run out then.",
    EndReason.BUDGET: "The course's budget runs out then.",
    EndReason.QUOTA_RESET: "The quota period ends then.",
    EndReason.LAB_START: "A lab starts then.",
    EndReason.LAB_END: "The lab ends then.",
    EndReason.CARD_LOST: "Its card is being taken away.",
    EndReason.STAFF: "Staff have asked for it to stop.",
}


@dataclass(frozen=True)
class Deadline:
    at: int
    reason: EndReason
    message: str
    """Why, as it is said beforehand."""
    end_detail: str | None = None
    """What is added to the reason's message once the server has stopped."""
    can_keep_running: bool = False
    from_heartbeats: bool = False
    """Activity that is not yet reported would put it off."""

    @classmethod
    def fixed(cls, at: int, reason: EndReason, detail: str | None = None) -> Deadline:
        return cls(at, reason, " ".join(filter(None, (_WHY_IT_WILL.get(reason), detail))), detail)


@dataclass(frozen=True)
class Clocks:
    """The times and limits of one running lease. A limit that does not apply is None."""

    ready: int
    active: int
    job_active: int
    notice_s: int
    idle_s: int | None = None
    max_runtime_s: int | None = None
    job_end_asked: int | None = None
    reclaim_at: int | None = None
    fixed: tuple[Deadline, ...] = ()
    """Times that were worked out elsewhere: when the money runs out, a lab, an overrun."""


def deadlines(clocks: Clocks) -> list[Deadline]:
    """Every stop that can be foreseen, soonest first."""
    found = list(clocks.fixed)
    if limit_s := clocks.max_runtime_s:
        message = f"A server may run for {format_duration(limit_s)} at a time."
        found.append(Deadline(clocks.ready + limit_s, EndReason.MAX_RUNTIME, message, message))
    if idle_s := clocks.idle_s:
        message = f"A server stops after {format_duration(idle_s)} with no work and no input."
        at = max(clocks.active, clocks.ready) + idle_s
        found.append(Deadline(at, EndReason.IDLE, message, message, True, True))
    if clocks.job_end_asked is not None:
        at = max(clocks.job_active, clocks.job_end_asked) + max(
            5, min(JOB_QUIET_S, clocks.notice_s)
        )
        message = "You asked for it to stop when the job ends."
        found.append(Deadline(at, EndReason.USER, message, message, from_heartbeats=True))
    if clocks.reclaim_at is not None:
        message = "Its GPU is unused and others are waiting. Run GPU work to keep it."
        end_detail = "Its GPU was unused, and others were waiting for one."
        found.append(Deadline(clocks.reclaim_at, EndReason.IDLE, message, end_detail))
    return sorted(found, key=lambda deadline: deadline.at)
