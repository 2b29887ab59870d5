"""Copies a course to a later term: its settings, staff and labs, and nothing of its students."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from fracspawner.errors import Refused
from fracspawner.messages.common import moment
from fracspawner.messages.reasons import Reason
from fracspawner.messages.term import CopiedLab, Copy, NewCopy, ShiftedDay
from fracspawner.rules.labs import weeks_later
from fracspawner.rules.quota import day_of
from fracspawner.service.courses import catalog, enrolments, members, platform_courses
from fracspawner.service.labs import review, schedule
from fracspawner.service.labs.roll import Roll, title_of
from fracspawner.service.runtime import audit
from fracspawner.settings import dump
from fracspawner.settings.environment import locations_for
from fracspawner.store.tables import Course, Lab, Role
from fracspawner.store.transaction import Tx

_SAME_IN_A_COPY = ("title", "notebook", "exam", "profile", "sizes", "course_pays", "section")
_BRING_STUDENTS = {
    "everyone": "It does not take every user of the hub, as the original does.",
    "groups": "The hub groups of students are left out.",
    "section_groups": "The hub groups of sections are left out.",
}


@dataclass
class _Plan:
    terms: dict[str, Any]
    staff: dict[str, Role]
    quota: list[ShiftedDay] = field(default_factory=list)
    labs: list[CopiedLab] = field(default_factory=list)
    drafts: dict[Lab, Lab] = field(default_factory=dict)
    """By the original: its copy, which is not stored yet."""
    notes: list[str] = field(default_factory=list)


def _plan(tx: Tx, original: Course, wish: NewCopy) -> _Plan:
    catalog.check_id_is_free(tx, Course, wish.id)
    staff: dict[str, Role] = {
        user: each.own_role
        for user, each in sorted(enrolments.read(tx, original.id).items())
        if each.own_role is not None and each.own_role != Role.STUDENT
    }
    plan = _Plan(dump(original.terms), staff)
    plan.terms["name"] = wish.name or original.terms.name
    plan.notes = [note for key, note in _BRING_STUDENTS.items() if plan.terms.pop(key, None)]
    if platform_courses.linked_to(tx, original.id):
        plan.notes.append("The link to the learning platform stays with the original.")
    if (hooks := tx.settings.notifications.courses).get(original.id) and wish.id not in hooks:
        plan.notes.append("The original's webhook is in the hub's settings, and is not copied.")
    _leave_out_what_is_gone(tx, original, wish, plan)
    _shift_quota(tx, original, wish, plan)
    if wish.labs:
        held = (Lab.course_id == original.id) & Lab.cancelled_at.is_(None)
        for lab in tx.all(Lab, held, order=Lab.start_at):
            _shift_lab(tx, original, lab, wish, plan)
    return plan


def _leave_out_what_is_gone(tx: Tx, original: Course, wish: NewCopy, plan: _Plan) -> None:
    for profile in original.terms.profiles or ():
        if profile not in tx.settings.profiles:
            plan.terms["profiles"].remove(profile)
            plan.notes.append(f"The profile {profile} no longer exists, and is left out.")
    allowed = locations_for(wish.id, tx.settings.dataset_locations)
    for name, source in original.terms.datasets.items():
        if source.partition("/")[0] not in allowed:
            del plan.terms["datasets"][name]
            plan.notes.append(
                f"The dataset {name} is left out: {wish.id} may not use its location."
            )


def _shift_quota(tx: Tx, original: Course, wish: NewCopy, plan: _Plan) -> None:
    rows, shift = original.terms.quota, timedelta(weeks=wish.weeks)
    plan.quota = [ShiftedDay(before=row.until, after=row.until + shift) for row in rows]
    if rows and (last := plan.quota[-1].after) < day_of(tx.now, original.terms.time_zone):
        message = f"The copy's quota would have ended already, on {last}. Give more weeks."
        raise Refused(Reason.BAD_DATES, message)
    plan.terms["quota"] = [dump(row) | {"until": str(row.until + shift)} for row in rows]


def _shift_lab(tx: Tx, original: Course, lab: Lab, wish: NewCopy, plan: _Plan) -> None:
    start_at = weeks_later(lab.start_at, original.terms.time_zone, wish.weeks)
    # One that was started "now" has seconds.
    start_at -= start_at % 60
    draft = Lab(
        **{name: getattr(lab, name) for name in _SAME_IN_A_COPY},
        course_id=original.id,
        staff=[user for user in lab.staff if user in plan.staff],
        hub_wide=False,
        hub_users=[],
        warm_at=tx.now + 1,
        start_at=start_at,
        end_at=start_at + (lab.planned_end_at or lab.end_at) - lab.start_at,
        booked=0,
    )
    left_out = _why_not(tx, original, lab, draft)
    if left_out is None:
        plan.drafts[lab] = draft
    plan.labs.append(
        CopiedLab(
            title=title_of(lab, original),
            section=lab.section,
            start_before=moment(lab.start_at),
            start=moment(draft.start_at),
            end=moment(draft.end_at),
            left_out=left_out,
        )
    )


def _why_not(tx: Tx, original: Course, lab: Lab, draft: Lab) -> str | None:
    """It also gives the draft today's price, which is the same in both courses."""
    if lab.hub_wide:
        return "It is for the whole hub. Schedule it anew."
    if draft.start_at <= tx.now:
        return "It would be in the past."
    try:
        schedule.check_not_too_far(tx, draft.start_at)
        schedule.set_prices(tx, original, [draft])
    except Refused as refusal:
        return refusal.message
    return None


def _view(original: Course, wish: NewCopy, plan: _Plan) -> Copy:
    return Copy(
        id=wish.id,
        name=plan.terms["name"] or wish.id,
        time_zone=original.terms.time_zone,
        instructors=[user for user, role in plan.staff.items() if role == Role.INSTRUCTOR],
        assistants=[user for user, role in plan.staff.items() if role == Role.ASSISTANT],
        quota=plan.quota,
        labs=plan.labs,
        notes=plan.notes,
    )


def preview(tx: Tx, original: Course, wish: NewCopy) -> Copy:
    return _view(original, wish, _plan(tx, original, wish))


def copy(tx: Tx, original: Course, wish: NewCopy, by: str) -> Copy:
    """Its labs have no students yet, so they are not refused for places or credits. Once it has a
    class they are booked, and alert if they do not fit, as any lab whose class has grown."""
    plan = _plan(tx, original, wish)
    course = catalog.create(tx, wish.id, plan.terms)
    source = {"from": original.id, "weeks_later": wish.weeks}
    audit.record(tx, "course.copied", course=course.id, after=source)
    enrolled = {user: (role, None) for user, role in plan.staff.items()}
    members.change(tx, course, "staff", enrolled=enrolled)
    series = defaultdict[int, list[Lab]](list)
    for lab, draft in plan.drafts.items():
        draft.course_id, draft.scheduled_by = course.id, by
        series[lab.series or lab.id].append(draft)
    for drafts in series.values():
        rolls = [Roll(lab, course, frozenset(lab.staff), {}, awaits_class=True) for lab in drafts]
        for roll in rolls:
            review.set_warm_up(tx, roll)
        schedule.store(tx, rolls, weekly=len(rolls) > 1)
    return _view(original, wish, plan)
