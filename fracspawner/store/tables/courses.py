"""Funds, courses, their members and the ledger."""

from __future__ import annotations

from enum import StrEnum
from functools import lru_cache
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from fracspawner.rules.quota import Schedule
from fracspawner.settings import CourseTerms
from fracspawner.store.tables.base import SERIAL, Base, OfPerson, sparse_index


class Fund(Base):
    __tablename__ = "funds"

    id: Mapped[str] = mapped_column(primary_key=True)
    amount: Mapped[int]
    seed: Mapped[int | None]
    """The amount that the settings last gave."""
    spent: Mapped[int] = mapped_column(default=0)
    runs_out_at: Mapped[int | None] = mapped_column(index=True)
    """At the present rate."""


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
    fund_id: Mapped[str | None] = mapped_column(ForeignKey("funds.id"), index=True)
    fund: Mapped[Fund | None] = relationship()
    self_enrolling: Mapped[bool] = mapped_column(default=False)
    """It takes everyone, or hub groups, so it can have students who have no row."""
    spent: Mapped[int] = mapped_column(default=0)
    """The sum of its entries, grants aside."""
    booked: Mapped[int] = mapped_column(default=0)
    """Kept for labs, and not yet charged."""
    budget_until: Mapped[int | None]
    """When its budget runs out at the present rate."""
    due_at: Mapped[int | None] = mapped_column(index=True)
    """While leases draw on it: when a period or a grant next ends, or the budget runs out."""
    archived_at: Mapped[int | None]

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


class Member(OfPerson, Base):
    __tablename__ = "members"

    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id"), primary_key=True)
    person_id: Mapped[int] = mapped_column(
        BigInteger, ForeignKey("people.id"), primary_key=True, index=True
    )
    role: Mapped[str] = mapped_column(default=Role.STUDENT)
    sections: Mapped[list[str]] = mapped_column(default=list)
    source: Mapped[str]
    """`settings`, `staff`, or `hub` for one who is in through a group or `everyone`."""
    dropped: Mapped[bool] = mapped_column(default=False)
    hub_role: Mapped[str | None]
    """The role that the hub's groups give them."""
    own_role: Mapped[str | None]
    """The role that they were enrolled with, while `hub_role` is higher."""
    hub_sections: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    """Those of `sections` that they have from the hub's groups alone."""
    team_id: Mapped[int | None]
    """It counts only while they are a student, and not dropped."""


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
    TEAM = "team"


class Entry(OfPerson, Base):
    """One line of the ledger. It is never edited."""

    __tablename__ = "entries"
    __table_args__ = (
        Index(None, "course_id", "person_id", "counts_at"),
        sparse_index("expires_at", "course_id"),
        *map(sparse_index, ("grant_id", "seat_id", "corrects_id", "team_id", "by")),
    )

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id"))
    person_id: Mapped[int] = mapped_column(BigInteger, ForeignKey("people.id"), nullable=True)
    """It and `user` are None for what a course spends on nobody in particular."""
    kind: Mapped[str]
    amount: Mapped[int]
    """What was spent, so less than zero for a refund. For a grant, what was given, so less than
    zero for what is withdrawn of the one that it corrects."""
    payer: Mapped[str | None]
    """None for a grant."""
    grant_id: Mapped[int | None]
    team_id: Mapped[int | None]
    """The team that paid or, for a grant with no person, that was given it."""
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
