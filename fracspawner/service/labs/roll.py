"""Who is in a lab, and when."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import undefer

from fracspawner.rules.labs import Window
from fracspawner.service.leases.seating import window_of
from fracspawner.store.tables import Course, Lab, Member, PersonRow, Role, Seat
from fracspawner.store.transaction import Tx

UNCLOSED = Lab.closed_at.is_(None)
"""Labs that are to come or under way, or whose servers or charges are not yet settled."""
_MEMBERS = select(Member.course_id, Member.user, Member.role, Member.sections, Member.dropped)


def title_of(lab: Lab, course: Course) -> str:
    return lab.title or f"{course.name} lab"


def rate_of(lab: Lab, course: Course) -> int:
    return lab.rate if course.terms.credits else 0


def extra_s(lab: Lab, seat: Seat) -> int:
    """How long a student who starts with the class goes on after its end."""
    window, usual = window_of(lab, seat), window_of(lab)
    return max(0, window.end - usual.end) if window.start == usual.start else 0


def _deleted(tx: Tx, labs: Sequence[Lab]) -> set[str]:
    """Those whom these labs may list, and whose hub accounts were deleted."""
    courses, ids = {lab.course_id for lab in labs}, [lab.id for lab in labs if lab.hub_wide]
    enrolled = select(Member.person_id).where(Member.course_id.in_(courses), ~Member.dropped)
    seated = select(Seat.person_id).where(Seat.lab_id.in_(ids))
    staff = select(PersonRow.id).where(PersonRow.login.in_({x for lab in labs for x in lab.staff}))
    listed = PersonRow.id.in_(enrolled.union(seated, staff))
    return set(tx.run(select(PersonRow.login).where(listed, PersonRow.deleted_at.is_not(None))))


@dataclass
class Roll:
    """A lab with the people who are on its list now. A `Seat` row exists only from the warm-up, or
    for a student with a window of their own."""

    lab: Lab
    course: Course
    listed: frozenset[str]
    seats: dict[str, Seat]
    awaits_class: bool = False
    """Its course has never had a student, as with a copy for next term."""

    @classmethod
    def of(cls, tx: Tx, lab: Lab) -> Roll:
        return cls.of_all(tx, [lab])[0]

    @classmethod
    def of_all(cls, tx: Tx, labs: Sequence[Lab]) -> list[Roll]:
        """With a few queries in all. Labs that are for the same people share their `listed`."""
        courses = {key: tx.need(Course, key) for key in {lab.course_id for lab in labs}}
        seats = defaultdict[int, dict[str, Seat]](dict)
        for seat in tx.all(Seat, Seat.lab_id.in_([lab.id for lab in labs]), order=Seat.id):
            seats[seat.lab_id][seat.user] = seat
        if hub_wide := [lab.id for lab in labs if lab.hub_wide]:
            tx.run(select(Lab).where(Lab.id.in_(hub_wide)).options(undefer(Lab.hub_users)))
        members = defaultdict[str, list[Any]](list)
        for course_id, *member in tx.db.execute(_MEMBERS.where(Member.course_id.in_(courses))):
            members[course_id].append(member)
        deleted = _deleted(tx, labs)

        @cache
        def class_of(course_id: str, section: str, *staff: str) -> frozenset[str]:
            people = set(staff)
            for user, role, sections, dropped in members[course_id]:
                if dropped:
                    people.discard(user)
                elif role == Role.STUDENT and (not section or section in sections):
                    people.add(user)
            return frozenset(people - deleted)

        def listed(lab: Lab) -> frozenset[str]:
            if lab.closed_at is not None:
                return frozenset(user for user, seat in seats[lab.id].items() if seat.listed)
            if lab.hub_wide:
                return frozenset((*lab.hub_users, *lab.staff, *seats[lab.id])) - deleted
            return class_of(lab.course_id, lab.section, *lab.staff)

        taught = {key for key in courses if any(row[1] == Role.STUDENT for row in members[key])}
        return [
            cls(
                lab, courses[lab.course_id], listed(lab), seats[lab.id], lab.course_id not in taught
            )
            for lab in labs
        ]

    @property
    def title(self) -> str:
        return title_of(self.lab, self.course)

    @property
    def rate(self) -> int:
        return rate_of(self.lab, self.course)

    def window(self, user: str) -> Window:
        return window_of(self.lab, self.seats.get(user))

    @property
    def section_is_empty(self) -> bool:
        return bool(self.lab.section) and self.listed <= set(self.lab.staff)

    def groups(self) -> dict[Window, frozenset[str]]:
        """Those on the list, by their windows."""
        own = {user for user, seat in self.seats.items() if seat.own_length_s is not None}
        usual = {window_of(self.lab): self.listed - own if own else self.listed}
        found = defaultdict(frozenset, usual)
        for user in own & self.listed:
            found[self.window(user)] |= {user}
        return found

    def counts_against_quota(self, user: str) -> bool:
        return not (self.lab.course_pays or user in self.lab.staff)

    def note_span(self) -> None:
        """Update the lab's `opens_at` and `closes_at`. Call it after any change of its times."""
        windows = [window_of(self.lab), *(window_of(self.lab, s) for s in self.seats.values())]
        self.lab.opens_at = min(min(window.warm, window.end) for window in windows)
        self.lab.closes_at = max(window.end for window in windows)
