"""Labs and their seats, as staff see them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import ceil

from sqlalchemy import func, select

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState, moment
from fracspawner.messages.labs import (
    LabDetail,
    LabFilter,
    LabState,
    LiveLab,
    PoolSeats,
    SeatState,
    SeatView,
    WindowView,
)
from fracspawner.service.billing import balances
from fracspawner.service.labs import booking, places, records, seat_entries, shortfall, spilling
from fracspawner.service.labs.live_leases import LiveLeases, SeatStatus
from fracspawner.service.labs.roll import Roll, extra_s
from fracspawner.service.leases import capacity, devices
from fracspawner.service.leases.activity import FRESH_S, Activity
from fracspawner.store.tables import Card, Entry, Lab, Lease, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

_REASONS = {
    SeatState.RESTARTING: "The server that was running has been given notice.",
    SeatState.ABSENT: "Their login is new or has expired. The seat is kept until they log in.",
    SeatState.OWN_SLICE: "Working in a slice of their own, started through this course.",
    SeatState.OTHER_LAB: "In another lab, until that ends.",
    SeatState.STOPPED: "The server was stopped. Starting it again takes the seat.",
}


def state_of(lab: Lab, now: int) -> LabState:
    if lab.cancelled_at is not None:
        return LabState.CANCELLED
    if now < lab.start_at:
        return LabState.SCHEDULED if now < lab.warm_at else LabState.WARMING
    return LabState.RUNNING if now < lab.end_at else LabState.ENDED


def detail(tx: Tx, lab: Lab, roll: Roll | None = None) -> LabDetail:
    roll, alert = roll or Roll.of(tx, lab), shortfall.standing_alert(tx, lab)
    charged = balances.total(tx, Entry.seat_id.in_(select(Seat.id).where(Seat.lab_id == lab.id)))
    own = {u: roll.window(u) for u, seat in roll.seats.items() if seat.own_length_s is not None}
    return LabDetail(
        id=lab.id,
        course=lab.course_id,
        title=roll.title,
        state=state_of(lab, tx.now),
        series=lab.series,
        warm_up=moment(lab.warm_at),
        start=moment(lab.start_at),
        end=moment(lab.end_at),
        minutes=-(-(lab.end_at - lab.start_at) // 60),
        time_zone=roll.course.terms.time_zone,
        profile=lab.profile,
        sizes=lab.sizes,
        section=lab.section,
        hub_wide=lab.hub_wide,
        staff=lab.staff,
        notebook=lab.notebook,
        exam=lab.exam,
        course_pays=lab.course_pays,
        seats=len(roll.listed),
        split=_split(tx, lab),
        price=roll.rate / MICRO,
        charged=charged / MICRO,
        booked=lab.booked / MICRO,
        cost=(charged + lab.booked) / MICRO,
        windows=[
            WindowView(user=user, start=moment(window.start), end=moment(window.end))
            for user, window in sorted(own.items())
        ],
        shortfall=alert.message if alert else None,
        scheduled_by=lab.scheduled_by,
        version=records.lab_version(lab, roll.seats),
    )


def _split(tx: Tx, lab: Lab) -> list[PoolSeats]:
    if not (lab.split and spilling.has_several_pools(tx, lab)):
        return []
    try:
        shapes = places.shapes_of(tx, lab)
    except Refused:
        return []
    found = []
    for pool_id, shape in shapes.items():
        if seats := lab.split.get(pool_id):
            each = booking.cards_a_seat(tx, capacity.empty_room(tx, pool_id), pool_id, shape)
            device, cards = (
                devices.of_pool(tx, pool_id, shape.cards),
                None if each is None else ceil(seats * each),
            )
            found.append(PoolSeats(pool=pool_id, device=device, seats=seats, cards=cards))
    return found


def listing(tx: Tx, course_ids: Sequence[str], query: LabFilter) -> list[LabDetail]:
    rows = select(Lab).where(Lab.course_id.in_(course_ids))
    if query.hub_wide is not None:
        rows = rows.where(Lab.hub_wide.is_(query.hub_wide))
    if query.when == "coming":
        rows = rows.where(Lab.closes_at > tx.now).order_by(Lab.start_at, Lab.id)
    else:
        rows = rows.order_by(Lab.start_at.desc(), Lab.id.desc())
    if query.when == "past":
        rows = rows.where(Lab.closes_at <= tx.now)
    page = tx.db.scalars(rows.limit(query.limit).offset(query.offset)).all()
    return [detail(tx, roll.lab, roll) for roll in Roll.of_all(tx, page)]


def live(tx: Tx, lab: Lab, activity: Activity) -> LiveLab:
    roll, live_leases = Roll.of(tx, lab), LiveLeases(tx)
    ours = select(Seat.id).where(Seat.lab_id == lab.id)
    charged = seat_entries.totals(tx, Entry.seat_id.in_(ours)).seat
    ready = select(Lease.seat_id, Lease.id).where(Lease.seat_id.in_(ours), Lease.ready_at > 0)
    ran = dict(tx.db.execute(ready.order_by(Lease.number)).all())
    past = select(Lease.seat_id, func.max(Lease.vram_peak_mib), func.sum(Lease.refusals))
    past = past.where(Lease.seat_id.in_(ours), Lease.state == LeaseState.ENDED)
    measured = {seat_id: rest for seat_id, *rest in tx.db.execute(past.group_by(Lease.seat_id))}
    card_ids = {lease.card_id for lease in live_leases.leases}
    cards = {card.id: card for card in tx.all(Card, Card.id.in_(card_ids - {None}))}
    seats = []
    for user in sorted(roll.listed | {u for u, seat in roll.seats.items() if seat.ready_at}):
        seat = roll.seats.get(user) or _unopened(lab, user)
        status, window = live_leases.status(lab, seat), roll.window(user)
        last_ran = ran.get(seat.id)
        peak_mib, refusals = measured.get(seat.id, (None, 0))
        view = SeatView(
            user=user,
            state=status.state,
            reason=_reason(seat, status, cards, ran=last_ran is not None),
            can_retry=status.state in (SeatState.FAILED, SeatState.STOPPED),
            start=moment(window.start),
            end=moment(window.end),
            own_window=seat.own_length_s is not None,
            extra_minutes=-(-extra_s(lab, seat) // 60) or None,
            version=records.seat_version(lab, seat),
            charged=charged[seat.id] / MICRO,
            charged_lease=last_ran,
            vram_peak_mib=peak_mib,
            refusals=int(refusals or 0),
        )
        _add_readings(tx, view, status, activity)
        seats.append(view)
    return LiveLab(
        now=moment(tx.now),
        lab=detail(tx, lab, roll),
        simulated=any(cards[seat.card].simulated for seat in seats if seat.card),
        counts=dict.fromkeys(SeatState, 0) | Counter(seat.state for seat in seats),
        seats=seats,
    )


def _unopened(lab: Lab, user: str) -> Seat:
    """Stands in for a row that is not there yet."""
    return Seat(id=0, lab_id=lab.id, user=user, listed=True, attempts=0, retry_at=0, absent=False)


def _reason(seat: Seat, status: SeatStatus, cards: dict[str, Card], *, ran: bool) -> str | None:
    if status.state == SeatState.FAILED:
        return f"{seat.failure} It will be tried again." if status.wanted else seat.failure
    if status.state == SeatState.WAITING:
        card = cards.get(status.lease.card_id or "") if status.lease else None
        return (card.waiting_for or "Waiting for its card.") if card else "Waiting for a place."
    if status.state == SeatState.ENDED and not ran:
        return seat.failure or "No server ran on this seat."
    return _REASONS.get(status.state)


def _add_readings(tx: Tx, view: SeatView, status: SeatStatus, activity: Activity) -> None:
    lease, now = status.other if status.state == SeatState.OWN_SLICE else status.lease, tx.now
    if lease is None:
        return
    view.lease, view.card, view.vram_mib = lease.id, lease.card_id, lease.vram_mib
    view.pool, view.device = lease.pool, devices.of_lease(tx, lease)
    if (recent := activity.leases.get(lease.id)) is None:
        return
    if recent.heartbeat_at is not None and now - recent.heartbeat_at < FRESH_S:
        view.vram_used_mib = recent.vram_used_mib
    if reading := recent.fresh_reading(now):
        # The agent's word, which a student cannot forge.
        view.gpu_percent, view.meter = reading.gpu_percent, reading.meter
        view.vram_used_mib = view.vram_used_mib if reading.vram_mib is None else reading.vram_mib
    peaks = [peak for peak in (view.vram_peak_mib, recent.vram_peak_mib) if peak is not None]
    view.vram_peak_mib = max(peaks, default=None)
    view.refusals += recent.refusals
