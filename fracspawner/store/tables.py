"""The tables. Times are seconds since the epoch, money is micro-credits, and a rate is hourly."""

from __future__ import annotations

from enum import StrEnum
from functools import lru_cache
from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, Integer, MetaData, Text, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from fracspawner.messages.common import CardState, LeaseState
from fracspawner.rules.prices import Shape
from fracspawner.rules.quota import Schedule
from fracspawner.settings import CourseTerms

SERIAL = BigInteger().with_variant(Integer, "sqlite")

SERVING = (LeaseState.STARTING, LeaseState.RUNNING, LeaseState.STOPPING)
"""The states of a lease that has a server."""
PLACED = (LeaseState.HELD, *SERVING)
QUEUED = (LeaseState.WAITING, LeaseState.HELD)
LIVE = (LeaseState.WAITING, *PLACED)
HELD_CARDS = (CardState.REQUESTED, CardState.READY, CardState.DRAINING)


def _sparse(column: str, *before: str) -> Index:
    """Without the rows where it is NULL, or SQLite would search those one by one."""
    present = text(f"{column} IS NOT NULL")
    return Index(None, *before, column, sqlite_where=present, postgresql_where=present)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {
        int: BigInteger,
        str: Text,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
    }


class Fund(Base):
    __tablename__ = "funds"

    id: Mapped[str] = mapped_column(primary_key=True)
    amount: Mapped[int]
    seed: Mapped[int | None]
    """The amount that the settings last gave."""
    spent: Mapped[int] = mapped_column(default=0)


@lru_cache(maxsize=2048)
def _read_terms(text: str) -> tuple[CourseTerms, Schedule]:
    terms = CourseTerms.model_validate_json(text)
    return terms, Schedule(terms.quota, terms.time_zone)


class Course(Base):
    __tablename__ = "courses"

    id: Mapped[str] = mapped_column(primary_key=True)
    terms_json: Mapped[str] = mapped_column(default="{}")
    seed: Mapped[dict[str, Any] | None]
    """What the settings last gave, to tell which of their keys changed."""
    fund_id: Mapped[str | None] = mapped_column(ForeignKey("funds.id"))
    self_enrolling: Mapped[bool] = mapped_column(default=False)
    """It takes everyone, or hub groups, so it can have students who have no row."""
    spent: Mapped[int] = mapped_column(default=0)
    """The sum of its entries, grants aside."""
    booked: Mapped[int] = mapped_column(default=0)
    """Kept for labs, and not yet charged."""
    budget_until: Mapped[int | None]
    """When its budget or its fund runs out at the present rate."""
    due_at: Mapped[int | None] = mapped_column(index=True)
    """When `catch_up` must next act on it: a period or a grant ends, or money runs out."""

    @property
    def terms(self) -> CourseTerms:
        return _read_terms(self.terms_json)[0]

    @property
    def schedule(self) -> Schedule:
        return _read_terms(self.terms_json)[1]

    @property
    def name(self) -> str:
        return self.terms.name or self.id


class Role(StrEnum):
    STUDENT = "student"
    ASSISTANT = "assistant"
    INSTRUCTOR = "instructor"


class Member(Base):
    __tablename__ = "members"

    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id"), primary_key=True)
    user: Mapped[str] = mapped_column(primary_key=True, index=True)
    role: Mapped[str] = mapped_column(default=Role.STUDENT)
    sections: Mapped[list[str]] = mapped_column(default=list)
    source: Mapped[str]
    """`settings`, `staff`, or `hub` for one who is in through a group or `everyone`."""
    dropped: Mapped[bool] = mapped_column(default=False)


def takes_slices(state: str, error: str | None, noisy: bool, cordoned: bool) -> bool:
    return state in (CardState.REQUESTED, CardState.READY) and not (error or noisy or cordoned)


class Card(Base):
    __tablename__ = "cards"

    id: Mapped[str] = mapped_column(primary_key=True)
    pool: Mapped[str]
    state: Mapped[str] = mapped_column(default=CardState.REQUESTED, index=True)
    uuid: Mapped[str | None]
    model: Mapped[str | None]
    vram_mib: Mapped[int | None]
    simulated: Mapped[bool] = mapped_column(default=False)
    context_mib: Mapped[int | None]
    outside_mib: Mapped[int] = mapped_column(default=0)
    """Held by processes in no slice, or by slices beyond their ceilings: not to be leased."""
    agent_address: Mapped[str | None]
    details: Mapped[dict[str, Any]] = mapped_column(default=dict)
    waiting_for: Mapped[str | None]
    error: Mapped[str | None]
    noisy: Mapped[bool] = mapped_column(default=False)
    cordoned: Mapped[bool] = mapped_column(default=False)
    never_came: Mapped[bool] = mapped_column(default=False)
    requested_at: Mapped[int]
    empty_since: Mapped[int | None]
    gone_at: Mapped[int | None] = mapped_column(index=True)

    @property
    def in_service(self) -> bool:
        return takes_slices(self.state, self.error, self.noisy, self.cordoned)


class Lease(Base):
    __tablename__ = "leases"
    __table_args__ = (
        Index(None, "user", "state"),
        Index(None, "user", "number"),
        Index(None, "state", "course_id"),
        Index(None, "state", "card_id"),
        Index(None, "course_id", "ready_at"),
        *map(_sparse, ("seat_id", "lab_stop_at", "restart_by", "claimed_by")),
    )

    number: Mapped[int] = mapped_column(SERIAL, unique=True)
    """Counts up, which orders leases that were made in one second."""
    id: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str]
    user: Mapped[str]
    server_name: Mapped[str] = mapped_column(default="")
    course_id: Mapped[str | None] = mapped_column(ForeignKey("courses.id"))
    options: Mapped[dict[str, Any]] = mapped_column(default=dict)
    claimed_by: Mapped[str | None]
    """The id in the start that took this lease out of the line, so that a retry finds it."""
    seat_id: Mapped[int | None]

    # Copied when it is made.
    profile: Mapped[str]
    profile_name: Mapped[str]
    pool: Mapped[str | None]
    vram_mib: Mapped[int] = mapped_column(default=0)
    compute_bp: Mapped[int] = mapped_column(default=0)
    cpu_milli: Mapped[int | None]
    ram_mib: Mapped[int | None]
    dedicated: Mapped[bool] = mapped_column(default=False)
    priority: Mapped[bool] = mapped_column(default=False)
    burst: Mapped[bool] = mapped_column(default=False)
    image: Mapped[str | None]
    rate: Mapped[int] = mapped_column(default=0)
    idle_s: Mapped[int | None]
    max_runtime_s: Mapped[int | None]
    gpu_idle_s: Mapped[int | None]
    notice_s: Mapped[int]
    grace_s: Mapped[int]

    # Where it runs.
    card_id: Mapped[str | None] = mapped_column(ForeignKey("cards.id"))
    avoided: Mapped[list[str]] = mapped_column(default=list)
    """Cards beside which its server could not run."""
    processes: Mapped[dict[str, Any] | None]

    # Its life.
    created_at: Mapped[int]
    queued_at: Mapped[int | None]
    """Its order in the line."""
    expires_at: Mapped[int | None]
    """While it is waiting or held."""
    ready_at: Mapped[int | None]
    seen_at: Mapped[int | None]
    stopped_at: Mapped[int | None] = mapped_column(index=True)
    ended_at: Mapped[int | None]
    end_reason: Mapped[str | None]
    end_detail: Mapped[str | None]
    stop_at: Mapped[int | None]
    """A stop that was set in advance, for `stop_reason`."""
    stop_reason: Mapped[str | None]
    stop_detail: Mapped[str | None]
    lab_stop_at: Mapped[int | None]
    """The same, set by a lab. It is kept apart because it moves when the lab does."""
    lab_stop_reason: Mapped[str | None]
    lab_stop_detail: Mapped[str | None]
    job_end_asked_at: Mapped[int | None]
    hub_must_stop: Mapped[bool] = mapped_column(default=False)
    """The stop was our decision, and the hub has yet to carry it out."""
    next_options: Mapped[dict[str, Any] | None]
    restart_by: Mapped[int | None]
    """Until then, the server is to be started again with `next_options`."""

    # Its money.
    billed_until: Mapped[int | None]
    charged: Mapped[int] = mapped_column(default=0)
    """The sum of its entries."""
    quota_until: Mapped[int | None]
    quota_reason: Mapped[str | None]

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
        )


class Lab(Base):
    """One date of a scheduled lab."""

    __tablename__ = "labs"
    __table_args__ = (Index(None, "closed_at", "opens_at"),)

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id"), index=True)
    """The course that pays."""
    series: Mapped[int | None]
    """For a weekly lab, the id of its first date."""
    scheduled_by: Mapped[str]
    title: Mapped[str]
    notebook: Mapped[str]
    exam: Mapped[bool]

    profile: Mapped[str]
    sizes: Mapped[dict[str, Any]]
    rate: Mapped[int]
    """Of each seat, copied when it is booked."""
    course_pays: Mapped[bool]
    booked: Mapped[int]
    """Its part of the course's `booked`."""

    section: Mapped[str]
    staff: Mapped[list[str]]
    hub_wide: Mapped[bool]
    hub_users: Mapped[list[str]] = mapped_column(deferred=True)
    """For a hub-wide lab, as the hub last listed them."""

    warm_at: Mapped[int]
    start_at: Mapped[int]
    end_at: Mapped[int]
    cancelled_at: Mapped[int | None]
    opens_at: Mapped[int]
    closes_at: Mapped[int]
    """With `opens_at`, the span of all its windows, students' own included."""
    closed_at: Mapped[int | None]
    """When its last server had gone and its last charge was written."""


class Seat(Base):
    __tablename__ = "seats"
    __table_args__ = (Index(None, "lab_id", "user", unique=True),)

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    lab_id: Mapped[int] = mapped_column(ForeignKey("labs.id"))
    user: Mapped[str] = mapped_column(index=True)
    listed: Mapped[bool] = mapped_column(default=True)
    own_length_s: Mapped[int | None]
    own_start_at: Mapped[int | None]
    """With `own_length_s`, the student's own window. None means the class's start."""

    ready_at: Mapped[int | None]
    """When its first server became ready. A seat that never had one costs nothing."""
    warm_since: Mapped[int | None]
    """The start of the warm-up time that is still to be charged."""
    charged_until: Mapped[int | None]

    asked_at: Mapped[int | None]
    """Set from when the lab asks the hub for a start until the spawner asks for the lease."""
    left_at: Mapped[int | None]
    """When its server was stopped on purpose. The lab does not start it again."""
    absent: Mapped[bool] = mapped_column(default=False)
    """The hub does not know the user."""
    failure: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    retry_at: Mapped[int] = mapped_column(default=0)


class EntryKind(StrEnum):
    CHARGE = "charge"
    SEAT = "seat"
    WARM_UP = "warm_up"
    REFUND = "refund"
    CORRECTION = "correction"
    GRANT = "grant"


class Payer(StrEnum):
    """Whose allowance an entry counts against. All spending counts against the course's budget."""

    USER = "user"
    GRANT = "grant"
    COURSE = "course"


class Entry(Base):
    """One line of the ledger. It is never edited."""

    __tablename__ = "entries"
    __table_args__ = (
        Index(None, "course_id", "user", "counts_at"),
        _sparse("expires_at", "course_id"),
        *map(_sparse, ("grant_id", "seat_id")),
    )

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id"))
    user: Mapped[str | None]
    """None for what a course spends on nobody in particular."""
    kind: Mapped[str]
    amount: Mapped[int]
    """What was spent, so less than zero for a refund. For a grant, what was given, so less than
    zero for what is withdrawn of the one that it corrects."""
    payer: Mapped[str | None]
    """None for a grant."""
    grant_id: Mapped[int | None]
    lease_id: Mapped[str | None] = mapped_column(index=True)
    seat_id: Mapped[int | None]
    corrects_id: Mapped[int | None]
    start_at: Mapped[int | None]
    end_at: Mapped[int | None]
    """With `start_at`, the time that it is for."""
    counts_at: Mapped[int] = mapped_column(index=True)
    """Picks the quota period that it belongs to."""
    written_at: Mapped[int]
    expires_at: Mapped[int | None]
    """For a grant. With none, it lasts as long as the quota schedule."""
    by: Mapped[str | None]
    why: Mapped[str | None]
    key: Mapped[str | None] = mapped_column(unique=True)
    """Makes a request safe to repeat."""


class Alert(Base):
    __tablename__ = "alerts"

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    kind: Mapped[str]
    subject: Mapped[str]
    """With `kind`, what makes two alerts the same one: the id of a card, a lease or a lab."""
    card_id: Mapped[str | None]
    course_id: Mapped[str | None]
    """The course whose staff may see it."""
    message: Mapped[str]
    lease_ids: Mapped[list[str]] = mapped_column(default=list)
    raised_at: Mapped[int]
    cleared_at: Mapped[int | None] = mapped_column(index=True)
