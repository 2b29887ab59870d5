"""Quotas as they were before each edit, so that a statement's past stays as it was."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fracspawner.store.tables.base import SERIAL, Base


class PastQuota(Base):
    __tablename__ = "past_quotas"

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id", ondelete="CASCADE"), index=True)
    terms: Mapped[dict[str, Any]]
    """The course's `quota` and `time_zone`."""
    replaced_at: Mapped[int]
