"""The record of changes, and of the requests that must not be carried out twice."""

from __future__ import annotations

from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from fracspawner.store.tables.base import SERIAL, Base, sparse_index


class Change(Base):
    """One line of the audit. It is never edited, and names people only by their ids."""

    __tablename__ = "changes"
    __table_args__ = (
        Index(None, "course_id", "id"),
        *map(sparse_index, ("person_id", "by_id")),
    )

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    at: Mapped[int]
    source: Mapped[str]
    by_id: Mapped[int | None] = mapped_column(BigInteger, ForeignKey("people.id"))
    by_service: Mapped[str | None]
    """The hub service whose token made the change."""
    action: Mapped[str]
    course_id: Mapped[str | None]
    """No foreign key, since the record outlasts a course that is deleted."""
    person_id: Mapped[int | None] = mapped_column(BigInteger, ForeignKey("people.id"))
    """Whom the change was about."""
    subject: Mapped[str | None]
    before: Mapped[dict[str, Any] | None]
    after: Mapped[dict[str, Any] | None]


class DoneRequest(Base):
    """A request with an `Idempotency-Key` that has been carried out."""

    __tablename__ = "done_requests"

    digest: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[int] = mapped_column(index=True)
