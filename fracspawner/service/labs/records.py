"""What staff can change of a lab or a seat: its version, and the audit's record of a change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fracspawner.messages.common import moment
from fracspawner.service.leases.seating import window_of
from fracspawner.service.runtime import audit
from fracspawner.service.runtime.versions import version_of
from fracspawner.store.tables import Lab, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

_AS_STORED = ("title", "profile", "section", "notebook", "exam", "course_pays", "hub_wide")
Values = dict[str, Any]


def _lab_values(lab: Lab) -> Values:
    return {
        **{name: getattr(lab, name) for name in _AS_STORED},
        **lab.sizes,
        "start": moment(lab.start_at),
        "end": moment(lab.end_at),
        "price": lab.rate / MICRO,
        "cancelled": lab.cancelled_at is not None,
    }


def _window_values(lab: Lab, seat: Seat | None) -> Values:
    window = window_of(lab, seat)
    own = seat is not None and seat.own_length_s is not None
    return {"own_window": own, "start": moment(window.start), "end": moment(window.end)}


def own_seats(tx: Tx, lab: Lab) -> dict[str, Seat]:
    """The seats that have a window of their own, by login."""
    seats = tx.all(Seat, Seat.lab_id == lab.id, Seat.own_length_s.is_not(None))
    return {seat.user: seat for seat in seats}


def lab_version(lab: Lab, seats: dict[str, Seat]) -> str:
    """It covers students' own windows too, since changing the lab can change those."""
    own = [(s.id, s.own_start_at, s.own_length_s) for s in seats.values() if s.own_length_s]
    return version_of(_lab_values(lab), lab.staff, sorted(own, key=lambda each: each[0]))


def seat_version(lab: Lab, seat: Seat | None) -> str:
    return version_of(_window_values(lab, seat), lab.start_at, lab.end_at)


def record_new(tx: Tx, lab: Lab) -> None:
    values = {name: value for name, value in _lab_values(lab).items() if value}
    audit.record(tx, "lab.scheduled", course=lab.course_id, subject=f"lab {lab.id}", after=values)
    _record_staff(tx, lab, [])


def record_retries(tx: Tx, lab: Lab, users: Sequence[str]) -> None:
    _record_each(tx, "seat.retried", lab, dict.fromkeys(users, (None, None)))


@contextmanager
def recording(tx: Tx, action: str, labs: Sequence[Lab]) -> Iterator[None]:
    """Record what the block changes of these labs, of their staff and of students' own windows."""
    before = [
        (
            _lab_values(lab),
            lab.staff,
            _window_values(lab, None),
            {user: _window_values(lab, seat) for user, seat in own_seats(tx, lab).items()},
        )
        for lab in labs
    ]
    yield
    for lab, (values, staff, usual, own) in zip(labs, before, strict=True):
        about = {"course": lab.course_id, "subject": f"lab {lab.id}"}
        audit.record(tx, action, before=values, after=_lab_values(lab), **about)
        _record_staff(tx, lab, staff)
        seats = own_seats(tx, lab)
        windows = {
            user: (own.get(user, usual), _window_values(lab, seats.get(user)))
            for user in sorted({*own, *seats})
        }
        _record_each(tx, "seat.changed", lab, windows)


def _record_staff(tx: Tx, lab: Lab, before: Sequence[str]) -> None:
    seated = {
        user: ({"has_seat": user in before}, {"has_seat": user in lab.staff})
        for user in sorted({*before, *lab.staff})
    }
    _record_each(tx, "seat.changed", lab, seated)


def _record_each(tx: Tx, action: str, lab: Lab, by_login: dict[str, Any]) -> None:
    audit.record_each(tx, action, by_login, course=lab.course_id, subject=f"lab {lab.id}")
