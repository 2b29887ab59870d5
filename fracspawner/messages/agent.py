"""Between a card's agent and the service, with `Authorization: key <the card's key>`.

    POST cards/ID/report    AgentReport -> AgentOrders

A reading that could not be taken is None, never zero.
"""

from __future__ import annotations

from pydantic import Field, field_validator

from fracspawner.messages.common import Count, Message, Meter

MAX_PROCESSES = 64
"""The most that are reported for one lease."""


class CardReading(Message):
    uuid: str = Field(max_length=100)
    model: str = Field(max_length=200)
    vram_mib: Count
    """What processes can have: the total, less what the driver reserves."""
    simulated: bool = False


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
    slices: list[SliceReading] = Field(default_factory=list, max_length=2000)


class SliceOrder(Message):
    lease_id: str
    key: str = Field(repr=False)
    vram_mib: int
    """0 for a lease that has no place on this card, listed so that stray use can be named."""
    compute_bp: int | None = None
    burst: bool = False
    priority: bool = False
    stop_in_s: float | None = None
    """It is over its ceiling, and is to be told that it will be stopped in this time."""
    root_pid: int | None = None
    cgroup: str | None = None
    pod_uid: str | None = None


class AgentOrders(Message):
    slices: list[SliceOrder] = Field(default_factory=list)
    exit: bool = False
    """The service no longer holds this card."""
    next_report_s: float = 2
