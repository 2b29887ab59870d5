"""Between the spawner and the service, with `Authorization: key <the spawner's key>`.

    POST spawner/offer                 Person        -> Offer
    POST spawner/try                   StartRequest  -> 204       (refuses as admit would)
    POST spawner/admit                 StartRequest  -> Grant
    GET  spawner/leases/ID                           -> Grant     (poll until `place.ready`)
    POST spawner/leases/ID/relocate    Relocation    -> Grant
    POST spawner/leases/ID/ready       Started       -> 204       (the charge begins here)
    POST spawner/leases/ID/stopping                  -> 204       (the charge ends here)
    POST spawner/leases/ID/release     Release       -> 204       (the processes are gone)

Every call is safe to repeat. The spawner keeps `SpawnerState` in its own state under the key
`fracspawner`, where reconciliation reads it through the hub.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from fracspawner.messages.common import (
    EndReason,
    LabView,
    LeaseId,
    LeaseState,
    LineView,
    Message,
    MissedTurn,
)
from fracspawner.messages.devices import Device
from fracspawner.settings import Materials
from fracspawner.settings.values import Cores, Id, Percent, Section, Size
from fracspawner.units import seconds_credits_last
from fracspawner.vendor import Vendor

STATE_KEY = "fracspawner"


class Options(Section):
    """`user_options`. Anyone can forge them, so they only pick among what the service allows."""

    profile: Id | None = None
    """By default, the first included profile."""
    course: Id | None = None
    """It may be left out when only one fits."""
    team_pays: bool = False
    """Spend the allowance of the user's team in that course, and not their own credits."""
    vram_mib: Size | None = None
    compute_bp: Percent | None = None
    cpu_milli: Cores | None = None
    ram_mib: Size | None = None
    priority: bool = False
    wait: bool = False
    """If nothing is free, take a place in the line."""
    meanwhile: Id | None = None
    """With `wait`: an included profile to start while waiting."""
    start_when_ready: bool = False
    """When joining the line: start the server when the turn comes, in place of any free one."""


class Person(Message):
    user: str = Field(min_length=1, max_length=255)
    groups: list[str] | None = None
    """Their hub groups. With None, they count as they were last seen."""
    server_name: str = Field("", max_length=255)
    account: str | None = Field(None, max_length=64)
    """When their hub account was created, as the hub's API writes it. A rename keeps it."""


class StartRequest(Person):
    lease_id: LeaseId
    """Chosen by the caller, anew for each start, so that a retry cannot take a second place."""
    options: dict[str, Any] = Field(default_factory=dict)
    token_digest: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    """The SHA-256 of the server's hub token, so that its heartbeats cost the hub nothing."""


class OtherCard(Message):
    """One more whole card of a lease, on the machine or node of its first."""

    card_id: str
    card_uuid: str | None = None
    details: dict[str, str] = Field(default_factory=dict)


class Place(Message):
    """Where a slice runs. Until it is ready it may change, even to another of the profile's pools,
    and the lease's sizes with it."""

    pool: str
    vendor: Vendor = "nvidia"
    card_id: str | None = None
    """None in a pool that requests a Kubernetes resource directly."""
    ready: bool = False
    """All its cards are there."""
    waiting_for: str | None = None
    """While it is not ready, a sentence for the progress page."""
    card_uuid: str | None = None
    model: str | None = None
    simulated: bool = False
    context_mib: int | None = None
    agent_address: str | None = None
    agent_key: str | None = Field(None, repr=False)
    details: dict[str, str] = Field(default_factory=dict)
    """What the fleet knows of the card, such as its node and its holder."""
    compute_units: str | None = None
    """The slice's part of an AMD card, such as `0-15,32-39`."""
    other_cards: list[OtherCard] = Field(default_factory=list)
    """For a profile with several cards, the rest. The lease's `vram_mib` is that of each."""

    @property
    def card_uuids(self) -> list[str]:
        uuids = (self.card_uuid, *(card.card_uuid for card in self.other_cards))
        return [uuid for uuid in uuids if uuid]


class LeaseGrant(Message):
    """A lease, as the spawner must apply it."""

    lease_id: str
    """Use this id from now on. For a held slice it differs from the one in the request."""
    state: LeaseState
    profile: str
    course: str | None = None
    vram_mib: int = 0
    compute_bp: int | None = None
    """None when the slice is not paced."""
    burst: bool = False
    priority: bool = False
    on_demand: bool = False
    """The slice is not held yet. The library asks for it when code first uses the GPU."""
    parking_mib: int = 0
    """RAM for parked GPU state, to be added to any limit on the server's memory."""
    cpu_milli: int | None = None
    ram_mib: int | None = None
    image: str | None = None
    grace_s: int = 30
    place: Place | None = None
    """None for a profile with no slice."""
    materials: Materials | None = None
    environment: dict[str, str] = Field(default_factory=dict, repr=False)
    """The course's variables."""
    datasets: dict[str, str] = Field(default_factory=dict)
    """The course's, as in its settings."""
    notebook: str | None = None
    """The file that a lab opens, from the materials' folder or else from the home."""


Grant = LeaseGrant
"""The name that subclasses of the spawners were first written against."""


class Relocation(Message):
    why: str = Field(max_length=2000)


class Started(Message):
    """How the agent can tell the lease's processes."""

    root_pid: int | None = None
    cgroup: str | None = None
    pod_uid: str | None = None


class Release(Message):
    failure: str | None = Field(None, max_length=2000)
    """Why the start failed, or that the server exited by itself."""


class SpawnerState(Message):
    lease_id: LeaseId
    profile: str
    cancelled: bool = False
    """True if the start was cancelled. The hub still calls such a server ready until it stops."""
    processes: Started | None = None
    """Saved here too, in case the service misses the call to `ready`."""


class Dial(Message):
    """One resource of a profile. It is fixed where `low` equals `high`."""

    option: Literal["vram", "compute", "cpu", "ram"]
    low: float
    high: float
    default: float
    """In MiB, percent, cores and MiB."""
    price_each: float
    """Credits an hour for each of those units, for the form's preview."""
    last: float | None = None
    """In an offer that replaces a server: the amount that the user has now, or last chose."""


class Overcommit(Message):
    """Shares on a card may sum past 100%. A share of S% is then sure of S - `excess_percent` or of
    `equal_percent`, whichever is more, and never of more than S."""

    excess_percent: float
    equal_percent: float
    """What each gets of a full card on which all are busy, since the driver takes them in turn."""


class CreditPart(Message):
    left: float
    lapses_s: int | None
    """From now. None if it never does."""


class Spendable(Message):
    """What is needed to work out how long credits last at any price."""

    left: float
    """In all. A budget or a fund can make it less than the sum of `parts`."""
    parts: list[CreditPart]
    """In the order in which they lapse, and so are spent."""
    drawn: float = 0
    """The credits an hour that other servers take from the same allowance, such as teammates'."""

    def lasts_s(self, price: float) -> int:
        parts = [(part.left, part.lapses_s) for part in self.parts]
        return seconds_credits_last(price + self.drawn, self.left, parts)


class ClosedCards(Message):
    """Cards of a pool that take no new slices, as when an admin has cordoned them."""

    all_closed: bool
    message: str
    """Why, and who can change that."""


class ProfileOffer(Message):
    profile: str
    name: str
    description: str = ""
    included: bool
    has_slice: bool = False
    on_demand: bool = False
    """Its `price` applies only while code uses the GPU."""
    pool: str | None = None
    """The one that a start would get now or, if none has room, the first."""
    pools: list[str] = Field(default_factory=list)
    """All that it may use, in order of preference."""
    model: str | None = None
    simulated: bool = False
    burst: bool = False
    dedicated: bool = False
    device: Device | None = None
    """What a start would get now."""
    other_devices: list[str] = Field(default_factory=list)
    """The other models that its pools have, in order of preference."""
    dials: list[Dial] = Field(default_factory=list)
    compute_follows_vram: bool = False
    """Then there is no choice of compute: it is the chosen VRAM's part of `card_mib`."""
    card_mib: int | None = None
    price: float = 0
    """Credits an hour with every dial at its default."""
    priority_factor: float | None = None
    """None where priority is not offered. Without `burst`, it applies only to a lease that
    priority puts ahead of somebody."""
    overcommit: Overcommit | None = None
    lasts_s: int | None = None
    """How long until the credits are spent at that price, or lapse. None for no limit."""
    spendable: Spendable | None = None
    free: int | None = None
    """How many such slices could start now."""
    waiting: int = 0
    refusal: str | None = None
    """Why it cannot start now."""
    can_wait: bool = False
    """Nothing is free, but the options `wait` and `meanwhile` would get a place in the line."""
    estimate_s: int | None = None
    """With `can_wait`, a guess at the wait of someone who joined now."""
    closed_cards: ClosedCards | None = None
    """With `can_wait`, if some of the pool's cards are out of service."""
    attach_refusal: str | None = None
    """For an on-demand profile that can start: why its code would get no GPU now."""


class Suggestion(Message):
    """A better size, from the user's measured peaks."""

    profile: str
    vram_mib: int
    message: str


class CourseOffer(Message):
    course: str | None
    """None for someone who is in no course."""
    name: str
    team: str | None = None
    """The name of the team whose allowance would pay."""
    remaining: float | None = None
    """Credits that the user can spend. None for no limit."""
    limited_by: Literal["quota", "budget", "fund"] | None = None
    """Whose credits `remaining` counts: the user's own, or those that the course has left."""
    next_reset: datetime | None = None
    opens: datetime | None = None
    """While the quota allows nothing: when it next allows something."""
    profiles: list[ProfileOffer]
    suggestion: Suggestion | None = None


class LastRun(Message):
    reason: EndReason
    message: str
    """What happened, as a sentence."""
    ended: datetime
    ran_s: int
    charged: float
    profile: str
    course: str | None


class Offer(Message):
    """Everything on the spawn page."""

    courses: list[CourseOffer]
    teams: list[CourseOffer] = Field(default_factory=list)
    """The paid profiles again, with the option `team_pays`, where the user is in a team."""
    last_run: LastRun | None = None
    line: LineView | None = None
    missed_turn: MissedTurn | None = None
    seat: LabView | None = None
    """A lab that is on: any start of the default server takes its seat, whatever the options."""
    next_lab: LabView | None = None
    hub_problem: str | None = None
    """Told to the spawner alone, for admins: why the service cannot use the hub's API."""
