"""A snapshot of the leases that have not ended, and each seat's status according to it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, fields

from sqlalchemy import ColumnElement, select

from fracspawner.messages.common import CardState, LeaseState
from fracspawner.messages.labs import SeatState
from fracspawner.rules.prices import Shape
from fracspawner.service.leases.seating import MOST_ATTEMPTS, is_open, window_of
from fracspawner.store.tables import LIVE, SERVING, Card, Lab, Lease, Seat, Server
from fracspawner.store.transaction import Tx

AT_WORK = (LeaseState.STARTING, LeaseState.RUNNING)


@dataclass(slots=True)
class LeaseSummary:
    """The columns of a lease that labs look at, which are far quicker to read than its row."""

    id: str
    number: int
    state: str
    user: str
    course_id: str | None
    seat_id: int | None
    pool: str | None
    card_id: str | None
    vram_mib: int
    compute_bp: int
    cpu_milli: int | None
    ram_mib: int | None
    dedicated: bool
    on_demand: bool
    parking_mib: int
    cards: int
    other_card_ids: list[str]
    home_id: str | None
    created_at: int
    ready_at: int | None
    # Its server's, if it has one.
    server_name: str | None
    max_runtime_s: int | None
    notice_s: int | None

    @property
    def shape(self) -> Shape:
        sizes = (self.vram_mib, self.compute_bp, self.cpu_milli, self.ram_mib)
        return Shape(*sizes, self.dedicated, False, self.on_demand, self.parking_mib, self.cards)

    @property
    def card_ids(self) -> list[str]:
        return [self.card_id, *self.other_card_ids] if self.card_id else []

    def is_own_slice(self, lab: Lab) -> bool:
        """Whether this is a slice that its user started themself, paid through the lab's course.

        An on-demand server is not, since it could have to wait for its slice during the lab.
        """
        return self.is_paid_through(lab) and not self.on_demand and self.home_id is None

    def is_paid_through(self, lab: Lab) -> bool:
        through_course = self.seat_id is None and self.course_id == lab.course_id
        return through_course and self.pool is not None and self.state in AT_WORK


_OF_SERVER = (Server.name, Server.max_runtime_s, Server.notice_s)
_LIVE = (
    select(*(getattr(Lease, each.name) for each in fields(LeaseSummary)[: -len(_OF_SERVER)]))
    .add_columns(*_OF_SERVER)
    .outerjoin(Lease.server)
    .where(Lease.state.in_(LIVE))
)


@dataclass(slots=True)
class SeatStatus:
    state: SeatState
    lease: LeaseSummary | None
    """The seat's own lease."""
    other: LeaseSummary | None = None
    """The student's own slice, or the default server that is not on this seat."""
    wanted: bool = False
    """The lab is to start its server."""
    startable: bool = False
    """The seat has its place, and no pause after a failure is running."""


class LiveLeases:
    def __init__(self, tx: Tx, *where: ColumnElement[bool]) -> None:
        self._now = tx.now
        rows = tx.db.execute(_LIVE.where(*where))
        self.leases = [LeaseSummary(*row) for row in rows]
        self.by_user = defaultdict[str, list[LeaseSummary]](list)
        for lease in self.leases:
            self.by_user[lease.user].append(lease)
        self.ready_cards = set(tx.db.scalars(select(Card.id).where(Card.state == CardState.READY)))

    def own_slice(self, lab: Lab, user: str) -> LeaseSummary | None:
        """The user's own slice, if it goes on instead of their seat. Never in an exam."""
        theirs = () if lab.exam else self.by_user.get(user, ())
        return next((lease for lease in theirs if lease.is_own_slice(lab)), None)

    def status(self, lab: Lab, seat: Seat) -> SeatStatus:
        theirs, window = self.by_user.get(seat.user, ()), window_of(lab, seat)
        lease = next((each for each in theirs if each.seat_id == seat.id), None)
        if not is_open(lab, seat, self._now):
            coming = seat.listed and self._now < window.end
            return SeatStatus(SeatState.BOOKED if coming else SeatState.ENDED, lease)
        if lease is not None and lease.state in SERVING:
            return SeatStatus(_WITH_A_SERVER[LeaseState(lease.state)], lease)
        if own := self.own_slice(lab, seat.user):
            return SeatStatus(SeatState.OWN_SLICE, lease, own)
        # A server that was stopped during the warm-up is started again at the lab's start.
        left = seat.left_at is not None and not seat.left_at < window.start <= self._now
        wanted = not left and seat.attempts < MOST_ATTEMPTS
        for other in theirs:
            if other.server_name == "" and other.state in SERVING:
                state = SeatState.RESTARTING if other.seat_id is None else SeatState.OTHER_LAB
                return SeatStatus(state, lease, other, wanted)
        held = lease is not None and lease.state == LeaseState.HELD
        placed = held and lease is not None and self.has_its_cards(lease)
        if left:
            state = SeatState.STOPPED
        elif seat.failure is not None:
            state = SeatState.FAILED
        elif not placed:
            state = SeatState.WAITING
        else:
            state = SeatState.ABSENT if seat.absent else SeatState.STARTING
        return SeatStatus(state, lease, None, wanted, placed and seat.retry_at <= self._now)

    def has_its_cards(self, lease: LeaseSummary) -> bool:
        return self.ready_cards.issuperset(lease.card_ids)


_WITH_A_SERVER = {
    LeaseState.STARTING: SeatState.STARTING,
    LeaseState.RUNNING: SeatState.READY,
    LeaseState.STOPPING: SeatState.STOPPED,
}
