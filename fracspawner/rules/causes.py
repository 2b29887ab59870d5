"""Why a server or a lease ends, and the sentences that say so. Logic reads only the `Cause`."""

from __future__ import annotations

from enum import StrEnum
from typing import Self

from fracspawner.messages.common import EndReason


class Cause(StrEnum):
    """Finer than the API's `EndReason`. The values are stored, and never change."""

    reason: EndReason
    detail: str | None
    """What is added to the reason's sentence, unless the case has a detail of its own."""

    def __new__(cls, value: str, reason: EndReason = EndReason.USER, detail: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.reason, member.detail = value, reason, detail or None
        return member

    ASKED = "asked", EndReason.USER
    THROUGH_HUB = "through_hub", EndReason.USER, "The request came through the hub."
    """The hub does not tell a spawner who asked: the user, an admin, a culler or its own exit."""
    LEFT_LINE = "left_line", EndReason.USER, "The place in the line was given up."
    JOB_ENDED = "job_ended", EndReason.USER, "It was set to stop when the job ends."
    EXITED = "exited", EndReason.USER
    VANISHED = "vanished", EndReason.USER, "It was found to be no longer running."
    START_FAILED = "start_failed", EndReason.START_FAILED
    NO_NODE = "no_node", EndReason.START_FAILED
    """Its pod found no node, in a pool with counted places."""
    IDLE = "idle", EndReason.IDLE
    GPU_UNUSED = (
        "gpu_unused",
        EndReason.IDLE,
        "Its GPU was unused, and others were waiting for one.",
    )
    MAX_RUNTIME = "max_runtime", EndReason.MAX_RUNTIME
    TURN_OVER = "turn_over", EndReason.MAX_RUNTIME
    TURN_CAME = "turn_came", EndReason.USER, "Your turn has come, so it starts again on your slice."
    OVERRUN = "overrun", EndReason.OVERRUN
    CREDITS = "credits", EndReason.CREDITS
    TEAM_CREDITS = "team_credits", EndReason.CREDITS, "The team's shared allowance pays for it."
    LEFT_TEAM = "left_team", EndReason.STAFF, "You are no longer in the team that pays for it."
    QUOTA_RESET = "quota_reset", EndReason.QUOTA_RESET
    BUDGET = "budget", EndReason.BUDGET
    FUND = "fund", EndReason.BUDGET, "The course's fund ran out. Only an admin can add to it."
    STAFF = "staff", EndReason.STAFF
    DRAIN = "drain", EndReason.STAFF, "Its card is being drained."
    CARD_LOST = "card_lost", EndReason.CARD_LOST
    ONTO_SEAT = "onto_seat", EndReason.LAB_START, "It starts again on your seat in the lab."
    EXAM = "exam", EndReason.LAB_START, "It is an exam, in which your seat is all."
    LAB_NEEDS_PLACE = "lab_needs_place", EndReason.LAB_START, "The lab needs its place on the card."
    SEAT_TAKEN = "seat_taken", EndReason.LAB_START
    LAB_END = "lab_end", EndReason.LAB_END
    WAIT_LAPSED = "wait_lapsed", EndReason.EXPIRED
    TURN_LAPSED = "turn_lapsed", EndReason.EXPIRED, "Your slice was not taken in time."
    NO_LONGER_ALLOWED = "no_longer_allowed", EndReason.EXPIRED
    # An on-demand server's slice goes, and the server stays.
    UNUSED = "unused", EndReason.USER, "No process was using the GPU."
    PARKED = "parked", EndReason.USER, "Its GPU state was parked in RAM."
    GIVEN_BACK = "given_back", EndReason.USER, "You gave the GPU back."
    RESIZED = "resized", EndReason.USER, "You changed its size."
    STOPPED_WAITING = "stopped_waiting", EndReason.USER, "The wait ended before its turn."
    SERVER_STOPPED = "server_stopped", EndReason.USER, "Its server stopped."


ON_REQUEST = (Cause.ASKED, Cause.THROUGH_HUB, Cause.JOB_ENDED)
QUOTA_CAUSES = (Cause.CREDITS, Cause.TEAM_CREDITS, Cause.QUOTA_RESET)
LAB_CAUSES = (Cause.ONTO_SEAT, Cause.EXAM, Cause.LAB_NEEDS_PLACE, Cause.LAB_END)
TICKET_CAUSES = (Cause.WAIT_LAPSED, Cause.TURN_LAPSED)

_ADMIN_CAN_RAISE = "Only an admin can raise it."
_WHY_IT_ENDED = {
    EndReason.USER: "You stopped your server.",
    EndReason.IDLE: "Your server was stopped because it was idle.",
    EndReason.CREDITS: "Your server was stopped because your credits ran out.",
    EndReason.BUDGET: (
        f"Your server was stopped because the course's budget ran out. {_ADMIN_CAN_RAISE}"
    ),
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

_WHY_IT_WAS_RELEASED = {
    EndReason.CREDITS: "Your credits ran out.",
    EndReason.BUDGET: f"The course's budget ran out. {_ADMIN_CAN_RAISE}",
    EndReason.QUOTA_RESET: "The quota period ended.",
    EndReason.STAFF: "Staff asked for it.",
}

_WHY_IT_WILL = {
    EndReason.CREDITS: "Your credits run out then.",
    EndReason.BUDGET: f"The course's budget runs out then. {_ADMIN_CAN_RAISE}",
    EndReason.QUOTA_RESET: "The quota period ends then.",
    EndReason.LAB_START: "A lab starts then.",
    EndReason.LAB_END: "The lab ends then.",
    EndReason.CARD_LOST: "Its card is being taken away.",
    EndReason.STAFF: "Staff have asked for it to stop.",
}

_TOLD_BY_DETAIL = (EndReason.USER, EndReason.BUDGET, EndReason.LAB_END)
"""Each one's own sentence fits one cause alone. Its other causes have a detail in place of it."""


def warning(cause: Cause, detail: str | None) -> str:
    """Why a server is going to stop."""
    if cause == Cause.FUND:
        return "The course's fund runs out then. Only an admin can add to it."
    return " ".join(filter(None, (_WHY_IT_WILL.get(cause.reason), detail or cause.detail)))


def end_message(reason: EndReason, detail: str | None) -> str:
    if detail and reason in _TOLD_BY_DETAIL:
        return f"Your server stopped. {detail}"
    return " ".join(filter(None, (_WHY_IT_ENDED[reason], detail)))


def wait_end_message(reason: EndReason, detail: str | None) -> str:
    """Why a lease ended that never had a server."""
    if reason == EndReason.STAFF:
        return " ".join(filter(None, ("Staff ended your wait. Nothing was charged.", detail)))
    return detail if detail and reason == EndReason.USER else end_message(reason, detail)


def release_message(reason: str | None, detail: str | None) -> str:
    """Why an on-demand server's lease ended."""
    why = _WHY_IT_WAS_RELEASED.get(EndReason(reason or EndReason.USER))
    if detail and reason in _TOLD_BY_DETAIL:
        why = None
    return " ".join(filter(None, ("Your slice was released.", why, detail)))
