"""Cards, and alerts about them and about labs."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

from sqlalchemy import false
from sqlalchemy.orm import Mapped, mapped_column

from fracspawner.messages.common import CardState
from fracspawner.store.tables.base import SERIAL, Base, sparse_index

HELD_CARDS = (CardState.REQUESTED, CardState.READY, CardState.DRAINING)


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
    compute_units: Mapped[int | None]
    """How many an AMD card has."""
    compute_unit_step: Mapped[int | None]
    """They are given out this many at a time."""
    outside_mib: Mapped[int] = mapped_column(default=0)
    """Held by processes in no slice, or by slices beyond their ceilings: not to be leased."""
    agent_address: Mapped[str | None]
    details: Mapped[dict[str, Any]] = mapped_column(default=dict)
    waiting_for: Mapped[str | None]
    error: Mapped[str | None]
    noisy: Mapped[bool] = mapped_column(default=False)
    cordoned: Mapped[bool] = mapped_column(default=False)
    never_came: Mapped[bool] = mapped_column(default=False)
    group_id: Mapped[str | None]
    """Shared by cards that were requested together, to be on one node."""
    traded_in: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It is to go back to the cluster, to make room for such a group, and takes nothing new."""
    requested_at: Mapped[int]
    came_at: Mapped[int | None]
    """When it was first read, and so began to be paid for. Old rows have none."""
    empty_since: Mapped[int | None]
    gone_at: Mapped[int | None] = mapped_column(index=True)

    @property
    def in_service(self) -> bool:
        return takes_slices(self.state, self.error, self.noisy, self.cordoned)


class Announcement(StrEnum):
    """What an alert's receivers have yet to be told."""

    RAISING = "raising"
    CLEARING = "clearing"


class Alert(Base):
    __tablename__ = "alerts"
    __table_args__ = (sparse_index("to_announce"),)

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
    to_announce: Mapped[str | None]
    """An `Announcement`. None once all is told, and for an alert of a release that sent none."""
