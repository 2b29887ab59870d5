"""When a lab's dates and warm-up fall, how many seats fit, and whose slices must make way."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.rules.placement import Room, Stock
from fracspawner.rules.prices import Shape

LEAST_LEAD_S = 600
MOST_LEAD_S = 1800
MOST_WEEKS = 53
_CARD_LEAD_S = 300
_SEATS_PER_MINUTE = 50
_LEAST_NOTICE_S = 60
_RESTART_S = 120
"""What a server is left, before the start, to stop and to come back on its seat."""


@dataclass(frozen=True, order=True)
class Window:
    warm: int
    start: int
    end: int

    def holds_place(self, moment: int) -> bool:
        return self.warm <= moment < self.end

    def overlaps(self, other: Window) -> bool:
        """Warm-up aside."""
        return max(self.start, other.start) < min(self.end, other.end)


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


def moved_alike(moment: int, zone: str, old: int, new: int) -> int:
    """Where a later date of a weekly lab goes when an earlier one goes from `old` to `new`."""
    return _later(moment, zone, _wall(new, zone) - _wall(old, zone))


def starts(first: int, zone: str, until: date | None, skip: Collection[date]) -> list[int]:
    """Of a lab that takes place once or, with `until`, each week."""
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


def written(moment: int, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%Y-%m-%d %H:%M %Z}"


def stop_time(now: int, window: Window, notice_s: int, told: int | None = None) -> int:
    """When a server that is in a lab's way stops: at the warm-up, but with notice. For a lab that
    is sooner, the notice shrinks to a minute. A time that was `told` stands if it still serves."""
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
    """A lab at its tightest moment."""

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
    return sorted(bookings, key=lambda b: (-b.shape.vram_mib, -b.shape.compute_bp))


def _put(room: Room, shape: Shape, most: int) -> int:
    count = min(most, room.holds(shape))
    for _ in range(count):
        room.add(shape)
    return count


def fill(stock: Stock, shape: Shape, count: int) -> int:
    """Place many, as `Stock.take` would one by one. Gives how many are left without a place."""
    for room in sorted(stock.rooms, key=lambda r: (not r.ready, r.vram_mib, r.compute_bp)):
        count -= _put(room, shape, count)
    while count and stock.spare > 0 and stock.blank.holds(shape):
        stock.spare -= 1
        stock.rooms.append(replace(stock.blank))
        count -= _put(stock.rooms[-1], shape, count)
    return count


def fit(empty: Stock, mine: Sequence[Booking], others: Sequence[Booking], now: int) -> Fit | None:
    """How one lab's bookings fit a pool beside other labs'. None if they are over."""
    fits = []
    for moment in sorted({max(now, booking.window.warm) for booking in (*mine, *others)}):
        if own := [booking for booking in mine if booking.window.holds_place(moment)]:
            stock, beside = empty.copy(), [b for b in others if b.window.holds_place(moment)]
            for booking in _largest_first(beside):
                fill(stock, booking.shape, booking.count)
            seats, taken = (sum(booking.count for booking in each) for each in (own, beside))
            end = max((booking.window.end for booking in beside), default=None)
            fits.append(Fit(seats, stock.free(own[0].shape), taken, end))
    return max(fits, key=lambda each: (each.seats - each.places, each.others), default=None)


@dataclass(frozen=True)
class Tenant:
    """An on-demand slice, which a lab may have stopped."""

    id: str
    card_id: str | None
    shape: Shape
    number: int
    told: bool = False
    """It has already been given a time to stop."""


def in_the_way(stock: Stock, tenants: Iterable[Tenant], wanted: Iterable[Booking]) -> list[str]:
    """Which tenants must go for the seats to fit: as few as will do, those who were already told
    before others, and then the newest. `stock` has none of them in it, and is used up."""
    rooms = {room.card_id: room for room in stock.rooms}
    on: dict[str | None, list[Tenant]] = {}
    for tenant in sorted(tenants, key=lambda each: (not each.told, -each.number)):
        if tenant.card_id in rooms:
            rooms[tenant.card_id].add(tenant.shape)
            on.setdefault(tenant.card_id, []).append(tenant)
    gone = []
    for booking in _largest_first(wanted):
        shape, slots = booking.shape, stock.blank.slots
        short = fill(stock, shape, booking.count)
        ways = {card: _way(rooms[card], on[card], shape, slots) for card in on if short}
        while short and (open_ways := [way for way in ways.values() if way]):
            way = min(open_ways, key=lambda w: (sum(not t.told for t in w), -w[0].number))
            card = way[0].card_id
            gone += [tenant.id for tenant in way]
            on[card] = [tenant for tenant in on[card] if tenant not in way]
            _vacate(rooms[card], way, slots)
            short -= _put(rooms[card], shape, short)
            ways[card] = _way(rooms[card], on[card], shape, slots)
    return gone


def _way(room: Room, tenants: list[Tenant], shape: Shape, slots: int) -> list[Tenant]:
    """The first tenants whose going lets one more seat in, less any that need not go."""

    def enough(leaving: list[Tenant]) -> bool:
        return _vacate(replace(room), leaving, slots).holds(shape) > 0

    way = next((tenants[:n] for n in range(1, len(tenants) + 1) if enough(tenants[:n])), [])
    for tenant in reversed(way[:-1]):
        if enough(fewer := [each for each in way if each is not tenant]):
            way = fewer
    return way


def _vacate(room: Room, tenants: list[Tenant], slots: int) -> Room:
    for shape in (tenant.shape for tenant in tenants):
        room.slots = slots if shape.dedicated and room.shared else room.slots + 1
        room.vram_mib += shape.vram_mib
        room.compute_bp += shape.compute_bp
        room.cpu_milli += shape.cpu_milli or 0
        room.ram_mib += shape.ram_mib or 0
        room.slices -= 1
    return room
