"""When a lab's dates and warm-up fall, how many seats fit, and whose slices must make way."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.rules.placement import CardCapacity, PoolCapacity, by_node
from fracspawner.rules.prices import Shape

LEAST_LEAD_S = 600
MOST_LEAD_S = 1800
MOST_WEEKS = 53
_CARD_LEAD_S = 300
_SEATS_PER_MINUTE = 50
_LEAST_NOTICE_S = 60
_RESTART_S = 120
"""What a server is left, before the start, to stop and to come back on its seat."""
Taken = tuple[tuple[Shape, int], ...]
"""Sizes of slices, each with how many there are."""
Span = tuple[int, int]
"""A stretch of time: its first second, and the one after its last."""


@dataclass(frozen=True, order=True)
class Window:
    warm: int
    start: int
    end: int

    def holds_place(self, moment: int) -> bool:
        return self.warm <= moment < self.end

    def overlaps(self, other: Window) -> bool:
        """Whether the two share any time, not counting their warm-ups."""
        return max(self.start, other.start) < min(self.end, other.end)


def uncovered(span: Span, covered: Iterable[Span]) -> list[Span]:
    """The parts of a span that are in none of the others."""
    (start, end), parts = span, []
    for covered_from, covered_to in [*sorted(covered), (end, end)]:
        if start < min(covered_from, end):
            parts.append((start, min(covered_from, end)))
        start = max(start, covered_to)
    return parts


def lead_s(seats: int, requests_cards: bool) -> int:
    """How long before its start a lab is warmed."""
    extra_s = 60 * (seats // _SEATS_PER_MINUTE) + _CARD_LEAD_S * requests_cards
    return min(MOST_LEAD_S, LEAST_LEAD_S + extra_s)


def instant(time: datetime, zone: str) -> int:
    """A time with no offset is in the zone. Of one that comes twice, the first is meant."""
    if time.tzinfo is not None:
        return int(time.timestamp())
    moment = int(time.replace(tzinfo=ZoneInfo(zone)).timestamp())
    if _wall(moment, zone) != time.replace(microsecond=0):
        message = f"The clocks in {zone} skip {time:%H:%M} on {time.date()}. Choose another time."
        raise Refused(Reason.BAD_TIME, message)
    return moment


def _wall(moment: int, zone: str) -> datetime:
    return datetime.fromtimestamp(moment, ZoneInfo(zone)).replace(tzinfo=None, fold=0)


def _later(moment: int, zone: str, by: timedelta) -> int:
    """By the wall clock, so that the hour stays when the clocks change."""
    wall = _wall(moment, zone) + by
    return int(wall.replace(tzinfo=ZoneInfo(zone)).timestamp()) if by else moment


def weeks_later(moment: int, zone: str, weeks: int) -> int:
    return _later(moment, zone, timedelta(weeks=weeks))


def moved_alike(moment: int, zone: str, old: int, new: int) -> int:
    """Where a later date of a weekly lab goes when an earlier one goes from `old` to `new`."""
    return _later(moment, zone, _wall(new, zone) - _wall(old, zone))


def starts(first: int, zone: str, until: date | None, skip: Collection[date]) -> list[int]:
    """The start times of a lab that takes place once or, with `until`, each week."""
    day = _wall(first, zone).date()
    if until is None and skip:
        raise Refused(Reason.BAD_DATES, "Only a weekly lab can skip dates. Give its last day too.")
    weeks = 1 if until is None else (until - day).days // 7 + 1
    if not 1 <= weeks <= MOST_WEEKS:
        message = f"A weekly lab's last day must be on or after its first, {day}, within a year."
        raise Refused(Reason.BAD_DATES, message)
    days = [day + timedelta(weeks=week) for week in range(weeks)]
    if strays := sorted(set(skip) - set(days)):
        message = f"{strays[0]} cannot be skipped: the lab is on {day:%A}s, {day} to {days[-1]}."
        raise Refused(Reason.BAD_DATES, message)
    if not (kept := [each for each in days if each not in skip]):
        raise Refused(Reason.BAD_DATES, "Every date of this lab is skipped.")
    return [_later(first, zone, each - day) for each in kept]


def format_time(moment: int, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%Y-%m-%d %H:%M %Z}"


def stop_time(now: int, window: Window, notice_s: int, told: int | None = None) -> int:
    """When a server that a lab displaces stops: at the warm-up, or after its notice if later.

    If the lab starts too soon, the notice shrinks, to a minute at least. A time that the user was
    already `told` is kept if it is still early enough.
    """
    latest = max(now + min(notice_s, _LEAST_NOTICE_S), window.start - _RESTART_S)
    at = max(window.warm, min(now + notice_s, latest))
    return told if told is not None and window.warm <= told <= at else at


@dataclass(frozen=True)
class Booking:
    """Seats of one size in one window."""

    window: Window
    shape: Shape
    count: int


@dataclass(frozen=True)
class Fit:
    """How a lab fits its pool at the moment when places are scarcest."""

    seats: int
    places: int
    others: int
    """Seats that other labs have then."""
    others_end: int | None = None

    @property
    def short(self) -> int:
        return max(0, self.seats - self.places)

    @property
    def sittings(self) -> int | None:
        if not self.short:
            return 1
        return -(-self.seats // self.places) if self.places else None


def _largest_first(bookings: Iterable[Booking]) -> list[Booking]:
    return sorted(bookings, key=lambda b: (-b.shape.cards, -b.shape.vram_mib, -b.shape.compute_bp))


def _put(room: CardCapacity, shape: Shape, most: int) -> int:
    count = min(most, room.holds(shape))
    for _ in range(count):
        room.add(shape)
    return count


def fill(pool: PoolCapacity, shape: Shape, count: int) -> int:
    """Place `count` slices as `PoolCapacity.take` would. Gives how many found no place."""
    if shape.cards > 1:
        while count and pool.take_cards(shape):
            count -= 1
        return count
    for room in sorted(pool.cards, key=lambda r: (not r.ready, r.vram_mib, r.compute_bp)):
        count -= _put(room, shape, count)
    while count and pool.can_request > 0 and pool.new_card.holds(shape):
        pool.can_request -= 1
        pool.cards.append(replace(pool.new_card))
        count -= _put(pool.cards[-1], shape, count)
    return count


def places_beside(empty: PoolCapacity, shape: Shape, taken: Taken) -> int:
    """How many slices of this size fit a pool in which others are placed first."""
    pool = empty.copy()
    for other, count in taken:
        fill(pool, other, count)
    return pool.free(shape)


def fit(
    places: Callable[[Shape, Taken], int],
    mine: Sequence[Booking],
    others: Sequence[Booking],
    now: int,
) -> Fit | None:
    """How one lab's bookings fit beside other labs'. None if they are over. `places` is
    `places_beside` for their pool."""
    found = fits(places, mine, others, now)
    return max(found, key=lambda each: (each.seats - each.places, each.others), default=None)


def fits(
    places: Callable[[Shape, Taken], int],
    mine: Sequence[Booking],
    others: Sequence[Booking],
    now: int,
) -> list[Fit]:
    """As `fit`, for each moment of the lab at which anybody's warm-up begins."""
    found = []
    for moment in sorted({max(now, booking.window.warm) for booking in (*mine, *others)}):
        if own := [booking for booking in mine if booking.window.holds_place(moment)]:
            beside = _largest_first(b for b in others if b.window.holds_place(moment))
            free = places(own[0].shape, tuple((b.shape, b.count) for b in beside))
            seats, taken = (sum(booking.count for booking in each) for each in (own, beside))
            end = max((booking.window.end for booking in beside), default=None)
            found.append(Fit(seats, free, taken, end))
    return found


@dataclass(frozen=True)
class Occupant:
    """A slice that is not a seat, and so may be stopped to make room for a lab."""

    id: str
    card_id: str | None
    shape: Shape
    number: int
    told: bool = False
    """It has already been given a time to stop."""
    other_card_ids: tuple[str, ...] = ()


def in_the_way(
    pool: PoolCapacity, occupants: Iterable[Occupant], wanted: Iterable[Booking]
) -> list[str]:
    """The fewest occupants that must stop for the seats to fit: those already told first, then the
    newest. `pool` must not include the occupants, and is modified."""
    clearing = _Clearing(pool, occupants)
    for booking in _largest_first(wanted):
        if short := fill(pool, booking.shape, booking.count):
            clear = clearing.clear_nodes if booking.shape.cards > 1 else clearing.clear_cards
            clear(booking.shape, short)
    return clearing.gone


def _cost(way: Sequence[Occupant]) -> tuple[int, int]:
    return sum(not each.told for each in way), -max((each.number for each in way), default=0)


class _Clearing:
    """A pool's cards with their occupants, who are stopped a few at a time. A *way* is some
    occupants whose stop makes room for one more seat."""

    def __init__(self, pool: PoolCapacity, occupants: Iterable[Occupant]) -> None:
        self._pool, self._slots = pool, pool.new_card.slots
        self._cards = {room.card_id: room for room in pool.cards}
        self._on: dict[str | None, list[Occupant]] = {}
        self.gone: list[str] = []
        for occupant in sorted(occupants, key=lambda each: (not each.told, -each.number)):
            for card_id in self._cards_of(occupant):
                self._cards[card_id].add(occupant.shape)
                self._on.setdefault(card_id, []).append(occupant)

    def _cards_of(self, occupant: Occupant) -> list[str | None]:
        return [x for x in (occupant.card_id, *occupant.other_card_ids) if x in self._cards]

    def _way_on(self, card_id: str | None, shape: Shape) -> list[Occupant]:
        return _fewest_to_stop(self._cards[card_id], self._on[card_id], shape, self._slots)

    def _stop(self, way: Sequence[Occupant]) -> list[str | None]:
        """Gives the cards that they were on."""
        freed = []
        for occupant in way:
            self.gone.append(occupant.id)
            for card_id in self._cards_of(occupant):
                self._on[card_id].remove(occupant)
                self._cards[card_id].remove(occupant.shape, self._slots)
                freed.append(card_id)
        return list(dict.fromkeys(freed))

    def clear_cards(self, shape: Shape, short: int) -> None:
        ways = {card_id: self._way_on(card_id, shape) for card_id in self._on}
        while short and (open_ways := [way for way in ways.values() if way]):
            way = min(open_ways, key=lambda each: (_cost(each)[0], -each[0].number))
            for card_id in self._stop(way):
                short -= _put(self._cards[card_id], shape, short)
                ways[card_id] = self._way_on(card_id, shape)

    def clear_nodes(self, shape: Shape, short: int) -> None:
        """For seats with several cards."""
        while short and (ways := self._ways_for_several(shape)):
            self._stop(min(ways, key=_cost))
            short = fill(self._pool, shape, short)

    def _ways_for_several(self, shape: Shape) -> list[list[Occupant]]:
        """One for each node, and one that empties enough cards to trade in for a new group."""
        ways = {card_id: self._way_on(card_id, shape) for card_id in self._on}
        usable = [x for x in self._pool.cards if x.holds(shape) or ways.get(x.card_id)]
        usable.sort(key=lambda room: (not room.holds(shape), _cost(ways.get(room.card_id, []))))
        sets = [(node, shape.cards) for node in by_node(usable)]
        if self._pool.can_request_group:
            sets.append((usable, max(0, shape.cards - self._pool.can_request)))
        found = (
            list(dict.fromkeys(x for room in rooms[:count] for x in ways.get(room.card_id, ())))
            for rooms, count in sets
            if len(rooms) >= count
        )
        return [way for way in found if way]


def _fewest_to_stop(
    room: CardCapacity, occupants: list[Occupant], shape: Shape, slots: int
) -> list[Occupant]:
    """The first occupants whose stop makes room for one more seat, less any that can stay."""

    def enough(leaving: list[Occupant]) -> bool:
        return _vacate(replace(room), leaving, slots).holds(shape) > 0

    way = next((occupants[:n] for n in range(1, len(occupants) + 1) if enough(occupants[:n])), [])
    for occupant in reversed(way[:-1]):
        if enough(fewer := [each for each in way if each is not occupant]):
            way = fewer
    return way


def _vacate(room: CardCapacity, occupants: list[Occupant], slots: int) -> CardCapacity:
    for occupant in occupants:
        room.remove(occupant.shape, slots)
    return room
