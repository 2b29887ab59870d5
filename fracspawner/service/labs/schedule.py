"""Schedules labs and changes them. A change that does not fit is refused whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Literal

from fracspawner.errors import Refused
from fracspawner.messages.labs import (
    LONGEST_MIN,
    LabChanges,
    NewLab,
    OwnWindow,
    Preview,
    Sizes,
)
from fracspawner.messages.reasons import Reason
from fracspawner.rules import labs as rules
from fracspawner.service.courses import archived, members, permissions
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.labs import (
    booking,
    lab_stops,
    money,
    places,
    records,
    review,
    rounds,
    shortfall,
    windows,
)
from fracspawner.service.labs.roll import UNCLOSED, Roll, extra_s
from fracspawner.service.leases import capacity, placing
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases.seating import window_of
from fracspawner.settings import dump
from fracspawner.store.tables import Course, Lab, Role, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import shown

_LATE_S = 300
"""How far in the past a start may be, since a form takes time to fill in."""
_AHEAD_S = 2 * 366 * 86400
_SIZES = {field.alias or name for name, field in Sizes.model_fields.items()}
_WORDS = {
    "profile": "its profile",
    "sizes": "the size of its seats",
    "exam": "whether it is an exam",
    "start_at": "its start",
    "section": "whom it is for",
    "course_pays": "who pays",
}


def lab_in(tx: Tx, course_id: str, lab_id: str | int) -> Lab:
    number = str(lab_id)
    known = number.isascii() and number.isdigit() and len(number) < 16
    lab = tx.db.get(Lab, int(number)) if known else None
    if lab is None or lab.course_id != course_id:
        raise Refused(
            Reason.NO_SUCH_LAB, f"The course {course_id} has no lab {shown(lab_id)}.", 404
        )
    return lab


def check_hub_wide(tx: Tx, course_id: str, caller: Caller) -> None:
    instructor = members.role_in(tx, course_id, caller.name) == Role.INSTRUCTOR
    if not (caller.admin or (instructor and tx.need(Course, course_id).terms.hub_wide_labs)):
        raise permissions.forbidden(
            "admins, and the instructors of a course that may hold labs for the whole hub,"
        )


def lab_to_change(tx: Tx, course_id: str, lab_id: str | int, caller: Caller) -> Lab:
    lab = lab_in(tx, course_id, lab_id)
    if lab.hub_wide:
        check_hub_wide(tx, course_id, caller)
    if lab.cancelled_at is not None:
        raise Refused(Reason.CANCELLED, "This lab was cancelled. Schedule a new one.", 409)
    return lab


# Reading what was asked for.


def _start_at(tx: Tx, course: Course, start: datetime | Literal["now"]) -> int:
    zone = course.terms.time_zone
    at = tx.now if start == "now" else rules.instant(start, zone)
    if at < tx.now - _LATE_S:
        message = f"{rules.format_time(at, zone)} is in the past. Choose a later start, or now."
        raise Refused(Reason.BAD_TIME, message)
    check_not_too_far(tx, at)
    return at


def check_not_too_far(tx: Tx, start_at: int) -> None:
    if start_at > tx.now + _AHEAD_S:
        raise Refused(Reason.BAD_TIME, "A lab can be scheduled up to two years ahead.")


def _sizes(wish: Sizes) -> dict[str, object]:
    return {key: size for key, size in dump(wish).items() if key in _SIZES and size is not None}


def _staff(tx: Tx, course: Course, names: Sequence[str], caller: Caller) -> list[str]:
    logins = sorted({tx.settings.login(name) for name in names})
    for login in logins:
        if login != caller.name and members.role_in(tx, course.id, login) in (None, Role.STUDENT):
            raise Refused(Reason.BAD_REQUEST, f"{login} is not one of the staff of {course.name}.")
    return logins


def set_prices(tx: Tx, course: Course, labs: Sequence[Lab]) -> None:
    """Check their profiles and sizes, and copy the price."""
    rates: dict[tuple[object, ...], int] = {}
    for lab in labs:
        if (key := (lab.profile, *lab.sizes.items())) not in rates:
            rates[key] = _checked_rate(tx, course, lab)
        lab.rate = rates[key]


def _checked_rate(tx: Tx, course: Course, lab: Lab) -> int:
    offered = [
        key for key, each in tx.settings.profiles.items() if choices.offers(course, key, each)
    ]
    if lab.profile not in offered:
        message = (
            f"{course.name} offers no profile {lab.profile}. Pick one of {', '.join(offered)}."
        )
        raise Refused(Reason.UNKNOWN_PROFILE, message)
    choice = places.choice_of(tx, lab)
    if choice.pool is not None:
        empty = {pool_id: capacity.without_leases(tx, pool_id) for pool_id in choice.pools}
        placing.check_possible_in_any(tx, choice.wish, empty)
    return choice.rate


def _check_section(roll: Roll) -> None:
    if roll.lab.section and roll.lab.hub_wide:
        raise Refused(Reason.BAD_REQUEST, "A hub-wide lab is for everyone, so it has no section.")
    if roll.section_is_empty:
        message = f"No student of {roll.course.name} is in the section {shown(roll.lab.section)}."
        raise Refused(Reason.NO_STUDENTS, message)


# New labs.


def _drafts(
    tx: Tx, course_id: str, wish: NewLab, caller: Caller, hub_users: Sequence[str]
) -> list[Roll]:
    course = tx.need(Course, course_id)
    archived.check_open(course)
    if wish.hub_wide:
        check_hub_wide(tx, course_id, caller)
    first, staff = _start_at(tx, course, wish.start), _staff(tx, course, wish.staff, caller)
    everyone = sorted(hub_users) if wish.hub_wide else []
    labs = [
        Lab(
            **wish.model_dump(include={"title", "profile", "section", "notebook", "exam"}),
            course_id=course_id,
            sizes=_sizes(wish),
            staff=staff,
            hub_wide=wish.hub_wide,
            hub_users=everyone,
            course_pays=wish.course_pays or wish.hub_wide,
            warm_at=tx.now + 1,
            start_at=start_at,
            end_at=start_at + 60 * wish.minutes,
            booked=0,
            scheduled_by=caller.name,
        )
        for start_at in rules.starts(first, course.terms.time_zone, wish.weekly_until, wish.skip)
    ]
    set_prices(tx, course, labs)
    listed = Roll.of(tx, labs[0]).listed
    rolls = [Roll(lab, course, listed, {}) for lab in labs]
    for roll in rolls:
        review.set_warm_up(tx, roll)
    _check_section(rolls[0])
    if not (listed or course.self_enrolling):
        raise Refused(
            Reason.NO_STUDENTS, f"{course.name} has no students yet. Add its class list first."
        )
    return rolls


def preview(
    tx: Tx, course_id: str, wish: NewLab, caller: Caller, hub_users: Sequence[str] = ()
) -> Preview:
    return booking.preview(tx, _drafts(tx, course_id, wish, caller, hub_users))


def create(
    tx: Tx, course_id: str, wish: NewLab, caller: Caller, hub_users: Sequence[str] = ()
) -> list[int]:
    rolls = _drafts(tx, course_id, wish, caller, hub_users)
    demands = booking.demands_of(tx, rolls)
    if refusal := booking.refusal(tx, demands):
        raise refusal
    booking.note_splits(tx, demands)
    store(tx, rolls, weekly=wish.weekly_until is not None)
    return [roll.lab.id for roll in rolls]


def store(tx: Tx, rolls: Sequence[Roll], *, weekly: bool) -> None:
    """Book the dates of one new lab."""
    first = tx.add(rolls[0].lab)
    for roll in rolls:
        roll.lab.series = first.id if weekly else None
        tx.db.add(roll.lab)
    tx.db.flush()
    for roll in rolls:
        records.record_new(tx, roll.lab)
    _put_into_effect(tx, rolls)


def _put_into_effect(tx: Tx, rolls: Sequence[Roll]) -> None:
    money.book(tx, rolls)
    for roll in rolls:
        if roll.lab.closed_at is None and (roll.seats or roll.lab.opens_at <= tx.now):
            rounds.update_lab(tx, roll)
    lab_stops.schedule_stops(tx)


# Changes.


def _with_following(tx: Tx, lab: Lab, following: bool) -> list[Lab]:
    if not following or lab.series is None:
        return [lab]
    later = (Lab.series == lab.series, Lab.id > lab.id, Lab.start_at > tx.now)
    return [lab, *tx.all(Lab, UNCLOSED, Lab.cancelled_at.is_(None), *later, order=Lab.id)]


def _try(
    tx: Tx, labs: Sequence[Lab], step: Callable[[Roll], None]
) -> tuple[list[Roll], list[booking.Demand]]:
    """Apply a change to each. Gives the labs as they are now, and what they took before."""
    old = Roll.of_all(tx, labs)
    before = booking.demands_of(tx, old)
    was = {lab: (lab.profile, lab.sizes, lab.section) for lab in labs}
    for roll in old:
        step(roll)
    set_prices(tx, old[0].course, [lab for lab in labs if (lab.profile, lab.sizes) != was[lab][:2]])
    rolls = Roll.of_all(tx, labs)
    for roll in rolls:
        if roll.lab.section != was[roll.lab][2]:
            _check_section(roll)
        if tx.now < roll.lab.start_at:
            review.set_warm_up(tx, roll)
        roll.note_span()
    return rolls, before


def _change(tx: Tx, action: str, labs: Sequence[Lab], step: Callable[[Roll], None]) -> None:
    """Apply a change to each, if it fits. `action` is its name in the audit."""
    money.undo_early_charges(tx, labs)
    with records.recording(tx, action, labs):
        rolls, before = _try(tx, labs, step)
    demands = booking.demands_of(tx, rolls)
    if refusal := booking.refusal(tx, demands, before):
        raise refusal
    booking.note_splits(tx, demands)
    _put_into_effect(tx, rolls)


def _check_not_over(tx: Tx, lab: Lab) -> None:
    if tx.now >= lab.end_at:
        raise Refused(Reason.ENDED, "This lab has ended. Schedule a new one.", 409)


def _editor(tx: Tx, lab: Lab, wish: LabChanges, caller: Caller) -> Callable[[Roll], None]:
    """Check an edit, and give the function that applies it to one date."""
    course = tx.need(Course, lab.course_id)
    _check_not_over(tx, lab)
    old = new = lab.start_at
    if wish.start is not None:
        zone = course.terms.time_zone
        # A form sends the start back as it showed it, to the minute.
        same = wish.start != "now" and rules.instant(wish.start, zone) in (old, old - old % 60)
        new = old if same else _start_at(tx, course, wish.start)
    return partial(_edit, tx, wish, caller, old, new)


def _edit(tx: Tx, wish: LabChanges, caller: Caller, old: int, new: int, roll: Roll) -> None:
    lab, course = roll.lab, roll.course
    simple = {"profile", "title", "section", "notebook", "exam", "course_pays"}
    values = wish.model_dump(include=simple, exclude_none=True)
    values["sizes"] = (lab.sizes if wish.profile in (None, lab.profile) else {}) | _sizes(wish)
    values["course_pays"] = lab.hub_wide or values.get("course_pays", lab.course_pays)
    moved = rules.moved_alike(lab.start_at, course.terms.time_zone, old, new)
    values["start_at"] = new if lab.start_at == old else moved
    if wish.staff is not None:
        kept = {tx.settings.login(name) for name in wish.staff} & set(lab.staff)
        added = [name for name in wish.staff if tx.settings.login(name) not in kept]
        values["staff"] = sorted({*kept, *_staff(tx, course, added, caller)})
    changed = {key for key, value in values.items() if value != getattr(lab, key)}
    _check_not_too_late(tx, lab, changed)
    length_s = lab.end_at - lab.start_at if wish.minutes is None else 60 * wish.minutes
    extras = _extra_times(roll)
    for key in changed:
        setattr(lab, key, values[key])
    if changed & {"profile", "sizes", "exam"} or ("start_at" in changed and not roll.seats):
        lab.split = None
    lab.end_at = lab.start_at + length_s
    for seat, beyond_s in extras.items():
        if seat.own_start_at in (None, lab.start_at):
            seat.own_length_s = length_s + beyond_s
    if lab.end_at <= tx.now:
        raise Refused(Reason.BAD_TIME, "That end is in the past. To stop now, end the lab.")
    if "start_at" in changed:
        review.set_warm_up(tx, roll)
        for seat in roll.seats.values():
            if seat.own_start_at is None:
                seat.left_at = None


def _extra_times(roll: Roll) -> dict[Seat, int]:
    """The own windows that take in all of the class's, with how much longer each is."""
    return {
        seat: extra_s(roll.lab, seat)
        for user, seat in roll.seats.items()
        if seat.own_length_s is not None
        and roll.window(user).start == roll.lab.start_at
        and roll.window(user).end >= roll.lab.end_at
    }


def _check_not_too_late(tx: Tx, lab: Lab, changed: set[str]) -> None:
    if lab.opens_at <= tx.now and (fixed := changed & {"profile", "sizes", "exam"}):
        message = (
            f"Its servers have begun to start, so {_in_words(fixed)} cannot change. "
            "Cancel or end it, and schedule another."
        )
        raise Refused(Reason.TOO_LATE, message, 409)
    if lab.start_at <= tx.now and (fixed := changed & {"start_at", "section", "course_pays"}):
        message = f"This lab has started, so {_in_words(fixed)} cannot change."
        raise Refused(Reason.TOO_LATE, message, 409)


def _in_words(keys: set[str]) -> str:
    return " and ".join(words for key, words in _WORDS.items() if key in keys)


def preview_edit(tx: Tx, lab: Lab, wish: LabChanges, caller: Caller) -> Preview:
    """It changes the rows, so call it only in a read, whose changes are thrown away."""
    labs = _with_following(tx, lab, wish.following)
    charged_early = money.imagine_undoing_early_charges(tx, labs)
    return booking.preview(tx, *_try(tx, labs, _editor(tx, lab, wish, caller)), charged_early)


def edit(tx: Tx, lab: Lab, wish: LabChanges, caller: Caller) -> None:
    labs = _with_following(tx, lab, wish.following)
    _change(tx, "lab.changed", labs, _editor(tx, lab, wish, caller))


def extend(tx: Tx, lab: Lab, minutes: int) -> None:
    _check_not_over(tx, lab)
    if (left := LONGEST_MIN - (lab.end_at - lab.start_at) // 60) < minutes:
        message = f"A lab lasts at most {LONGEST_MIN} minutes, so this one can have {left} more."
        raise Refused(Reason.BAD_TIME, message)

    def step(roll: Roll) -> None:
        for seat in roll.seats.values():
            window = window_of(lab, seat)
            along = window.overlaps(window_of(lab)) and tx.now < window.end
            if seat.own_length_s is not None and along:
                seat.own_length_s += 60 * minutes
        lab.end_at += 60 * minutes

    _change(tx, "lab.extended", [lab], step)


def end(tx: Tx, lab: Lab, keep_windows: bool = False, cancel_later_windows: bool = False) -> None:
    """End the class's time, and the own windows that are under way unless those are to be kept."""
    if tx.now < lab.start_at:
        raise Refused(Reason.NOT_STARTED, "This lab has not started. Cancel it instead.", 409)
    if lab.closed_at is not None:
        return
    roll = Roll.of(tx, lab)
    own = {seat: roll.window(user) for user, seat in roll.seats.items() if seat.own_length_s}
    under_way = [seat for seat, window in own.items() if window.start <= tx.now < window.end]
    later = [seat for seat, window in own.items() if tx.now < window.start]
    if later and lab.end_at <= tx.now and not (under_way or keep_windows or cancel_later_windows):
        message = (
            f"The class's time is over already. It has {booking.plural(len(later), 'window')} "
            "still to come, which ending it takes away only if you ask for that."
        )
        raise Refused(Reason.ENDED, message, 409)
    with records.recording(tx, "lab.ended", [lab]):
        if tx.now < lab.end_at:
            lab.planned_end_at, lab.end_at = lab.end_at, tx.now
        for seat in () if keep_windows else under_way:
            seat.own_length_s = tx.now - own[seat].start
        if cancel_later_windows:
            money.undo_early_charges(tx, [lab])
            for seat in later:
                windows.move(tx, roll, seat, None, None)
    roll.note_span()
    _put_into_effect(tx, [roll])


def cancel(tx: Tx, lab: Lab, following: bool = False) -> None:
    labs = [each for each in _with_following(tx, lab, following) if tx.now < each.start_at]
    if not labs:
        raise Refused(Reason.STARTED, "This lab has started, so it can only be ended.", 409)
    cancel_all(tx, labs)


def cancel_all(tx: Tx, labs: Sequence[Lab]) -> None:
    """Of labs of one course that have not started."""
    money.undo_early_charges(tx, labs)
    rolls = Roll.of_all(tx, labs)
    with records.recording(tx, "lab.cancelled", labs):
        for roll in rolls:
            roll.lab.cancelled_at = tx.now
            roll.lab.closed_at = None if roll.seats else tx.now
            roll.note_span()
    shortfall.set_alerts(tx, dict.fromkeys(labs))
    _put_into_effect(tx, rolls)


def set_window(tx: Tx, lab: Lab, name: str, wish: OwnWindow | None) -> None:
    """With None, the student goes back to the class's. After the lab, it gives a second chance."""
    user = tx.settings.login(name)
    if wish is None and user not in records.own_seats(tx, lab):
        return
    lab.closed_at, length_s = None, _own_length_s(lab, wish) if wish else None

    def step(roll: Roll) -> None:
        if user not in roll.listed:
            raise Refused(Reason.NOT_ENROLLED, f"{name} is not on this lab's list.", 404)
        seat = roll.seats[user] = roll.seats.get(user) or tx.add(Seat(lab_id=lab.id, user=user))
        old, start_at = window_of(lab, seat), None
        if wish is not None and wish.start is not None:
            zone = roll.course.terms.time_zone
            shown_as = (old.start, old.start - old.start % 60)
            same = wish.start != "now" and rules.instant(wish.start, zone) in shown_as
            start_at = old.start if same else _start_at(tx, roll.course, wish.start)
        if window_of(lab, Seat(own_start_at=start_at, own_length_s=length_s)).end <= tx.now:
            if wish is not None:
                message = "That window would be over already. Give a later start, or more minutes."
                raise Refused(Reason.BAD_TIME, message)
            if old.start <= tx.now:
                message = f"The class's time is over, and {name}'s own has begun, so it stays."
                raise Refused(Reason.BAD_TIME, message)
        windows.move(tx, roll, seat, start_at, length_s)

    _change(tx, "lab.changed", [lab], step)


def _own_length_s(lab: Lab, wish: OwnWindow) -> int:
    if wish.minutes is not None:
        return 60 * wish.minutes
    length_s = lab.end_at - lab.start_at + 60 * (wish.extra_minutes or 0)
    if length_s > 60 * 2 * LONGEST_MIN:
        message = f"With extra time, a student can have at most {2 * LONGEST_MIN} minutes in all."
        raise Refused(Reason.BAD_TIME, message)
    return length_s


def retry(tx: Tx, lab: Lab, names: Sequence[str] | None) -> None:
    seats, retried = Roll.of(tx, lab).seats, []
    users = [user for user, seat in seats.items() if seat.failure is not None]
    for user in users if names is None else map(tx.settings.login, names):
        if user not in seats or not window_of(lab, seats[user]).holds_place(tx.now):
            if names is not None:
                raise Refused(Reason.NO_SEAT, f"{user} has no seat in this lab now.", 409)
        elif seats[user].failure is not None or seats[user].left_at is not None:
            windows.start_afresh(seats[user])
            retried.append(user)
        else:
            seats[user].attempts = seats[user].retry_at = 0
    records.record_retries(tx, lab, retried)
