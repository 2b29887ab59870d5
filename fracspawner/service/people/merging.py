"""Makes one person of two. All that the first had becomes the second's, and no total changes."""

from __future__ import annotations

from dataclasses import replace

from sqlalchemy import delete, exists, update

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.rules.causes import Cause
from fracspawner.service.billing import ledger
from fracspawner.service.courses import enrolments, renaming, team_moves, teams
from fracspawner.service.courses.enrolments import Enrolment
from fracspawner.service.leases import lifecycle
from fracspawner.service.people import references
from fracspawner.service.runtime import audit
from fracspawner.store.tables import (
    NOT_ENDED,
    QUEUED,
    Base,
    Course,
    Lab,
    Lease,
    Member,
    PersonRow,
    Role,
    Seat,
    Server,
)
from fracspawner.store.transaction import Tx


def check_not_busy(tx: Tx, person: PersonRow) -> None:
    if tx.first(Server, Server.person_id == person.id, Server.state.in_(NOT_ENDED)):
        raise Refused(Reason.PERSON_BUSY, f"{person.login} has a server. Stop it first.", 409)


def check(tx: Tx, source: PersonRow, target: PersonRow) -> None:
    """Refuse a merge that an admin asks for, if it cannot be done now."""
    if source is target:
        raise Refused(Reason.BAD_REQUEST, "Give two different logins.")
    if source.erased_at or target.erased_at:
        raise Refused(Reason.BAD_REQUEST, "Someone who was erased cannot be merged.")
    if target.deleted_at and not source.deleted_at:
        message = f"{target.login} was deleted in the hub. Merge them into {source.login} instead."
        raise Refused(Reason.BAD_REQUEST, message)
    check_not_busy(tx, source)
    for first, second in _seats_in_one_lab(tx, source, target):
        if first.ready_at and second.ready_at and tx.need(Lab, first.lab_id).closed_at is None:
            message = "Both have worked in a lab that is not over. Merge them after it."
            raise Refused(Reason.PERSON_BUSY, message, 409)


def merge(tx: Tx, source: PersonRow, target: PersonRow) -> None:
    end_waits(tx, source, "The login was merged into another.")
    ours = Member.person_id.in_((source.id, target.id))
    courses = tx.all(Course, exists().where(Member.course_id == Course.id, ours))
    for course in courses:
        ledger.settle(tx, course, [source.login, target.login])
        known = enrolments.read(tx, course.id, [source.login, target.login])
        if source.login in known:
            both = combined(known[source.login], known.get(target.login, enrolments.NOT_ENROLLED))
            enrolments.save(tx, course, {target.login: both})
            first, second = (teams.of_user(tx, x.login).get(course.id) for x in (source, target))
            if first and not second and both.role == Role.STUDENT:
                team_moves.move(tx, course, {target.login: first})
    _merge_seats(tx, source, target)
    tx.db.flush()
    _move_rows(tx, source.id, target.id)
    names = dict.fromkeys([*(target.former_logins or ()), *references.logins_of(source)])
    target.former_logins = list(names)
    before, after = {"login": source.login}, {"login": target.login}
    renaming.replace_logins(tx, {source.login: target.login})
    tx.db.delete(source)
    tx.db.flush()
    for course in courses:
        ledger.forecast(tx, course, [target.login])
    audit.record(tx, "person.merged", person=target.login, before=before, after=after)


def combined(source: Enrolment, target: Enrolment) -> Enrolment:
    """The higher role, and both logins' sections. A place that the first had through the hub's
    groups lasts only if the second is in those groups."""
    if source.role is None:
        return target
    own_role = enrolments.highest(source.own_role, target.own_role)
    sections = source.own_sections | (target.own_sections if target.role else frozenset())
    return replace(
        target,
        own_role=own_role,
        source=target.source if own_role == target.own_role else source.source,
        own_sections=sections,
        hub_role=target.hub_role or (None if own_role else source.hub_role),
        hub_sections=target.hub_sections - sections,
    )


def end_waits(tx: Tx, person: PersonRow, why: str) -> None:
    """Give up their places in the line, and those that labs keep for them."""
    for lease in tx.all(Lease, Lease.person_id == person.id, Lease.state.in_(QUEUED)):
        lifecycle.stop(tx, lease, Cause.NO_LONGER_ALLOWED, why)


def _seats_in_one_lab(tx: Tx, source: PersonRow, target: PersonRow) -> list[tuple[Seat, Seat]]:
    theirs = {seat.lab_id: seat for seat in tx.all(Seat, Seat.person_id == target.id)}
    seats = tx.all(Seat, Seat.person_id == source.id, Seat.lab_id.in_(theirs))
    return [(seat, theirs[seat.lab_id]) for seat in seats]


def _merge_seats(tx: Tx, source: PersonRow, target: PersonRow) -> None:
    """Of two seats in one lab, one that was used is kept, and takes over the other's charges."""
    for first, second in _seats_in_one_lab(tx, source, target):
        kept, other = (first, second) if first.ready_at and not second.ready_at else (second, first)
        kept.listed = first.listed or second.listed
        if kept.own_length_s is None:
            kept.own_length_s, kept.own_start_at = other.own_length_s, other.own_start_at
        for lease in tx.all(Lease, Lease.seat_id == other.id, Lease.state.in_(QUEUED)):
            lifecycle.stop(tx, lease, Cause.NO_LONGER_ALLOWED, "Two logins were merged.")
        tx.db.flush()
        for table in Base.metadata.tables.values():
            if "seat_id" in table.c:
                tx.db.execute(
                    update(table).where(table.c.seat_id == other.id).values(seat_id=kept.id)
                )
        tx.db.delete(other)


def _move_rows(tx: Tx, source_id: int, target_id: int) -> None:
    """Where a table allows a person one row, such as in one course, the second's is kept."""
    for column in references.columns_to(PersonRow.__tablename__):
        table, twin = column.table, column.table.alias()
        for rest in references.unique_with(column):
            alike = (twin.c[each.name] == each for each in rest)
            has_twin = exists().where(twin.c[column.name] == target_id, *alike)
            tx.db.execute(delete(table).where(column == source_id, has_twin))
        tx.db.execute(update(table).where(column == source_id).values({column: target_id}))
