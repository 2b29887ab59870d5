"""Servers, their leases, tickets for the line, and deadlines."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from fracspawner.messages.common import LeaseState
from fracspawner.rules.causes import Cause
from fracspawner.rules.prices import Shape
from fracspawner.store.tables.base import SERIAL, Base, OfPerson, sparse_index

SERVING = (LeaseState.STARTING, LeaseState.RUNNING, LeaseState.STOPPING)
"""The states of a lease that has a server, or is attached to one."""
PLACED = (LeaseState.HELD, *SERVING)
QUEUED = (LeaseState.WAITING, LeaseState.HELD)
LIVE = (LeaseState.WAITING, *PLACED)


class ServerState(StrEnum):
    """A server moves down this list, and may skip states."""

    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    ENDED = "ended"


NOT_ENDED = (ServerState.STARTING, ServerState.RUNNING, ServerState.STOPPING)


class Deadline(Base):
    """A time at which one server or one lease will end, and why."""

    __tablename__ = "deadlines"
    __table_args__ = tuple(map(sparse_index, ("server_id", "lease_id")))

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    server_id: Mapped[str | None] = mapped_column(ForeignKey("servers.id"))
    lease_id: Mapped[str | None] = mapped_column(ForeignKey("leases.id"))
    at: Mapped[int] = mapped_column(index=True)
    cause: Mapped[str]
    detail: Mapped[str | None]


class WithDeadlines:
    @declared_attr
    def deadlines(cls) -> Mapped[list[Deadline]]:
        return relationship(Deadline, cascade="all, delete-orphan", order_by=Deadline.id)

    def deadline(self, *causes: Cause) -> Deadline | None:
        return next((each for each in self.deadlines if each.cause in causes), None)

    def set_deadline(
        self, at: int, cause: Cause, detail: str | None = None, replacing: tuple[Cause, ...] = ()
    ) -> None:
        """It takes the place of one for the same cause, or for one of those in `replacing`."""
        if (deadline := self.deadline(cause, *replacing)) is None:
            self.deadlines.append(deadline := Deadline())
        deadline.at, deadline.cause, deadline.detail = at, cause, detail

    def drop_deadlines(self, *causes: Cause) -> None:
        self.deadlines = [each for each in self.deadlines if each.cause not in causes]


class Server(OfPerson, WithDeadlines, Base):
    """One run of one Jupyter server. Its id is that of its first lease."""

    __tablename__ = "servers"
    __table_args__ = (
        Index(None, "person_id", "state"),
        *map(sparse_index, ("restart_by", "claimed_by")),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    claimed_by: Mapped[str | None]
    """The id in the start that took a lease out of the line, so that a retry finds this server."""
    processes: Mapped[dict[str, Any] | None]
    leases: Mapped[list[Lease]] = relationship(back_populates="server", order_by="Lease.number")

    # Copied when it starts.
    idle_s: Mapped[int | None]
    max_runtime_s: Mapped[int | None]
    gpu_idle_s: Mapped[int | None]
    notice_s: Mapped[int]
    grace_s: Mapped[int]

    ready_at: Mapped[int | None]
    seen_at: Mapped[int | None]
    job_end_asked_at: Mapped[int | None]
    end_cause: Mapped[str | None]
    hub_must_stop: Mapped[bool] = mapped_column(default=False)
    """The stop was our decision, and the hub has yet to carry it out."""
    next_options: Mapped[dict[str, Any] | None]
    restart_by: Mapped[int | None]
    """Until then, it is to be started again with `next_options`."""

    @property
    def lease(self) -> Lease:
        """The one that it runs under. For an on-demand server, its home lease."""
        return self.leases[-1]


class Ticket(Base):
    """A place in the line. Its lease is what is wanted, and once that is `held`, what is kept."""

    __tablename__ = "tickets"

    lease_id: Mapped[str] = mapped_column(ForeignKey("leases.id"), primary_key=True)
    queued_at: Mapped[int]
    """Its order in the line."""
    for_restart_of: Mapped[str | None]
    """The name of a server that is changing slice. Such a ticket is held from the start."""
    absent: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Its user has shown no sign of life lately. Whoever is present is served first."""
    starts_server: Mapped[str | None]
    """The name of the server that the service is to start when the turn comes."""
    missed: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Its turn came, and lapsed."""


class Lease(OfPerson, WithDeadlines, Base):
    """One stretch in which a place is held and a rate is paid."""

    __tablename__ = "leases"
    __table_args__ = (
        Index(None, "person_id", "state"),
        Index(None, "person_id", "number"),
        Index(None, "state", "course_id"),
        Index(None, "state", "card_id"),
        Index(None, "course_id", "ready_at"),
        *map(sparse_index, ("seat_id", "server_id", "home_id", "team_id")),
    )

    number: Mapped[int] = mapped_column(SERIAL, unique=True)
    """Counts up, which orders leases that were made in one second."""
    id: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(default=LeaseState.WAITING)
    course_id: Mapped[str | None] = mapped_column(ForeignKey("courses.id"))
    team_id: Mapped[int | None]
    """The team whose allowance pays, in place of the user's own."""
    seat_id: Mapped[int | None]
    server_id: Mapped[str | None] = mapped_column(ForeignKey("servers.id"))
    server: Mapped[Server | None] = relationship(back_populates="leases")
    ticket: Mapped[Ticket | None] = relationship()

    # What was chosen, copied when it is made.
    options: Mapped[dict[str, Any]] = mapped_column(default=dict)
    profile: Mapped[str]
    profile_name: Mapped[str]
    pool: Mapped[str | None]
    """Where its place is. While it waits, any of its profile's pools may yet serve it."""
    preferred_pool: Mapped[str | None]
    """The first of its profile's pools, if that has several."""
    cards: Mapped[int] = mapped_column(default=1, server_default="1")
    """How many whole cards it has. The VRAM and compute are those of each."""
    vram_mib: Mapped[int] = mapped_column(default=0)
    compute_bp: Mapped[int] = mapped_column(default=0)
    cpu_milli: Mapped[int | None]
    ram_mib: Mapped[int | None]
    dedicated: Mapped[bool] = mapped_column(default=False)
    priority: Mapped[bool] = mapped_column(default=False)
    burst: Mapped[bool] = mapped_column(default=False)
    image: Mapped[str | None]
    rate: Mapped[int] = mapped_column(default=0)
    priority_extra: Mapped[int] = mapped_column(default=0, server_default="0")
    """What is added to the rate if priority gets it a place ahead of somebody."""
    went_ahead: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Priority did so, and `rate` includes `priority_extra`."""

    # For a GPU on demand. `service/leases/attachments.py` explains the terms.
    on_demand: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It is a home lease. Its VRAM and compute are what its attachments take, and it takes none."""
    attach_rate: Mapped[int] = mapped_column(default=0, server_default="0")
    """What a home's attachments pay. Its own `rate` is 0."""
    saved_offset: Mapped[int] = mapped_column(default=0, server_default="0")
    """What a home saved at its earlier prices, less what that time would save at `attach_rate`."""
    parking_mib: Mapped[int] = mapped_column(default=0, server_default="0")
    """RAM that is kept for a home's parked state, beside its `ram_mib`."""
    first_card_id: Mapped[str | None]
    """For a home that has moved, the card that its server's limits name."""
    home_id: Mapped[str | None]
    """It is an attachment of the server with this home lease."""
    turn_began_at: Mapped[int | None]
    """For an attachment that took another's place in a change of size: when the first began."""

    card_id: Mapped[str | None] = mapped_column(ForeignKey("cards.id"))
    other_card_ids: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    """With several cards, those beside `card_id`."""
    compute_units: Mapped[str | None]
    """Its part of an AMD card, such as `0-15,32-39`."""
    avoided: Mapped[list[str]] = mapped_column(default=list)
    """Cards beside which its server could not run."""

    created_at: Mapped[int]
    placed_at: Mapped[int | None]
    """When it was given its place, which ended its wait. Attachments and old rows have none."""
    ready_at: Mapped[int | None]
    stopped_at: Mapped[int | None] = mapped_column(index=True)
    ended_at: Mapped[int | None]
    end_reason: Mapped[str | None]
    end_detail: Mapped[str | None]
    billed_until: Mapped[int | None]
    charged: Mapped[int] = mapped_column(default=0)
    """The sum of its entries."""

    # What was measured, rolled up.
    vram_peak_mib: Mapped[int | None]
    refusals: Mapped[int] = mapped_column(default=0)
    sampled_s: Mapped[int] = mapped_column(default=0)
    vram_used_mib_s: Mapped[int] = mapped_column(default=0)
    """VRAM in use, summed over `sampled_s`."""
    saved_ms: Mapped[int | None] = mapped_column(index=True)
    """The card time that sharing saved, once it has ended."""

    @property
    def shape(self) -> Shape:
        return Shape(
            self.vram_mib,
            self.compute_bp,
            self.cpu_milli,
            self.ram_mib,
            self.dedicated,
            self.priority,
            self.on_demand,
            self.parking_mib,
            self.cards,
        )

    @property
    def card_ids(self) -> list[str]:
        return [self.card_id, *self.other_card_ids] if self.card_id else []

    @property
    def price(self) -> int:
        """The rate at which its slice is paid for, while it has that."""
        return self.attach_rate if self.on_demand else self.rate

    def set_price(self, rate: int) -> None:
        self.rate, self.attach_rate = (0, rate) if self.on_demand else (rate, 0)

    def set_went_ahead(self, went_ahead: bool) -> None:
        """Only before its charge begins."""
        self.rate += self.priority_extra * (went_ahead - self.went_ahead)
        self.went_ahead = went_ahead

    def lower_price(self, rate: int, priority_extra: int) -> None:
        """A lease that has not begun pays the lower of what it was promised and today's price."""
        went_ahead = self.went_ahead
        self.set_went_ahead(False)
        self.set_price(min(self.price, rate))
        self.priority_extra = min(self.priority_extra, priority_extra)
        self.set_went_ahead(went_ahead)

    @property
    def only_card(self) -> str | None:
        """An attachment can be placed on its home card alone."""
        return self.card_id if self.home_id else None


SHAPE_COLUMNS = (
    *(Lease.vram_mib, Lease.compute_bp, Lease.cpu_milli, Lease.ram_mib, Lease.dedicated),
    *(Lease.priority, Lease.on_demand, Lease.parking_mib, Lease.cards),
)
"""In the order of `Shape`'s fields."""
