"""Labs as one user meets them: when starting a server, on the spawn page and in Lab."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from fracspawner.errors import Refused
from fracspawner.messages.common import LabView, LeaseState, moment
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Person, StartRequest
from fracspawner.rules.causes import LAB_CAUSES, Cause
from fracspawner.rules.labs import Window
from fracspawner.service.courses import members
from fracspawner.service.labs import money, places, spilling
from fracspawner.service.labs.live_leases import LiveLeases
from fracspawner.service.labs.roll import UNCLOSED, Roll, rate_of, title_of
from fracspawner.service.leases import lifecycle, line
from fracspawner.service.leases.choice import Choice
from fracspawner.service.leases.seating import is_open, window_of
from fracspawner.store.tables import QUEUED, Course, Lab, Lease, Member, Role, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

_ASKED_LASTS_S = 300
_ASKED = select(Seat).where(Seat.user == bindparam("user"), Seat.asked_at.is_not(None))
_TIMELY = UNCLOSED & (Lab.closes_at > bindparam("now")) & (Lab.opens_at <= bindparam("opened_by"))
_ANY_TIMELY = select(Lab.id).where(_TIMELY).limit(1)
_EVER = 2**62


class Attendance(NamedTuple):
    window: Window
    lab: Lab
    seat: Seat | None


def labs_of(
    tx: Tx, user: str, groups: Collection[str] | None = None, on_now: bool = False
) -> list[Attendance]:
    """The user's labs that are not over, soonest first."""
    when = {"now": tx.now, "opened_by": tx.now if on_now else _EVER}
    if tx.run_first(_ANY_TIMELY, **when) is None:
        return []
    roles = {course.id: role for course, role in members.courses_of(tx, user, groups)}
    # Admins have seats in courses that they are not in.
    seated = Lab.id.in_(select(Seat.lab_id).where(Seat.user == user))
    rows = tx.db.execute(
        select(Lab, Seat)
        .outerjoin(Seat, (Seat.lab_id == Lab.id) & (Seat.user == user))
        .where(_TIMELY, Lab.course_id.in_(roles) | Lab.hub_wide | seated),
        when,
    )
    found = []
    for lab, seat in rows:
        window = window_of(lab, seat)
        begun = seat is not None and seat.ready_at is not None and is_open(lab, seat, tx.now)
        timely = window.holds_place(tx.now) if on_now else tx.now < window.end
        if timely and (begun or _is_listed(tx, lab, user, roles.get(lab.course_id))):
            found.append(Attendance(window, lab, seat))
    return sorted(found, key=lambda attending: (attending.window.start, attending.lab.id))


def _is_listed(tx: Tx, lab: Lab, user: str, role: Role | None) -> bool:
    if lab.hub_wide or (role == Role.STUDENT and not lab.section):
        return True
    member = tx.member(lab.course_id, user)
    if user in lab.staff:
        return member is None or not member.dropped
    return role == Role.STUDENT and member is not None and lab.section in member.sections


def _to_take(tx: Tx, person: Person, replacing: Lease | None = None) -> Attendance | None:
    """The seat that a start of the default server would take."""
    if person.server_name or not (found := labs_of(tx, person.user, person.groups, on_now=True)):
        return None
    live = LiveLeases(
        tx, Lease.user == person.user, Lease.id != (replacing.id if replacing else "")
    )
    found = [attending for attending in found if not live.own_slice(attending.lab, person.user)]
    return min(found, key=lambda t: not (t.seat and t.seat.asked_at), default=None)


def _queued(tx: Tx, seat: Seat | None) -> Lease | None:
    return tx.first(Lease, Lease.seat_id == seat.id, Lease.state.in_(QUEUED)) if seat else None


def take_seat(tx: Tx, request: StartRequest) -> Lease | Refused | None:
    """The lease of the user's seat, whatever the options. None if this start takes no seat."""
    if request.server_name:
        return None
    attending = _to_take(tx, request)
    lease = _start_seat(tx, request, attending) if attending else None
    asked = tx.run(_ASKED, user=request.user)
    ours = any((seat.asked_at or 0) > tx.now - _ASKED_LASTS_S for seat in asked)
    for seat in asked:
        seat.asked_at = None
    if lease is None and ours:
        # The lab asked for this start, which would now run on the student's options and credits.
        return Refused(
            Reason.NO_SEAT, "The lab's seat was withdrawn. Start your server again.", 409
        )
    return lease


def _start_seat(tx: Tx, request: StartRequest, attending: Attendance) -> Lease | None:
    window, lab, seat = attending
    if not lab.hub_wide and request.user not in lab.staff:
        members.note_arrival(tx, tx.need(Course, lab.course_id), request.user)
    seat = seat or tx.add(Seat(lab_id=lab.id, user=request.user))
    try:
        lease = _queued(tx, seat) or places.new_lease(tx, lab, seat, places.choice_of(tx, lab))
    except Refused:
        return None
    if not spilling.has_several_pools(tx, lab):
        places.Placer(tx).place(lease)
    elif lease.state == LeaseState.WAITING or lease.pool not in (lab.split or ()):
        spilling.place_seats(tx, Roll.of(tx, lab), places.Placer(tx))
    if lease.state != LeaseState.HELD:
        return None
    for restart_of, ticket in line.tickets_of(tx, seat.user).items():
        if restart_of in (None, request.server_name):
            lifecycle.end(tx, ticket, Cause.SEAT_TAKEN)
    lifecycle.start(tx, lease, request.server_name, request.lease_id)
    lease.set_deadline(window.end, Cause.LAB_END, replacing=LAB_CAUSES)
    seat.listed = seat.listed or seat.ready_at is None
    seat.left_at, seat.absent = None, False
    return lease


def check_no_exam(labs_now: list[Attendance], user: str, choice: Choice) -> None:
    """For a choice with a slice. During an exam, its course gives a student only the seat."""
    for _, lab, _ in labs_now:
        if (
            lab.exam
            and choice.course
            and lab.course_id == choice.course.id
            and user not in lab.staff
        ):
            message = f"{title_of(lab, choice.course)} is an exam. Use your seat in it."
            raise Refused(Reason.EXAM, message, 403)


def check_may_change(tx: Tx, person: Person, current: Lease) -> None:
    """Refuse to restart a server on another profile when it would come back on a seat."""
    if view := seat_view(tx, person, current):
        message = f"{view.title} is on, so your server would start on its seat. Change after it."
        raise Refused(Reason.IN_LAB, message, 409)


def moves_onto_seat(lease: Lease) -> bool:
    stopped_for_it = lease.server is not None and lease.server.end_cause == Cause.ONTO_SEAT
    return stopped_for_it or lease.deadline(Cause.ONTO_SEAT) is not None


def notebook_of(tx: Tx, lease: Lease) -> str | None:
    attending = _attendance_of(tx, lease)
    return (attending.lab.notebook or None) if attending else None


def _attendance_of(tx: Tx, lease: Lease) -> Attendance | None:
    if lease.seat_id is None:
        return None
    seat = tx.need(Seat, lease.seat_id)
    lab = tx.need(Lab, seat.lab_id)
    return Attendance(window_of(lab, seat), lab, seat)


def view(tx: Tx, user: str, attending: Attendance) -> LabView:
    window, lab, _ = attending
    course = tx.need(Course, lab.course_id)
    rate = 0 if lab.course_pays or user in lab.staff else rate_of(lab, course)
    return LabView(
        id=lab.id,
        title=title_of(lab, course),
        course=course.id,
        profile=lab.profile,
        start=moment(window.start),
        end=moment(window.end),
        exam=lab.exam,
        cost=money.price(rate, window.start, window.end) / MICRO,
    )


def lab_view(tx: Tx, lease: Lease) -> LabView | None:
    """The lab that a lease is a seat of."""
    attending = _attendance_of(tx, lease)
    return view(tx, lease.user, attending) if attending else None


def seat_view(tx: Tx, person: Person, replacing: Lease | None = None) -> LabView | None:
    """The lab whose seat a start would take. One that has no place for it is left out."""
    attending = _to_take(tx, person, replacing)
    queued = _queued(tx, attending.seat) if attending else None
    if attending is None or (queued is not None and queued.state == LeaseState.WAITING):
        return None
    return view(tx, person.user, attending)


_START = func.coalesce(Seat.own_start_at, Lab.start_at)
_COMING = (
    select(Lab.id, Seat.id, Lab.hub_wide, Lab.section, Lab.staff, Member.role, Member.sections)
    .select_from(Lab)
    .outerjoin(Member, (Member.course_id == Lab.course_id) & (Member.user == bindparam("user")))
    .outerjoin(Seat, (Seat.lab_id == Lab.id) & (Seat.user == bindparam("user")))
    .where(UNCLOSED, Lab.cancelled_at.is_(None), bindparam("now") < _START)
    .where(Lab.hub_wide | ~Member.dropped)
    .order_by(_START, Lab.id)
)


def next_view(tx: Tx, user: str) -> LabView | None:
    """The user's next lab that has not started. Every heartbeat asks, so it is one query."""
    for lab_id, seat_id, hub_wide, section, staff, role, sections in tx.db.execute(
        _COMING, {"user": user, "now": tx.now}
    ).all():
        if hub_wide or user in staff or (role == Role.STUDENT and section in ("", *sections)):
            lab, seat = tx.need(Lab, lab_id), tx.need(Seat, seat_id) if seat_id else None
            return view(tx, user, Attendance(window_of(lab, seat), lab, seat))
    return None
