"""Does what is due for labs under way: leases, charges, alerts and the list of servers to start."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.labs import SeatState
from fracspawner.rules.causes import Cause
from fracspawner.service.labs import money, places, shortfall, spilling
from fracspawner.service.labs.live_leases import LiveLeases, SeatStatus
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.leases import lifecycle, seating
from fracspawner.service.leases.seating import window_of
from fracspawner.store.tables import SERVING, Lab, Lease, Seat
from fracspawner.store.transaction import Tx

BATCH = 50
"""Seats of one lab that are given leases, or charged, in one transaction."""
_LOOK_AGAIN_S = 60
"""How long to wait before asking again for a student who must log in first."""
_CLOSED = (SeatState.BOOKED, SeatState.ENDED)


@dataclass(frozen=True)
class Start:
    seat_id: int
    user: str


@dataclass
class Round:
    starts: list[Start] = field(default_factory=list)
    """What to ask of the hub, in this order."""
    unfinished: bool = False
    """Another round has more to do at once."""


def tick(tx: Tx) -> Round:
    outcome = Round()
    labs = tx.all(Lab, UNCLOSED, Lab.opens_at <= tx.now, order=Lab.start_at)
    if not labs:
        return outcome
    live, placer = LiveLeases(tx), places.Placer(tx)
    wanted: list[tuple[int, Seat, SeatStatus]] = []
    for lab in labs:
        update = _LabUpdate(tx, Roll.of(tx, lab), live, placer)
        outcome.unfinished |= update.run()
        wanted += [(window_of(lab, s).start, s, st) for s, st in update.statuses if st.wanted]
    outcome.starts = _in_turn(wanted, live)
    return outcome


def update_lab(tx: Tx, roll: Roll) -> None:
    """Bring one lab up to date now, after an edit."""
    _LabUpdate(tx, roll, LiveLeases(tx), places.Placer(tx)).run()


def _in_turn(wanted: list[tuple[int, Seat, SeatStatus]], live: LiveLeases) -> list[Start]:
    """A user has one default server, for their earliest seat. Each card gets its first server
    before any gets a second, so that every node begins to fetch the image."""
    first: dict[str, tuple[int, Seat, SeatStatus]] = {}
    for item in sorted(wanted, key=lambda item: (item[0], item[1].lab_id)):
        first.setdefault(item[1].user, item)
    on_card = Counter(
        lease.card_id for lease in live.leases if lease.state in SERVING and not lease.home_id
    )
    turns = []
    for start, seat, status in first.values():
        if status.startable and status.lease is not None:
            on_card[status.lease.card_id] += 1
            turns.append((seat.absent, start, on_card[status.lease.card_id], seat.id, seat.user))
    return [Start(*turn[-2:]) for turn in sorted(turns)]


class _LabUpdate:
    def __init__(self, tx: Tx, roll: Roll, live: LiveLeases, placer: places.Placer) -> None:
        self._tx, self._roll, self._live, self._placer = tx, roll, live, placer
        self.statuses: list[tuple[Seat, SeatStatus]] = []
        self._spills = spilling.has_several_pools(tx, roll.lab)

    def run(self) -> bool:
        """True if there was more than one batch of work, so that another round is needed at
        once."""
        tx, roll, lab = self._tx, self._roll, self._roll.lab
        if self._follow_list():
            money.book(tx, [roll])
        seats = list(roll.seats.values())
        self.statuses = [(seat, self._live.status(lab, seat)) for seat in seats]
        unleased = [seat for seat, status in self.statuses if self._update_seat(seat, status)]
        problems = self._give_leases(unleased[:BATCH])
        if self._spills and (unleased or any(self._may_change_pool(x) for _, x in self.statuses)):
            spilling.place_seats(tx, roll, self._placer)
        unsettled = [seat for seat in seats if money.is_unsettled(roll, seat, tx.now)]
        if unsettled:
            money.settle(tx, roll, unsettled[:BATCH])
        unfinished = len(unsettled) > BATCH or (len(unleased) > BATCH and not problems)
        if tx.now >= lab.closes_at:
            if lab.booked:
                money.book(tx, [roll])
            if roll.listed and not seats and lab.cancelled_at is None:
                shortfall.report(tx, roll, ["It did not take place, since the hub was down."])
            shortfall.report(tx, roll, [])
            if not unfinished and not any(status.lease for _, status in self.statuses):
                lab.closed_at = tx.now
        elif tx.now >= lab.opens_at:
            shortfall.report(tx, roll, problems or shortfall.seen(tx, roll, self.statuses))
        return unfinished

    def _may_change_pool(self, status: SeatStatus) -> bool:
        lease, lab = status.lease, self._roll.lab
        if lease is None:
            return False
        is_sure = lease.card_id is not None and self._live.has_its_cards(lease)
        unsure = lease.state == LeaseState.HELD and not is_sure
        return unsure or lease.state == LeaseState.WAITING or lease.pool not in (lab.split or ())

    def _follow_list(self) -> bool:
        """Give rows to those who have come onto the list. Says whether anything changed."""
        roll, now, changed = self._roll, self._tx.now, False
        for user, seat in roll.seats.items():
            if seat.listed != (user in roll.listed) and now < roll.window(user).end:
                seat.listed, changed = user in roll.listed, True
        if window_of(roll.lab).holds_place(now):
            new = sorted(roll.listed - roll.seats.keys())
            roll.seats |= {user: Seat(lab_id=roll.lab.id, user=user) for user in new}
            self._tx.db.add_all(roll.seats[user] for user in new)
            self._tx.db.flush()
            changed |= bool(new)
        return changed

    def _update_seat(self, seat: Seat, status: SeatStatus) -> bool:
        """Stop or place the seat's lease as needed. True if it has none and needs one."""
        tx, lease, window = self._tx, status.lease, window_of(self._roll.lab, seat)
        if status.state == SeatState.OWN_SLICE:
            # When that slice ends, they are not charged for a seat that they did not ask for.
            if tx.now >= window.start and (seat.left_at or 0) < window.start:
                seat.left_at = tx.now
            if lease is not None:
                why = "Your own slice ran in place of the seat."
                lifecycle.stop(tx, tx.need(Lease, lease.id), Cause.ASKED, why)
        elif status.state in _CLOSED:
            if lease is not None and lease.state != LeaseState.STOPPING:
                lifecycle.stop(tx, tx.need(Lease, lease.id), Cause.LAB_END, self._why_closed(seat))
        elif lease is None:
            return True
        elif (
            lease.state == LeaseState.WAITING
            and not self._spills
            and self._placer.has_room(lease.pool, lease.shape)
        ):
            self._placer.place(tx.need(Lease, lease.id))
        return False

    def _why_closed(self, seat: Seat) -> str | None:
        window, now = window_of(self._roll.lab, seat), self._tx.now
        if self._roll.lab.cancelled_at is not None:
            return "The lab was cancelled."
        if now >= window.end:
            return None
        if seat.listed:
            return "Your seat in the lab was moved to a later time."
        return "You are no longer on the lab's list."

    def _give_leases(self, seats: list[Seat]) -> list[str]:
        """Give each seat a lease. Returns the problems that prevent it."""
        tx, lab = self._tx, self._roll.lab
        if seats:
            try:
                choice = places.choice_of(tx, lab)
            except Refused as refusal:
                return [refusal.message]
            for seat in seats:
                lease = places.new_lease(tx, lab, seat, choice)
                if not self._spills:
                    self._placer.place(lease)
        return []


def begin_asking(tx: Tx, start: Start) -> bool:
    """Note that the hub is about to be asked for a start, if that is still to be done."""
    seat = tx.need(Seat, start.seat_id)
    live = LiveLeases(tx, Lease.user == seat.user)
    status = live.status(tx.need(Lab, seat.lab_id), seat)
    if status.wanted and status.startable:
        seat.asked_at = tx.now
        return True
    return False


def note_absent(tx: Tx, start: Start) -> None:
    seat = tx.need(Seat, start.seat_id)
    seat.asked_at, seat.absent, seat.retry_at = None, True, tx.now + _LOOK_AGAIN_S


def note_answer(tx: Tx, start: Start, problem: str | None, pause_s: int = 5) -> None:
    """Record how a start ended. If it reached admission, its lease has updated the seat."""
    seat = tx.need(Seat, start.seat_id)
    if seat.asked_at is None:
        if seat.failure and problem:
            seat.failure = problem
    elif problem:
        seating.fail(tx, seat, problem)
    else:
        seat.retry_at = tx.now + pause_s
    seat.asked_at, seat.absent = None, False
