"""All that follows for labs from time passing. It is worked out afresh each time."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from fracspawner.errors import Refused
from fracspawner.messages.common import EndReason, LeaseState
from fracspawner.messages.labs import SeatState
from fracspawner.service.labs import money, places, shortfall
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.labs.survey import Standing, Survey
from fracspawner.service.leases import lifecycle, placing, seating
from fracspawner.service.leases.seating import window_of
from fracspawner.store.tables import SERVING, Lab, Lease, Seat
from fracspawner.store.transaction import Tx

BATCH = 50
"""Seats of one lab that are given leases, or charged, in one transaction."""
_LOOK_AGAIN_S = 60
"""For a student whom the hub does not know."""
_NOT_YET_RUNNING = (LeaseState.HELD, LeaseState.STARTING)
_SHUT = (SeatState.BOOKED, SeatState.ENDED)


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
    for lease in tx.all(Lease, Lease.state.in_(_NOT_YET_RUNNING), Lease.lab_stop_at <= tx.now):
        if lease.state == LeaseState.HELD:
            placing.send_to_line(tx, lease, lease.lab_stop_detail or "")
        else:
            lifecycle.stop(tx, lease, EndReason(lease.lab_stop_reason or ""), lease.lab_stop_detail)
    labs = tx.all(Lab, UNCLOSED, Lab.opens_at <= tx.now, order=Lab.start_at)
    if not labs:
        return outcome
    survey, placer = Survey(tx), places.Placer(tx)
    wanted: list[tuple[int, Seat, Standing]] = []
    for lab in labs:
        tending = _Tending(tx, Roll.of(tx, lab), survey, placer)
        outcome.unfinished |= tending.run()
        wanted += [(window_of(lab, s).start, s, st) for s, st in tending.standings if st.wanted]
    outcome.starts = _in_turn(wanted, survey)
    return outcome


def tend(tx: Tx, roll: Roll) -> None:
    """One lab that has just been changed."""
    _Tending(tx, roll, Survey(tx), places.Placer(tx)).run()


def _in_turn(wanted: list[tuple[int, Seat, Standing]], survey: Survey) -> list[Start]:
    """A user has one default server, for their earliest seat. Each card gets its first server
    before any gets a second, so that every node begins to fetch the image."""
    first: dict[str, tuple[int, Seat, Standing]] = {}
    for item in sorted(wanted, key=lambda item: (item[0], item[1].lab_id)):
        first.setdefault(item[1].user, item)
    on_card = Counter(lease.card_id for lease in survey.leases if lease.state in SERVING)
    turns = []
    for start, seat, standing in first.values():
        if standing.startable and standing.lease is not None:
            on_card[standing.lease.card_id] += 1
            turns.append((seat.absent, start, on_card[standing.lease.card_id], seat.id, seat.user))
    return [Start(*turn[-2:]) for turn in sorted(turns)]


class _Tending:
    def __init__(self, tx: Tx, roll: Roll, survey: Survey, placer: places.Placer) -> None:
        self._tx, self._roll, self._survey, self._placer = tx, roll, survey, placer
        self.standings: list[tuple[Seat, Standing]] = []

    def run(self) -> bool:
        """Says whether a batch was left for the next round."""
        tx, roll, lab = self._tx, self._roll, self._roll.lab
        if self._follow_list():
            money.book(tx, [roll])
        seats = list(roll.seats.values())
        self.standings = [(seat, self._survey.standing(lab, seat)) for seat in seats]
        unleased = [seat for seat, standing in self.standings if self._see_to(seat, standing)]
        problems = self._give_leases(unleased[:BATCH])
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
            if not unfinished and not any(standing.lease for _, standing in self.standings):
                lab.closed_at = tx.now
        elif tx.now >= lab.opens_at:
            shortfall.report(tx, roll, problems or shortfall.seen(roll, self.standings, tx.now))
        return unfinished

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

    def _see_to(self, seat: Seat, standing: Standing) -> bool:
        """Says whether the seat needs a lease."""
        tx, lease, window = self._tx, standing.lease, window_of(self._roll.lab, seat)
        if standing.state == SeatState.OWN_SLICE:
            # When that slice ends, they are not charged for a seat that they did not ask for.
            if tx.now >= window.start and (seat.left_at or 0) < window.start:
                seat.left_at = tx.now
            if lease is not None:
                lifecycle.stop(tx, tx.need(Lease, lease.id), EndReason.USER)
        elif standing.state in _SHUT:
            if lease is not None and lease.state != LeaseState.STOPPING:
                lifecycle.stop(
                    tx, tx.need(Lease, lease.id), EndReason.LAB_END, self._why_shut(seat)
                )
        elif lease is None:
            return True
        elif lease.state == LeaseState.WAITING and self._placer.has_room(lease.pool, lease.shape):
            self._placer.place(tx.need(Lease, lease.id))
        return False

    def _why_shut(self, seat: Seat) -> str | None:
        window, now = window_of(self._roll.lab, seat), self._tx.now
        if self._roll.lab.cancelled_at is not None:
            return "It was cancelled."
        if now >= window.end:
            return None
        return "It was moved to a later time." if seat.listed else "You are no longer on its list."

    def _give_leases(self, seats: list[Seat]) -> list[str]:
        """Gives what keeps it from that."""
        tx, lab = self._tx, self._roll.lab
        if seats:
            try:
                choice = places.choice_of(tx, lab)
            except Refused as refusal:
                return [refusal.message]
            for seat in seats:
                self._placer.place(places.new_lease(tx, lab, seat, choice))
        return []


def begin_asking(tx: Tx, start: Start) -> bool:
    """Note that the hub is about to be asked for a start, if that is still to be done."""
    seat = tx.need(Seat, start.seat_id)
    survey = Survey(tx, Lease.user == seat.user)
    standing = survey.standing(tx.need(Lab, seat.lab_id), seat)
    if standing.wanted and standing.startable:
        seat.asked_at = tx.now
        return True
    return False


def note_absent(tx: Tx, start: Start) -> None:
    seat = tx.need(Seat, start.seat_id)
    seat.asked_at, seat.absent, seat.retry_at = None, True, tx.now + _LOOK_AGAIN_S


def note_answer(tx: Tx, start: Start, problem: str | None, pause_s: int = 5) -> None:
    """The hub is done with a start. If it came as far as admission, its lease tells the rest."""
    seat = tx.need(Seat, start.seat_id)
    if seat.asked_at is None:
        if seat.failure and problem:
            seat.failure = problem
    elif problem:
        seating.fail(tx, seat, problem)
    else:
        seat.retry_at = tx.now + pause_s
    seat.asked_at, seat.absent = None, False
