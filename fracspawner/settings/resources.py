"""Settings for what there is to lease: pools, profiles, prices and when servers stop."""

from __future__ import annotations

import json
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from fracspawner.settings.kubernetes import KubernetesPool
from fracspawner.settings.values import (
    Cores,
    CoresSpan,
    Credits,
    Duration,
    Id,
    Limit,
    PercentSpan,
    Section,
    Size,
    SizeSpan,
    Text,
    Vram,
    as_written,
    matching,
)
from fracspawner.vendor import Vendor

MAX_GRACE_S = 900
_SLICE_VARIABLES = ("FRACSPAWNER_", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")


def _not_the_slices(name: str) -> str:
    if name.startswith(_SLICE_VARIABLES):
        raise ValueError("expected another variable, since the slice sets this one")
    return name


def _is_valid_unicode(traits: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        json.dumps(traits, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError("expected text, and got half of a surrogate pair") from None
    return traits


VariableName = Annotated[
    str,
    matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name, such as OMP_NUM_THREADS"),
    AfterValidator(_not_the_slices),
]
VariableValue = Annotated[
    str,
    BeforeValidator(as_written, json_schema_input_type=str | int | bool),
    matching(r"[^\x00\n\ud800-\udfff]*", "one line of text"),
]
ServerPath = Annotated[
    str, matching(r"/([^\s{}]|\{username\})*", "a path in the server, such as /lab or /rstudio")
]


class Pool(Section):
    """Cards of one model, and where to get them."""

    vendor: Vendor = "nvidia"
    """Whose cards they are. [AMD's](amd.md) have not run on a real card."""
    model: Text | None = None
    """The cards' name, or a part of it. On one machine, it picks the pool's cards. With
    `places`, it is what screens call the device."""
    vram_mib: Size | None = None
    """One card's memory, for planning. The agent's reading wins."""
    max_cards: int | None = Field(None, ge=0, le=100_000)
    """The most cards that the pool may hold. On one machine, all that match by default."""
    warm_cards: int = Field(0, ge=0, le=100_000)
    """Empty cards to keep ready, where cards are requested from a cluster."""
    release_after_s: Duration = 600
    """How long a card requested from a cluster may stand empty before it is given back."""
    cpu_milli: Cores | None = None
    """Cores that go with each card. Its slices' `cpu` must fit in them."""
    ram_mib: Size | None = None
    """RAM that goes with each card. Its slices' `ram` must fit in it."""
    volumes: int | None = Field(None, ge=1, le=100_000)
    """How many users' volumes can be attached beside each card."""
    places: int | None = Field(None, ge=1, le=100_000)
    """For a pool that requests a Kubernetes resource directly: how many servers it can run at
    once. It has no holders or agents, and `vram` is what one place has. Leave `vram` out for
    [an NPU or another device](other-devices.md)."""
    cost_hour: float | None = Field(None, ge=0, le=1_000_000)
    """What a card costs the institution each hour, in `currency`, for
    [chargeback](reports.md#chargeback). With `places`, what a place costs while it is taken."""
    kubernetes: KubernetesPool = Field(default_factory=KubernetesPool)

    @property
    def direct(self) -> bool:
        return self.places is not None

    @property
    def measured(self) -> bool:
        """False for [other devices](other-devices.md), whose memory and use nothing reads."""
        return not self.direct or self.vram_mib is not None


class Prices(Section):
    """Credits an hour for each resource, for profiles with a slice and no `price`."""

    vram_gib_hour_micro: Credits = 100_000
    """For each GiB of VRAM."""
    card_compute_hour_micro: Credits = 0
    """For all of a card's time; a share costs its part."""
    cpu_hour_micro: Credits = 0
    """For each core."""
    ram_gib_hour_micro: Credits = 0
    """For each GiB of RAM."""
    priority_factor: float = Field(1.5, ge=1, le=100)
    """What priority multiplies a price by, where it gives something: a place ahead of somebody or,
    with `burst`, first call on idle time."""


class Admission(Section):
    """What a start must satisfy, and how the waiting line works."""

    slices_per_card: int = Field(8, ge=1, le=64)
    """The most slices on one card."""
    servers_per_card: int = Field(25, ge=1, le=500)
    """The most on-demand servers that have one card as their home."""
    slices_per_user: int = Field(1, ge=1, le=64)
    """The most slices that one person may have at once."""
    reserve_mib: Size = 512
    """VRAM on each card that is never leased: for the driver and the agent's probe. Unless you set
    it, it grows on a card whose contexts need more, such as an H100."""
    min_runtime_s: Duration = 300
    """A paid start needs credits for at least this long."""
    hold_s: Duration = 300
    """How long a slice is kept for someone whose turn in the line has come."""
    max_wait_s: Duration = 12 * 3600
    """How long a place in the line lasts."""
    priority_head_start_s: Duration = 1800
    """A priority request joins the line as if it had come this much earlier, so an ordinary one
    that has waited longer is never passed."""
    turn_s: Limit = None
    """While others wait for its place, a slice that has been held this long gets notice and then
    goes; or `never`. An on-demand server loses only the slice. Lab seats have no turn."""
    compute_overcommit: float = Field(1, ge=1, le=16)
    """How many times over a card's compute may be leased. With 2, shares sum to at most 200%, and
    the spawn page shows what each is sure of. VRAM is never overcommitted, nor is an AMD card."""

    @model_validator(mode="after")
    def _no_zero_turn(self) -> Self:
        if self.turn_s == 0:
            raise ValueError("expected a turn above 0, or never")
        return self


class Parking(Section):
    """Moves an idle on-demand process's GPU state to RAM, so that its slice can be given back."""

    enabled: bool = False
    """It then applies only on cards whose agent has parked and woken a process of its own."""
    after_s: Duration = Field(60, ge=1)
    """How long a slice's GPU is idle before it is parked. It is sooner while someone waits."""


class Autostop(Section):
    """When servers stop by themselves. A course or a profile overrides the keys that it sets."""

    idle_s: Limit = 1800
    """Stop after this long with no GPU work, busy kernel, CPU load or input; or `never`."""
    notice_s: Duration = 300
    """How long before a stop the user is warned."""
    max_runtime_s: Limit = 8 * 3600
    """Stop after this long, whatever the server is doing; or `never`."""
    gpu_idle_s: Limit = 1800
    """Remind the user of a paid slice whose GPU has been unused this long, and reclaim it, with
    notice, if others are waiting; or `never`."""
    grace_s: Duration = Field(30, le=MAX_GRACE_S)
    """The time between SIGTERM and SIGKILL, for writing a checkpoint. It is not charged, and is
    at most 15 min."""

    @model_validator(mode="after")
    def _no_zero_limits(self) -> Self:
        if 0 in (self.idle_s, self.max_runtime_s, self.gpu_idle_s):
            raise ValueError("a limit of 0 would stop every server at once; write `never` for none")
        return self

    def overridden_by(self, *others: Autostop | None) -> Autostop:
        changes = {
            name: getattr(other, name)
            for other in others
            if other is not None
            for name in other.model_fields_set
        }
        return self.model_copy(update=changes) if changes else self


class Profile(Section):
    """What a user picks. One with no slice and no `price` is included, and free."""

    name: Text | None = None
    """The title on its card. By default, its key."""
    description: Text = ""
    """A line under the title."""
    pool: Id | list[Id] | None = None
    """Where its slice comes from: a pool, or [several in order of preference](pools.md). It may be
    left out when there is one pool."""
    vram: Vram | None = None
    """A size, a fraction of what a card can lease (`1/8`), or a range `{min, max, default}`."""
    compute_bp: PercentSpan | None = None
    """Percent of the card's time, or a range. By default it follows the share of VRAM."""
    cpu_milli: CoresSpan | None = None
    """Cores, or a range. By default, the spawner's own setting."""
    ram_mib: SizeSpan | None = None
    """RAM, or a range. By default, the spawner's own setting."""
    image: Text | None = None
    """The container image, with Docker or Kubernetes. It wins over the course's."""
    environment: dict[VariableName, VariableValue] = Field(default_factory=dict, repr=False)
    """Variables for its servers, on top of the spawner's. The slice's own cannot be set."""
    default_url: ServerPath | None = None
    """The page that its servers open on, such as `/rstudio`. A lab's notebook wins over it."""
    spawner: Annotated[dict[str, JsonValue], AfterValidator(_is_valid_unicode)] = Field(
        default_factory=dict, repr=False
    )
    """[Traits of the hub's spawner](admin-machine.md#what-else-a-profile-can-set), for its servers
    alone. A mapping is added to the hub's, and any other value replaces it."""
    price_micro: Credits | None = None
    """Credits an hour. By default, the sum of `prices` for what the profile has."""
    on_demand: bool = False
    """Take the slice, and pay for it, only [while code uses the GPU](on-demand.md)."""
    burst: bool = False
    """Let the slice use idle time beyond its share. Timings then vary from day to day."""
    dedicated: bool = False
    """A whole card, with no neighbours."""
    cards: int = Field(1, ge=1, le=16)
    """For a dedicated profile: how many whole cards of one machine or node."""
    priority: bool = True
    """Whether users may ask for priority."""
    restricted: bool = False
    """Offer it only in courses that list it. Otherwise an included profile is open to everyone,
    and any other to every course with no `profiles` list."""
    autostop: Autostop | None = None
    """Overrides the hub's and the course's `autostop`."""

    @property
    def has_slice(self) -> bool:
        return self.vram is not None or self.dedicated or bool(self.pool)

    @property
    def spills(self) -> bool:
        """Whether it has several pools."""
        return isinstance(self.pool, list) and len(self.pool) > 1

    @property
    def included(self) -> bool:
        return not self.has_slice and not self.price_micro

    @property
    def open_to_all(self) -> bool:
        return self.included and not self.restricted

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.dedicated and (self.vram or self.compute_bp):
            raise ValueError("a dedicated profile has a whole card; leave out vram and compute")
        if self.pool == []:
            raise ValueError("expected at least one pool in its list, or no pool at all")
        if isinstance(self.pool, list) and len(set(self.pool)) < len(self.pool):
            raise ValueError("expected each pool once in its list")
        if self.cards > 1 and not self.dedicated:
            raise ValueError("a profile with several cards must be dedicated")
        if self.on_demand and self.vram is None:
            raise ValueError("an on_demand profile needs vram, such as 2GiB, and is not dedicated")
        if self.vram is None and not self.dedicated and (self.compute_bp or self.burst):
            raise ValueError("a profile with compute or burst also needs vram, such as 2GiB")
        return self


class Sharing(Section):
    """How slices share a card, and when sharing is withdrawn."""

    pacing: bool = True
    """Enforce compute shares. Without it, slices have VRAM ceilings alone."""
    context_mib: Size | None = None
    """What each process's CUDA context counts against its slice. By default the agent measures."""
    alert_slowdown: float = Field(50, gt=0, le=10_000)
    """The interference on a card, as percent slowdown, that raises an alert."""
    alert_after_s: Duration = 300
    """How long it must stay above that to raise the alert, and below it to clear it."""
    overrun_margin_mib: Size = 128
    """How far a slice's real use may pass its ceiling and never be an overrun."""
    overrun_grace_s: Duration = 60
    """How long after it is told a slice that stays over is stopped."""
