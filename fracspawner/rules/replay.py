"""Plays past requests again on a fixed number of cards.

Places are given by `placement`, labs clear theirs by `labs.in_the_way` and turns end by
`turns.must_go`, as in the service. Everyone in the line is taken to be present, and all the cards
to be on one node.
"""

from __future__ import annotations

import heapq
from bisect import insort
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from itertools import count

from fracspawner.rules import labs, turns
from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.rules.pools import Pools, Wish
from fracspawner.rules.prices import Shape

_POOL = "replayed"


@dataclass(slots=True, eq=False)
class Request:
    """One lease, as it really went."""

    asked_at: int
    shape: Shape
    person_id: int
    queued_at: int
    """Its order in the line."""
    waited_s: int
    served: bool
    """If not, it gave up after `waited_s`, and `length_s` is a guess."""
    length_s: int
    """How long it kept its place."""
    counted: bool = True
    """If not, it takes its place and its wait is ignored."""
    lapsed: bool = False
    spilled: bool = False
    """It preferred this pool, and another served it."""
    seat_due_at: int | None = None
    """It is a lab's seat, which needs its place by then, and ends when it really did."""
    attachments: Sequence[Request] = ()
    """For a home, in order. Each follows the one before after the pause that it really did."""

    @property
    def ended_at(self) -> int:
        return self.asked_at + self.waited_s + (self.length_s if self.served else 0)


@dataclass(frozen=True)
class PoolRules:
    card: CardCapacity
    """An empty one. If it is not `shared`, the pool has places instead of cards."""
    max_wait_s: int
    turn_s: int | None = None
    notice_s: int = 0
    moves_homes: bool = False
    parks: bool = False

    def pool(self, cards: int) -> PoolCapacity:
        if not self.card.shared:
            return PoolCapacity([replace(self.card, slots=cards, ready=True)], self.card)
        rooms = [
            replace(self.card, card_id=str(number), ready=True, node="") for number in range(cards)
        ]
        return PoolCapacity(rooms, self.card)


@dataclass(frozen=True, slots=True)
class Wait:
    request: Request
    seconds: int
    served: bool


class _Event(IntEnum):
    """In the order in which those of one second happen."""

    END = auto()
    NOTICE_ENDS = auto()
    ASK = auto()
    CLEAR_FOR_SEATS = auto()
    GIVE_UP = auto()
    TURN_ENDS = auto()


@dataclass(slots=True, eq=False)
class _Lease:
    request: Request
    number: int
    asked_at: int
    queued_at: int
    home: _Lease | None = None
    waiting: bool = False
    over: bool = False
    rooms: list[CardCapacity] = field(default_factory=list)
    placed_at: int = 0
    stops_at: int | None = None
    """It has notice that its turn is over."""
    attachment: _Lease | None = None
    """For a home, its next or present one."""
    attached: int = 0
    """For a home, how many of its attachments are over."""

    @property
    def only_card(self) -> str | None:
        return self.home.rooms[0].card_id if self.home and self.home.rooms else None

    @property
    def card_ids(self) -> list[str]:
        return [room.card_id for room in self.rooms if room.card_id is not None]

    @property
    def on_demand(self) -> bool:
        return self.home is not None or self.request.shape.on_demand


@dataclass
class Replay:
    """Iterate over `waits` to play it."""

    rules: PoolRules
    cards: int
    stopped: int = 0
    """Slices that were cut short, for a lab or at the end of a turn."""
    _now: int = 0
    _line: list[_Lease] = field(default_factory=list)
    _placed: dict[int, _Lease] = field(default_factory=dict)
    _events: list[tuple[int, _Event, int, _Lease]] = field(default_factory=list)
    _finished: list[Wait] = field(default_factory=list)
    _on_demand_waiting: int = 0
    _any_notice: bool = False
    _clears_at: int | None = None

    def __post_init__(self) -> None:
        self._pool, self._numbers = self.rules.pool(self.cards), count()

    def waits(self, requests: Sequence[Request]) -> Iterator[Wait]:
        """Each wait as it ends, except of those who are served at once. `requests` is in the order
        of time, and holds attachments only inside their homes."""
        for request in requests:
            self._play_until((request.asked_at, _Event.ASK))
            self._now = request.asked_at
            self._ask(_Lease(request, next(self._numbers), request.asked_at, request.queued_at))
            if self._finished:
                yield from self._finished
                self._finished.clear()
        self._play_until(None)
        yield from self._finished

    def _at(self, time: int, event: _Event, lease: _Lease) -> None:
        heapq.heappush(self._events, (max(time, self._now), event, next(self._numbers), lease))

    def _play_until(self, limit: tuple[int, _Event] | None) -> None:
        events = self._events
        while events and (limit is None or events[0][:2] <= limit):
            self._now, event, _, lease = heapq.heappop(events)
            if event == _Event.ASK:
                if not lease.over:
                    self._ask(lease)
                continue
            if event == _Event.END or (event == _Event.GIVE_UP and lease.waiting):
                self._end(lease)
            elif event == _Event.NOTICE_ENDS and lease.stops_at == self._now:
                self._cut_short(lease)
            elif event == _Event.CLEAR_FOR_SEATS:
                self._clear_for_seats()
            # Places that come free in one second are all there to choose from.
            if not (events and events[0][:2] <= (self._now, _Event.NOTICE_ENDS)):
                self._serve()

    def _ask(self, lease: _Lease) -> None:
        request = lease.request
        if lease.home is not None:
            self._move_if_full(lease.home)
        lease.waiting = True
        self._on_demand_waiting += lease.on_demand
        insort(self._line, lease, key=lambda each: (each.queued_at, each.number))
        self._serve()
        if not lease.waiting:
            return
        if request.seat_due_at is None:
            patience_s = self.rules.max_wait_s if request.served else request.waited_s
            self._at(self._now + patience_s, _Event.GIVE_UP, lease)
        else:
            self._at(request.ended_at, _Event.GIVE_UP, lease)
            if self._clears_at != self._now:
                self._clears_at = self._now
                self._at(self._now, _Event.CLEAR_FOR_SEATS, lease)

    def _move_if_full(self, home: _Lease) -> None:
        """Only a server with no CUDA state can move, and a parked one has some."""
        if self.rules.moves_homes and home.rooms and not (self.rules.parks and home.attached):
            shape, room = home.request.shape, home.rooms[0]
            room.remove(shape, self.rules.card.slots)
            home.rooms = [self._pool.better_home(shape, room.card_id) or room]
            home.rooms[0].add(shape)

    def _serve(self) -> None:
        """In the line's order. Whoever does not fit keeps a card from those behind."""
        pool, served, keeps, all_kept = self._pool, [], False, False
        for lease in self._line:
            if all_kept and not lease.on_demand:
                if self._on_demand_waiting:
                    continue
                break
            shape, only = lease.request.shape, lease.only_card
            if rooms := pool.take_cards(shape, (), only):
                served.append((lease, rooms))
            else:
                pool.keep(shape, (), only)
                keeps, all_kept = True, pool.all_kept
        for each in pool.cards if keeps else ():
            each.kept = each.lent = False
            each.home_slots = self.rules.card.home_slots - each.homes
        for lease, rooms in served:
            self._place(lease, rooms)
        if self.rules.turn_s and (self._line or self._any_notice):
            self._give_notices(self.rules.turn_s)

    def _leave_line(self, lease: _Lease, served: bool) -> None:
        self._line.remove(lease)
        self._on_demand_waiting -= lease.on_demand
        lease.waiting = False
        if self._now > lease.asked_at or not served:
            self._finished.append(Wait(lease.request, self._now - lease.asked_at, served))

    def _place(self, lease: _Lease, rooms: list[CardCapacity]) -> None:
        request = lease.request
        self._leave_line(lease, served=True)
        lease.rooms, lease.placed_at = rooms, self._now
        self._placed[lease.number] = lease
        if request.seat_due_at is not None:
            self._at(request.ended_at, _Event.END, lease)
        elif request.shape.on_demand:
            self._go_on(lease, self._now - request.asked_at - request.waited_s)
        else:
            self._at(self._now + request.length_s, _Event.END, lease)
            if self.rules.turn_s and request.length_s > self.rules.turn_s:
                self._at(self._now + self.rules.turn_s, _Event.TURN_ENDS, lease)

    def _go_on(self, home: _Lease, delay_s: int) -> None:
        """To a home's next attachment, or to its end. It is `delay_s` behind what really was."""
        request = home.request
        if home.attached == len(request.attachments):
            home.attachment = None
            end = request.asked_at + request.waited_s + request.length_s
            self._at(end + delay_s, _Event.END, home)
            return
        wanted = request.attachments[home.attached]
        asked_at = max(self._now, wanted.asked_at + delay_s)
        queued_at = wanted.queued_at + asked_at - wanted.asked_at
        home.attachment = _Lease(wanted, next(self._numbers), asked_at, queued_at, home)
        self._at(asked_at, _Event.ASK, home.attachment)

    def _end(self, lease: _Lease) -> None:
        if lease.over:
            return
        lease.over, shape = True, lease.request.shape
        if lease.attachment is not None:
            self._end(lease.attachment)
        if lease.waiting:
            self._leave_line(lease, served=False)
        elif lease.rooms:
            del self._placed[lease.number]
            for room in lease.rooms:
                room.remove(shape, self.rules.card.slots)
            if lease.home is not None:
                slices, vram_mib, compute_bp = room.attached
                room.attached = (
                    slices - 1,
                    vram_mib - shape.vram_mib,
                    compute_bp - shape.compute_bp,
                )
        if (home := lease.home) is not None and not home.over:
            home.attached += 1
            self._go_on(home, self._now - lease.request.ended_at)

    def _cut_short(self, lease: _Lease) -> None:
        self.stopped += not lease.over
        self._end(lease)

    def _clear_for_seats(self) -> None:
        seats = Counter(x.request.shape for x in self._line if x.request.seat_due_at is not None)
        pool, occupants = self.rules.pool(self.cards), []
        rooms = {room.card_id: room for room in pool.cards}
        for lease in self._placed.values():
            shape = lease.request.shape
            for card_id in (room.card_id for room in lease.rooms):
                if lease.request.seat_due_at is None:
                    occupants.append(labs.Occupant(str(lease.number), card_id, shape, lease.number))
                else:
                    rooms[card_id].add(shape)
        now = labs.Window(self._now, self._now, self._now)
        wanted = [labs.Booking(now, shape, seats[shape]) for shape in seats]
        for lease in [self._placed[int(x)] for x in labs.in_the_way(pool, occupants, wanted)]:
            self._cut_short(lease)

    def _give_notices(self, turn_s: int) -> None:
        """Afresh each time, so that a notice is withdrawn when nobody needs the place."""
        overdue = {
            str(lease.number): lease
            for lease in self._placed.values()
            if lease.placed_at + turn_s <= self._now
            and lease.request.seat_due_at is None
            and not lease.request.shape.on_demand
        }
        self._any_notice = False
        if not overdue:
            return
        holders = [
            turns.Overdue(
                key, x.request.person_id, _POOL, x.card_ids, x.request.shape, bool(x.stops_at)
            )
            for key, x in overdue.items()
        ]
        wishes = (
            Wish({_POOL: x.request.shape}, (), x.only_card, x.request.person_id) for x in self._line
        )
        going = turns.must_go(Pools({_POOL: self._pool.copy()}), wishes, holders)
        self._any_notice = bool(going)
        for key, lease in overdue.items():
            if key not in going:
                lease.stops_at = None
            elif lease.stops_at is None:
                lease.stops_at = self._now + self.rules.notice_s
                self._at(lease.stops_at, _Event.NOTICE_ENDS, lease)
