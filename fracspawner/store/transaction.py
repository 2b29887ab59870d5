"""What every piece of work on the database is given."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, bindparam, func, select
from sqlalchemy.orm import Session

from fracspawner.errors import Refused
from fracspawner.settings import Settings
from fracspawner.store.tables import Base, Course, Lease, Member
from fracspawner.units import shown

T = TypeVar("T")
Row = TypeVar("Row", bound=Base)
_MEMBER = select(Member).where(
    Member.course_id == bindparam("course"), Member.user == bindparam("user")
)


class RecentResults:
    """Shares between transactions what is costly to work out and may be a few seconds old."""

    _KEPT_S = 5

    def __init__(self) -> None:
        self._kept: tuple[int, dict[Hashable, Any]] = (0, {})

    def get(self, key: Hashable, now: int, work_out: Callable[[], T]) -> T:
        since, results = self._kept
        if abs(now - since) >= self._KEPT_S:
            _, results = self._kept = (now, {})
        if key not in results:
            results[key] = work_out()
        found: T = results[key]
        return found


_LAST_LEASE_NUMBER = select(func.max(Lease.number))


SERVICE_PREFIX = "service/"
"""Begins the name of a hub service. No login has a slash, so it is never taken for a user."""


class Source(StrEnum):
    """Where a change came from."""

    STAFF = "staff"
    SETTINGS = "settings"
    LAUNCH = "launch"
    HUB = "hub"


@dataclass(frozen=True)
class Actor:
    """Whom the audit names for a transaction's changes."""

    source: Source
    name: str | None = None


@dataclass(frozen=True)
class Tx:
    """One transaction, at one instant."""

    db: Session
    settings: Settings
    now: int
    recent: RecentResults = field(default_factory=RecentResults)
    actor: Actor | None = None

    def acting_as(self, actor: Actor) -> Tx:
        return replace(self, actor=actor)

    def all(self, table: type[Row], *where: ColumnElement[bool], order: Any = None) -> list[Row]:
        return list(self.db.scalars(select(table).where(*where).order_by(order)))

    def first(self, table: type[Row], *where: ColumnElement[bool], order: Any = None) -> Row | None:
        return self.db.scalar(select(table).where(*where).order_by(order).limit(1))

    def run(self, query: Select[Any], **values: object) -> list[Any]:
        """The first column of a query's rows. Hot paths keep their queries in constants and pass
        `values`, since building a query costs more than running it."""
        return list(self.db.scalars(query, values).unique())

    def run_first(self, query: Select[T], **values: object) -> T | None:
        return self.db.scalar(query, values)

    def need(self, table: type[Row], key: object) -> Row:
        """The row with this key, or a 404."""
        row = self.db.get(table, key)
        if row is None:
            thing = table.__name__.lower()
            raise Refused(f"no_such_{thing}", f"There is no {thing} {shown(key)}.", 404)
        return row

    def add(self, row: Row) -> Row:
        self.db.add(row)
        self.db.flush()
        return row

    def course(self, course_id: str | None) -> Course | None:
        return None if course_id is None else self.need(Course, course_id)

    def member(self, course_id: str, user: str) -> Member | None:
        return self.run_first(_MEMBER, course=course_id, user=user)

    def next_lease_number(self) -> int:
        return (self.run_first(_LAST_LEASE_NUMBER) or 0) + 1
