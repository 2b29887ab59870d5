"""Labs and their seats."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from fracspawner.store.tables.base import SERIAL, Base, OfPerson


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
    split: Mapped[dict[str, Any] | None]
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
    planned_end_at: Mapped[int | None]
    """If staff ended it early, when it would have ended."""
    cancelled_at: Mapped[int | None]
    opens_at: Mapped[int]
    closes_at: Mapped[int]
    """With `opens_at`, the span of all its windows, students' own included."""
    closed_at: Mapped[int | None]
    """When its last server had gone and its last charge was written."""


class Seat(OfPerson, Base):
    __tablename__ = "seats"
    __table_args__ = (Index(None, "lab_id", "person_id", unique=True), Index(None, "person_id"))

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    lab_id: Mapped[int] = mapped_column(ForeignKey("labs.id"))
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
    """The user must log in first: the hub does not know them, or their login has expired."""
    failure: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    retry_at: Mapped[int] = mapped_column(default=0)
