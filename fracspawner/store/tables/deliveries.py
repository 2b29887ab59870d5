"""What is to be sent to webhooks and mailboxes, and how that went."""

from __future__ import annotations

from enum import StrEnum

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from fracspawner.store.tables.base import SERIAL, Base, sparse_index
from fracspawner.store.tables.cards import Alert


class AlertEvent(StrEnum):
    RAISED = "raised"
    CLEARED = "cleared"
    TEST = "test"


class Delivery(Base):
    """One event for one receiver. It holds no address, login or secret."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "receiver", "tried_at"), sparse_index("due_at"))

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    receiver: Mapped[str]
    """The id of a `Receiver`."""
    event: Mapped[str]
    alert_id: Mapped[int | None] = mapped_column(
        ForeignKey("alerts.id", ondelete="CASCADE"), index=True
    )
    """None for a test."""
    alert: Mapped[Alert | None] = relationship()
    queued_at: Mapped[int]
    due_at: Mapped[int | None]
    """When it is next tried. None once it has been sent or given up."""
    tries: Mapped[int] = mapped_column(default=0)
    tried_at: Mapped[int | None]
    problem: Mapped[str | None]
    """Why the last try failed."""
