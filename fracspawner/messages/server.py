"""Between a user's server and the service, with the server's own hub token.

    POST   leases/ID/heartbeat   Heartbeat    -> Status
    POST   leases/ID/stop        StopRequest  -> 204
    DELETE leases/ID/stop                     -> 204    (withdraws "when the job ends")
    POST   leases/ID/release     GiveBack     -> 204    (on demand: gives the GPU back)
    PUT    leases/ID/slice       Options      -> 204    (on demand: another size, with no restart)
    DELETE leases/ID                          -> 204    (leaves the line)
    GET    users/NAME/offer                   -> Offer  (see `messages.spawner`)
    POST   users/NAME/line       Options      -> LineView

With `?replacing=ID`, the offer is what the user could start once that lease has ended.

The server has `FRACSPAWNER_SERVICE_URL` (ending in `api/`) and `FRACSPAWNER_LEASE_ID` in its
environment. Its owner can forge all that it sends, so nothing here changes a price or a time paid.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from fracspawner.messages.common import (
    Count,
    EndReason,
    LabView,
    LeaseState,
    LineView,
    Message,
    Meter,
    MissedTurn,
    Seconds,
)
from fracspawner.messages.devices import Device


class Heartbeat(Message):
    """Ages, not times, so that the two clocks need not agree."""

    idle_s: Seconds
    """Since the last GPU work, busy kernel, CPU load over half a core, or person's input."""
    job_idle_s: Seconds | None = None
    """The same, without a person's input."""
    gpu_idle_s: Seconds | None = None
    vram_used_mib: Count | None = None
    vram_peak_mib: Count | None = None
    refusals: Count | None = None
    """Out-of-memory errors since the server started."""
    tab_open: bool | None = None
    """Whether a Lab tab is open. Servers of earlier releases do not say."""


class StopRequest(Message):
    when: Literal["now", "job_ends"] = "now"
    then: dict[str, Any] | None = None
    """`user_options` with which to start the same server again. They are checked first."""
    by_guest: bool = False
    """It is asked by a guest in a shared server, so `then` may not cost more than the lease."""


class GiveBack(Message):
    may_end: bool = False
    """Processes that cannot be parked may be ended. Otherwise the request is then refused."""


class Stop(Message):
    """A stop that can be foreseen."""

    at: datetime
    reason: EndReason
    message: str
    warn: bool
    """It is within the notice period."""
    can_keep_running: bool
    """Activity would put it off."""
    notice_s: int | None = None
    """How long before it the user is warned."""


class Notice(Message):
    kind: Literal["gpu_unused", "overrun"]
    message: str


class Sharers(Message):
    """The slice's card and how full it is. It names nobody."""

    model: str | None
    vram_mib: int | None
    slices: int
    leased_mib: int
    leased_percent: float
    simulated: bool


class ComingRelease(Message):
    """A time at which an on-demand server will lose its slice. The server stays."""

    at: datetime
    reason: EndReason
    message: str
    warn: bool
    """It is within the notice period."""
    parks: bool
    """Its processes will be parked. Otherwise those that use the GPU will be ended."""


class OnDemand(Message):
    """Where an on-demand server stands with its slice."""

    state: Literal["detached", "waiting", "attached", "leaving", "parked"]
    message: str | None = None
    """Why it waits, was last refused the slice, or last lost it against its user's will."""
    position: int | None = None
    """In the line for its card, from 1."""
    estimate_s: int | None = None
    """A guess at the rest of its wait."""
    price: float
    """Credits an hour while it is attached."""
    pool: str
    options: dict[str, object]
    """The `user_options` of its slice."""
    attached_s: int
    """For how long it has paid, since the server started."""
    saved: float
    """The credits that the rest of the server's time would have cost."""
    parks_after_s: int | None
    """How long its GPU is idle before it is parked. None where parking is off."""
    parked_mib: int = 0
    declines: str | None = None
    """Why what holds the slice now cannot be parked."""
    release: ComingRelease | None = None


class Status(Message):
    now: datetime
    next_heartbeat_s: float
    lease_id: str
    user: str | None = None
    """Its owner's login, which changes if the hub renames them."""
    state: LeaseState
    end_reason: EndReason | None = None
    end_message: str | None = None
    profile: str
    profile_name: str
    course: str | None
    team: str | None = None
    """The name of the team whose allowance pays. `remaining` is then the team's."""
    course_name: str | None
    vram_mib: int
    compute_percent: float | None
    paced: bool
    burst: bool
    priority: bool
    price: float
    """Credits an hour."""
    charged: float
    remaining: float | None
    """Credits left. None for no limit."""
    paid_until: datetime | None
    next_reset: datetime | None
    stop: Stop | None
    """The stop to count down to."""
    stops: list[Stop] = []
    """Every stop that can be foreseen, soonest first."""
    stop_when_job_ends: bool
    idle_limit_s: int | None
    notice_s: int
    grace_s: int
    notices: list[Notice]
    device: Device | None = None
    """None for a server with no slice."""
    card: Sharers | None
    meter: Meter | None
    line: LineView | None
    missed_turn: MissedTurn | None = None
    """Until the user joins the line again or starts a slice, for half a day at most."""
    lab: LabView | None
    """The lab that this server is a seat of."""
    next_lab: LabView | None
    restarts: bool = False
    """A lab is stopping this server, or will, to start it again on the user's seat."""
    moving_to: str | None = None
    """While it stops for a change of slice, the name of the profile that it is to start on."""
    cpu_profile: str
    """The included profile to go on with after giving the GPU back."""
    on_demand: OnDemand | None = None
    """For such a server, `price` is 0 while it is not attached, `charged` is for all its leases,
    and the sizes are its slice's."""
    page_url: str | None = None
    """The user's own page, with their statement, as a browser reaches it."""
