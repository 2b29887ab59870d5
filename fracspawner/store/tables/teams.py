"""Teams. Who is in one is `Member.team_id`, and what it has spent is in the ledger."""

from __future__ import annotations

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fracspawner.store.tables.base import SERIAL, Base


class Team(Base):
    """Students of one course who share an allowance."""

    __tablename__ = "teams"

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    allowance: Mapped[int]
    """The most that its members may spend together, grants aside."""
    disbanded_at: Mapped[int | None]
    """The row stays, since entries and leases refer to it."""
