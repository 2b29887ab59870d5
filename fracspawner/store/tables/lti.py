"""The learning platform's courses that people have launched the hub from."""

from __future__ import annotations

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from fracspawner.store.tables.base import SERIAL, Base


class PlatformCourse(Base):
    """What LTI calls a context. Several may be linked to one course."""

    __tablename__ = "platform_courses"
    __table_args__ = (UniqueConstraint("platform", "deployment", "context"),)

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    platform: Mapped[str]
    """The issuer with LTI 1.3, and the consumer key with 1.1."""
    deployment: Mapped[str]
    """Empty with LTI 1.1."""
    context: Mapped[str]
    """The platform's id for its course, which is unique only within the deployment."""
    title: Mapped[str]
    course_id: Mapped[str | None] = mapped_column(ForeignKey("courses.id"), index=True)
    may_ask: Mapped[bool] = mapped_column(default=True)
    """An instructor's launch asks for a course. False once it has been linked to any."""
    first_launch_at: Mapped[int]
    members_url: Mapped[str | None]
    """Where the platform lists its members. This and the three below come from a 1.3 launch."""
    client_id: Mapped[str | None]
    resource_link: Mapped[str | None]
    login_claim: Mapped[str | None]
    """The authenticator's `username_key`."""
