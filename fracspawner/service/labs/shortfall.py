"""Tells a course's staff, before the start, that a lab will not have a seat for everyone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from fracspawner.messages.common import LeaseState
from fracspawner.messages.labs import SeatState
from fracspawner.rules.labs import format_time
from fracspawner.service.labs import booking, money, spilling
from fracspawner.service.labs.booking import plural
from fracspawner.service.labs.live_leases import SeatStatus
from fracspawner.service.labs.roll import Roll
from fracspawner.service.leases import capacity
from fracspawner.service.leases.seating import MOST_ATTEMPTS, window_of
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert, Lab, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_credits, shown

KIND = "lab_shortfall"
STANDING = alerts.STANDING & (Alert.kind == KIND)
_PLACE_WITHIN_S = 120
_READY_BEFORE_S = 300
_ON_ITS_WAY = (SeatState.WAITING, SeatState.RESTARTING, SeatState.STARTING)


def standing_alert(tx: Tx, lab: Lab) -> Alert | None:
    return tx.first(Alert, STANDING, Alert.subject == str(lab.id))


def message_of(roll: Roll, problems: list[str]) -> str | None:
    when = format_time(roll.lab.start_at, roll.course.terms.time_zone)
    return f"{roll.title}, {when}: {' '.join(problems)}" if problems else None


def report(tx: Tx, roll: Roll, problems: list[str]) -> None:
    set_alerts(tx, {roll.lab: message_of(roll, problems)})


def set_alerts(tx: Tx, messages: Mapping[Lab, str | None]) -> None:
    """A lab with no message has its alert cleared."""
    theirs = Alert.subject.in_([str(lab.id) for lab in messages])
    standing = {alert.subject: alert for alert in tx.all(Alert, STANDING, theirs)}
    for lab, message in messages.items():
        alert = standing.get(str(lab.id))
        if alert is None and message:
            alerts.raise_alert(tx, KIND, str(lab.id), message, course_id=lab.course_id)
        elif alert is not None and message:
            alert.message = message
        elif alert is not None:
            alert.cleared_at = tx.now


def _of_section(roll: Roll) -> list[str]:
    message = f"No student is in its section {shown(roll.lab.section)}: it was emptied or renamed."
    return [message] if roll.section_is_empty and not roll.awaits_class else []


def foreseen(tx: Tx, demand: booking.Demand) -> list[str]:
    """What has changed since a lab was booked: the class, the cards, the budget or the settings."""
    roll, problems = demand.roll, _of_section(demand.roll)
    if demand.refusal:
        return [demand.refusal]
    if demand.short:
        problems.append(booking.lack_of_places(demand))
    if (lacking := demand.cost - roll.lab.booked) > 0:
        limits = money.available_by_limit(tx, roll.course, [roll])
        if short := [booking.name_of(each) for each in limits if limits[each] < demand.cost]:
            credits = format_credits(lacking / MICRO)
            problems.append(
                f"It is {credits} credits short. An admin can raise {' and '.join(short)}."
            )
    return problems


def seen(tx: Tx, roll: Roll, statuses: Iterable[tuple[Seat, SeatStatus]]) -> list[str]:
    """The problems of a lab that is warming up or running."""
    failures, placeless, late, now = [], list[str](), 0, tx.now
    for seat, status in statuses:
        lease, start = status.lease, window_of(roll.lab, seat).start
        waited_s = now - lease.created_at if lease else 0
        if status.state not in (SeatState.FAILED, *_ON_ITS_WAY):
            continue
        if seat.failure and (seat.ready_at is None or seat.attempts >= MOST_ATTEMPTS):
            failures.append(seat.failure)
        elif lease and lease.state == LeaseState.WAITING and waited_s >= _PLACE_WITHIN_S:
            placeless.append(lease.pool or "")
        elif seat.ready_at is None and waited_s >= _READY_BEFORE_S:
            waits = status.state == SeatState.WAITING or now < start + _READY_BEFORE_S
            late += waits and now >= start - _READY_BEFORE_S
    problems = _of_section(roll)
    if placeless:
        several = spilling.has_several_pools(tx, roll.lab)
        closed = "".join(
            booking.closed_cards(capacity.cards_of(tx, key), key, named=several)
            for key in sorted(set(placeless))
        )
        problems.append(f"There is no place for {plural(len(placeless), 'seat')}.{closed}")
    if late:
        problems.append(f"Not ready yet: {plural(late, 'seat')}.")
    if failures:
        problems.append(f"{plural(len(failures), 'seat')} failed. {failures[0]}")
    return problems
