"""Names and messages that several conversations share."""

from __future__ import annotations

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Literal, overload

from pydantic import BaseModel, ConfigDict, Field

from fracspawner.messages.reasons import Reason

SERVICE_NAME = "fracspawner"
FRESH_LOGIN_VARIABLE = "FRACSPAWNER_STARTS_NEED_FRESH_LOGIN"
"""Set for the service if the hub starts no server for a user whose login has expired."""
STAFF_SCOPE = "custom:fracspawner:staff"
"""Every person has this scope and no server's token does. Staff routes need it, and a role."""
METRICS_SCOPE = "custom:fracspawner:metrics"
"""For Prometheus: it gives the metrics and nothing else."""

LeaseId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]


class Message(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)


class LeaseState(StrEnum):
    """A lease moves down this list, and may skip states. It goes back only from `held` to
    `waiting`, when its user is away and someone who is present needs the place."""

    WAITING = "waiting"
    """In the line, with no place."""
    HELD = "held"
    """Its turn has come, and a place is kept until the user starts."""
    STARTING = "starting"
    RUNNING = "running"
    """The hub has called the server ready. Only this state costs."""
    STOPPING = "stopping"
    """The stop was asked for. The place is taken until the processes are gone."""
    ENDED = "ended"


class EndReason(StrEnum):
    USER = "user"
    IDLE = "idle"
    CREDITS = "credits"
    BUDGET = "budget"
    MAX_RUNTIME = "max_runtime"
    QUOTA_RESET = "quota_reset"
    LAB_START = "lab_start"
    LAB_END = "lab_end"
    OVERRUN = "overrun"
    CARD_LOST = "card_lost"
    START_FAILED = "start_failed"
    EXPIRED = "expired"
    STAFF = "staff"


class CardState(StrEnum):
    REQUESTED = "requested"
    READY = "ready"
    DRAINING = "draining"
    GONE = "gone"


class Refusal(Message):
    reason: str = Field(examples=[reason.value for reason in Reason])
    """A name for programs, such as `no_credits`. A later release may add others."""
    message: str
    """A sentence that says what to do."""


class Meter(Message):
    """How much others slowed one slice over the last minutes. It names nobody."""

    level: Literal["steady", "noticeable", "noisy", "unknown"] = "unknown"
    slowdown_percent: float | None = None
    """Against the same job alone under the same cap. Given for GPU-bound work alone."""
    spread_percent: float | None = None
    """How much the slowdown varied."""
    window_s: float = 0
    cause: Literal["cap", "slices", "outside", "throttled"] | None = None
    """What held the work back most."""
    causes: dict[str, float] = Field(default_factory=dict)
    """For each cause, the percent of the slice's working time that it took."""
    received_percent: float | None = None
    """The share of the card's time that the slice really had."""
    recent_level: Literal["steady", "noticeable", "noisy", "unknown"] = "unknown"
    """The level over the last few seconds, for marking single runs."""


class LineView(Message):
    """A user's place in the waiting line."""

    lease_id: str
    profile: str
    profile_name: str
    course: str | None
    options: dict[str, object]
    """The `user_options` that take the slice once it is held."""
    price: float
    """Credits an hour once it runs, priority included. While it waits, this is the most that it
    will cost, since priority is free if it turns out to put the user ahead of nobody."""
    position: int
    """From 1; 0 once the turn has come."""
    absent_ahead: int = 0
    """How many of those ahead are away, and so do not hold the user up."""
    held_until: datetime | None
    estimate_s: int | None = None
    """A guess at the rest of the wait. None once the turn has come, or with nothing to go by."""
    start_when_ready: bool = False
    """The service starts the server when the turn comes."""


class MissedTurn(Message):
    """A slice that was held for a user, who did not take it in time."""

    at: datetime
    """When the turn lapsed."""
    profile_name: str
    options: dict[str, object]
    """The `user_options` with which to join the line again."""


class LabView(Message):
    """A lab as one of its students sees it."""

    id: int
    title: str
    course: str
    profile: str
    start: datetime
    end: datetime
    exam: bool = False
    cost: float = 0
    """What the seat takes from their quota, if that can cover it."""


@overload
def moment(epoch_s: float) -> datetime: ...
@overload
def moment(epoch_s: float | None) -> datetime | None: ...
def moment(epoch_s: float | None) -> datetime | None:
    return None if epoch_s is None else datetime.fromtimestamp(epoch_s, UTC)
