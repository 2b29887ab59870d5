"""Between a card's agent and the service, with `Authorization: key <the card's key>`.

    POST cards/ID/report    AgentReport -> AgentOrders

A reading that could not be taken is None, never zero.
"""

from __future__ import annotations

from typing import Literal

from pydantic import Field, field_validator

from fracspawner.messages.common import Count, Message, Meter, Seconds
from fracspawner.vendor import Vendor

MAX_PROCESSES = 64
"""The most that are reported for one lease."""


class CardReading(Message):
    uuid: str = Field(max_length=100)
    model: str = Field(max_length=200)
    vram_mib: Count
    """What processes can have: the total, less what the driver reserves."""
    simulated: bool = False
    vendor: Vendor = "nvidia"
    compute_units: Count | None = None
    """How many an AMD card has."""
    compute_unit_step: int = Field(1, ge=1, le=1024)
    """They can be given out only this many at a time."""


class ProcessReading(Message):
    pid: Count
    """As its user sees it: in its own PID namespace."""
    name: str = Field(max_length=100)
    """Its user's to choose."""
    vram_mib: Count | None = None
    on_other_card: bool = False

    @field_validator("name")
    @classmethod
    def _is_one_plain_line(cls, name: str) -> str:
        """The name goes into logs, terminals and the database."""
        return "".join(each if each.isprintable() else "?" for each in name)


class Demand(Message):
    """What an on-demand server's processes have of the card, and ask for. It states how things
    stand, never what has changed, so a report can be lost or repeated."""

    wants: bool = False
    """A process waits for the slice: for its first context, or to wake."""
    holds: bool | None = None
    """A process has a context that is not parked, has been told to go ahead, or still has memory
    by NVML. None while the agent is too new to know."""
    idle_s: Seconds | None = None
    """Since any process that holds the slice last used it."""
    parked_mib: Count = 0
    declines: str | None = Field(None, max_length=300)
    """Why a process that holds the slice cannot be parked."""
    may_move: bool = False
    """A process asks which card to use, and no other has initialised CUDA."""


class SliceReading(Message):
    lease_id: str
    vram_mib: Count | None = None
    """Real use by NVML. For a CPU profile's lease, any use is a stray."""
    counted_mib: Count | None = None
    """What the slice's library says that it holds: 0 if no process of the slice is connected."""
    without_library: list[ProcessReading] = Field(default_factory=list, max_length=MAX_PROCESSES)
    """Its processes that use a GPU without the library, on this card or another."""
    connecting: bool = False
    """One of its processes has not connected, and it is too soon to say that it will not."""
    gpu_percent: float | None = None
    """The share of the card's time that it had since the last report."""
    gpu_idle_s: float | None = None
    """Since its last GPU work. None if none was seen."""
    meter: Meter | None = None
    demand: Demand | None = None
    """Given for each on-demand server that the last orders listed."""


class AgentReport(Message):
    card: CardReading | None = None
    error: str | None = Field(None, max_length=2000)
    """Why the card cannot be served now. It takes the card out of service until it clears."""
    lost: bool = False
    """The card is gone for good."""
    leaving: bool = False
    """The agent was told to exit, and holds the card only until its slices have stopped."""
    context_mib: Count | None = None
    """What one CUDA context takes, as measured."""
    used_mib: Count | None = None
    outside_mib: Count | None = None
    """VRAM held by processes in no slice, CPU profiles' among them, and not by the probe."""
    busy_percent: float | None = None
    throttled: bool | None = None
    interference_percent: float | None = None
    """How much the card's slices are slowed by anything but their own caps."""
    parks: bool | None = None
    """Whether its self-test parked and woke a process. None until that has been tried."""
    parking_problem: str | None = Field(None, max_length=2000)
    slices: list[SliceReading] = Field(default_factory=list, max_length=2000)


class GateOrder(Message):
    """Whether an on-demand server's processes may use the card."""

    state: Literal["detached", "waiting", "refused", "attached", "leaving", "moved"]
    """`refused` answers only the processes that wanted the slice in the report. While `leaving`,
    the lease is over and its place is still taken: those that hold it park or are ended."""
    message: str | None = None
    """For the user, in the terminal or cell of a process that waits, is refused or is ended."""
    park_after_s: float | None = None
    """Processes park once the slice has been idle this long. None: they do not."""
    end_in_s: float | None = None
    """While `leaving`: a process that has not parked by then is ended."""
    card_uuid: str | None = None
    agent_address: str | None = None
    """With `card_uuid`, where a server has `moved` to."""


class SliceOrder(Message):
    lease_id: str
    """For an on-demand server, that of its home lease, whichever lease it is attached under."""
    key: str = Field(repr=False)
    vram_mib: int
    """0 for a lease that has no place on this card, listed so that stray use can be named."""
    compute_bp: int | None = None
    burst: bool = False
    priority: bool = False
    stop_in_s: float | None = None
    """It is over its ceiling, and is to be told that it will be stopped in this time."""
    gate: GateOrder | None = None
    """For an on-demand server. The sizes are then those of its slice, whether or not it has it."""
    card_uuids: list[str] = Field(default_factory=list)
    """For a lease of several whole cards, all of them. It runs without the slice library."""
    root_pid: int | None = None
    cgroup: str | None = None
    pod_uid: str | None = None


class AgentOrders(Message):
    slices: list[SliceOrder] = Field(default_factory=list)
    exit: bool = False
    """The service no longer holds this card."""
    test_parking: bool = False
    """Parking is turned on, so the agent is to run its self-test if it has not yet."""
    next_report_s: float = 2
