"""Who is in a lab, and when."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from fracspawner.rules.labs import Window
from fracspawner.service.courses import members
from fracspawner.service.leases.seating import window_of
from fracspawner.store.tables import Course, Lab, Member, Seat
from fracspawner.store.transaction import Tx

UNCLOSED = Lab.closed_at.is_(None)
"""Labs that are to come or under way, or whose servers or charges are not yet settled."""


def title_of(lab: Lab, course: Course) -> str:
    return lab.title or f"{course.name} lab"


def rate_of(lab: Lab, course: Course) -> int:
    return lab.rate if course.terms.credits else 0


@dataclass
class Roll:
    """A lab with the people who are on its list now. A `Seat` row exists only from the warm-up, or
    for a student with a window of their own."""

    lab: Lab
    course: Course
    listed: set[str]
    seats: dict[str, Seat]

    @classmethod
    def of(cls, tx: Tx, lab: Lab) -> Roll:
        course = tx.need(Course, lab.course_id)
        seats = {seat.user: seat for seat in tx.all(Seat, Seat.lab_id == lab.id, order=Seat.id)}
        if lab.closed_at is not None:
            listed = {user for user, seat in seats.items() if seat.listed}
        elif lab.hub_wide:
            listed = {*lab.hub_users, *lab.staff, *seats}
        else:
            listed = {*members.students(tx, course, lab.section or None), *_staff(tx, lab)}
        return cls(lab, course, listed, seats)

    @property
    def title(self) -> str:
        return title_of(self.lab, self.course)

    @property
    def rate(self) -> int:
        return rate_of(self.lab, self.course)

    def window(self, user: str) -> Window:
        return window_of(self.lab, self.seats.get(user))

    def groups(self) -> dict[Window, set[str]]:
        """Those on the list, by their windows."""
        own = {user for user, seat in self.seats.items() if seat.own_length_s is not None}
        found = defaultdict[Window, set[str]](set, {window_of(self.lab): self.listed - own})
        for user in own & self.listed:
            found[self.window(user)].add(user)
        return found

    def counts_against_quota(self, user: str) -> bool:
        return not (self.lab.course_pays or user in self.lab.staff)

    def note_span(self) -> None:
        """Update the lab's `opens_at` and `closes_at`. Call it after any change of its times."""
        windows = [window_of(self.lab), *(window_of(self.lab, s) for s in self.seats.values())]
        self.lab.opens_at = min(min(window.warm, window.end) for window in windows)
        self.lab.closes_at = max(window.end for window in windows)


def _staff(tx: Tx, lab: Lab) -> set[str]:
    rows = (tx.db.get(Member, (lab.course_id, user)) for user in lab.staff)
    return set(lab.staff) - {member.user for member in rows if member and member.dropped}
