"""What reports need of settings that have changed since."""

from __future__ import annotations

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fracspawner.store.tables.base import SERIAL, Base


class PastDepartment(Base):
    """A department that a course has left. The course was in it from the row before this one."""

    __tablename__ = "past_departments"

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    course_id: Mapped[str] = mapped_column(ForeignKey("courses.id", ondelete="CASCADE"))
    department: Mapped[str]
    left_at: Mapped[int]


class PoolCost(Base):
    """What one of a pool's cards cost the institution, until the pool's next row."""

    __tablename__ = "pool_costs"

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    pool: Mapped[str]
    since_at: Mapped[int]
    """0 for a pool's first cost, which also covers the time before it was set."""
    cost_hour: Mapped[int | None]
    """In millionths of the currency. None once the settings give none."""
    currency: Mapped[str | None]
