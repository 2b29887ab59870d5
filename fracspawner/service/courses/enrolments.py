"""Reads and writes members' rows, for one person or a class in the same few statements. Every
change goes on record here.

A person can be in a course in two ways at once: by an enrolment of their own, and through the hub.
They have the higher role and both ways' sections, and are dropped when neither way is left.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import insert, select, update

from fracspawner.service.billing import ledger
from fracspawner.service.courses import renaming, team_moves
from fracspawner.service.runtime import audit
from fracspawner.store.tables import Course, Member, Role
from fracspawner.store.tables.base import MOST_PARAMETERS, person_ids
from fracspawner.store.transaction import Tx

FROM_HUB = "hub"
_RANKS: list[Role | None] = [None, Role.STUDENT, Role.ASSISTANT, Role.INSTRUCTOR]
_COLUMNS = ("role", "sections", "source", "dropped", "hub_role", "own_role", "hub_sections")
_ROWS = select(Member.user, *(getattr(Member, name) for name in _COLUMNS))


def highest(*roles: Role | None) -> Role | None:
    return max(roles, key=_RANKS.index, default=None)


@dataclass(frozen=True)
class Enrolment:
    own_role: Role | None = None
    source: str = FROM_HUB
    """Who gave `own_role`."""
    own_sections: frozenset[str] = frozenset()
    hub_role: Role | None = None
    hub_sections: frozenset[str] = frozenset()
    """Without those that are in `own_sections`."""

    @classmethod
    def of(cls, row: Any) -> Enrolment:
        """From a `Member`, or from a query's row with its columns."""
        hub_sections = frozenset(row.hub_sections)
        own_sections = frozenset(row.sections) - hub_sections
        if row.dropped:
            return cls(None, row.source, own_sections)
        if row.source == FROM_HUB:
            return cls(None, row.source, own_sections, Role(row.role), hub_sections)
        hub_role = Role(row.hub_role) if row.hub_role else None
        return cls(Role(row.own_role or row.role), row.source, own_sections, hub_role, hub_sections)

    @property
    def role(self) -> Role | None:
        """None for someone who is not in the course."""
        return highest(self.own_role, self.hub_role)

    @property
    def is_staff(self) -> bool:
        return self.role not in (None, Role.STUDENT)

    @property
    def sections(self) -> list[str]:
        return sorted(self.own_sections | self.hub_sections)

    def with_role(self, role: Role, source: str) -> Enrolment:
        if source == FROM_HUB:
            return replace(self, hub_role=role)
        return replace(self, own_role=role, source=source)

    def with_sections(self, sections: Collection[str] | None) -> Enrolment:
        """Those from the hub stay as they are. With None, all do."""
        if sections is None:
            return self
        return replace(self, own_sections=frozenset(sections) - self.hub_sections)

    def with_hub(self, role: Role | None, sections: Collection[str] = ()) -> Enrolment:
        return replace(self, hub_role=role, hub_sections=frozenset(sections) - self.own_sections)

    def without_own_role(self) -> Enrolment:
        return replace(self, own_role=None)

    def columns(self) -> dict[str, Any]:
        return {
            "role": self.role or Role.STUDENT,
            "sections": self.sections,
            "source": FROM_HUB if self.hub_role and not self.own_role else self.source,
            "dropped": self.role is None,
            "hub_role": self.hub_role,
            "own_role": None if self.own_role == self.role else self.own_role,
            "hub_sections": sorted(self.hub_sections),
        }


NOT_ENROLLED = Enrolment()


def read(tx: Tx, course_id: str, users: Collection[str] | None = None) -> dict[str, Enrolment]:
    """Of those of these users who have a row, or of all. Dropped people are included."""
    rows = _ROWS.where(Member.course_id == course_id)
    if users is not None and len(users) <= MOST_PARAMETERS:
        rows = rows.where(Member.user.in_(users))
    found = tx.db.execute(rows)
    return {row.user: Enrolment.of(row) for row in found if users is None or row.user in users}


def save(tx: Tx, course: Course, wanted: Mapping[str, Enrolment]) -> None:
    renaming.make_way(tx, [user for user, each in wanted.items() if each.role])
    known = read(tx, course.id, wanted.keys())
    changes = {
        user: (before, after)
        for user, after in wanted.items()
        if (before := known.get(user, NOT_ENROLLED)) != after and (after.role or user in known)
    }
    # Staff have no quota, so what they ran up so far is charged under the role that they had.
    quota_changes = [user for user, (old, new) in changes.items() if old.is_staff != new.is_staff]
    if quota_changes:
        ledger.settle(tx, course, quota_changes)
    ids = person_ids(tx.db.connection(), changes.keys())
    for statement, exists in ((insert(Member), False), (update(Member), True)):
        rows = [
            {"course_id": course.id, "person_id": ids[user], **after.columns()}
            for user, (_, after) in changes.items()
            if (user in known) == exists
        ]
        if rows:
            tx.db.execute(statement.execution_options(render_nulls=True), rows)
    if quota_changes:
        ledger.forecast(tx, course, quota_changes)
    _record(tx, course, changes)
    no_longer_students = {
        user for user, (old, new) in changes.items() if old.role == Role.STUDENT != new.role
    }
    team_moves.take_out(tx, course, no_longer_students)


def _record(tx: Tx, course: Course, changes: Mapping[str, tuple[Enrolment, Enrolment]]) -> None:
    by_action: dict[str, dict[str, tuple[audit.Values, audit.Values]]] = {}
    for user, pair in changes.items():
        before, after = ({"role": x.role, "sections": x.sections} if x.role else None for x in pair)
        if before != after:
            verb = "enrolled" if before is None else "dropped" if after is None else "edited"
            by_action.setdefault(f"member.{verb}", {})[user] = (before, after)
    for action, by_login in by_action.items():
        audit.record_each(tx, action, by_login, course=course.id)
