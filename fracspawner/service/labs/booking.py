"""What labs would cost and take, and whether their pools and the budget cover that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import accumulate
from math import ceil

from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.messages.common import CardState, Refusal, moment
from fracspawner.messages.labs import PoolSeats, Preview, Shortage, Sitting
from fracspawner.messages.reasons import Reason
from fracspawner.rules import lab_pools
from fracspawner.rules.labs import Fit, format_time
from fracspawner.rules.placement import UNLIMITED, CardCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.billing import wallets
from fracspawner.service.labs import exam_models, money, seat_entries, spilling
from fracspawner.service.labs.live_leases import AT_WORK
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.labs.timetable import Timetable, counts_held_cards, seats_by_pool
from fracspawner.service.leases import devices
from fracspawner.store.tables import Card, Course, Entry, Fund, Lab, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_credits


@dataclass(frozen=True)
class Demand:
    """The credits and places that one date of a lab needs, beside the labs that overlap it."""

    roll: Roll
    seats_cost: int
    warm_up_cost: int
    clashes: set[str]
    fit: Fit | None = None
    rooms: Mapping[str, int] = field(default_factory=dict)
    """The pools that it may use, each with the seats that it could give."""
    split: Mapping[str, int] = field(default_factory=dict)
    cards_a_seat: Mapping[str, Fraction | None] = field(default_factory=dict)
    other_models: bool = False
    """It is an exam, and some of its profile's pools are left out for their model."""
    refusal: str | None = None
    """Why its seats cannot be had at all, such as that its profile is gone."""
    closed_cards: str = ""
    """If it is short of places: sentences about the cards that were not counted."""

    @property
    def cost(self) -> int:
        return self.seats_cost + self.warm_up_cost

    @property
    def short(self) -> int:
        return self.fit.short if self.fit else 0

    def cards_in(self, pool_id: str, seats: int) -> int | None:
        each = self.cards_a_seat[pool_id]
        return None if each is None else ceil(seats * each)

    def cards_for(self, seats: int) -> int | None:
        """Seats that fit nowhere are counted as if the first pool had them."""
        if not self.rooms:
            return None
        counts = Counter(lab_pools.split(seats, self.split))
        counts[next(iter(self.rooms))] += seats - counts.total()
        cards = (self.cards_in(key, count) for key, count in counts.items() if count or not seats)
        known = [each for each in cards if each is not None]
        return sum(known) if known else None


def closed_cards(cards: Iterable[Card], pool_id: str, *, named: bool = False) -> str:
    """Which of a pool's cards take no slices, and who can change that. Each sentence has a space
    before it."""
    found = Counter[tuple[str, str]]()
    for card in cards:
        if card.state == CardState.DRAINING:
            found["being drained", "cancel the drain"] += 1
        elif card.error:
            found["out of use with an error", "look into that"] += 1
        elif card.cordoned:
            found["cordoned", "lift the cordon"] += 1
        elif card.noisy:
            found["closed for interference", "look into that"] += 1
    pool = f"the pool {pool_id}" if named else "the pool"
    return "".join(
        f" {plural(count, 'card')} of {pool} {'is' if count == 1 else 'are'} {state}, and not "
        f"counted while that lasts. An admin can {remedy}."
        for (state, remedy), count in found.items()
    )


def demand_of(tx: Tx, table: Timetable, roll: Roll) -> Demand:
    mine = [(window, users) for window, users in roll.groups().items() if window.end > tx.now]
    clashes = {
        user
        for other in table.others_near(roll)
        for their_window, theirs in other.groups().items()
        for window, users in mine
        if window.overlaps(their_window)
        for user in users & theirs
    }
    demand = Demand(roll, *money.needed(roll, tx.now), clashes)
    shapes = table.shapes_of(roll.lab)
    if isinstance(shapes, Refused):
        return replace(demand, refusal=shapes.message)
    if spilling.has_several_pools(tx, roll.lab):
        demand = _in_several_pools(tx, table, demand, shapes)
    elif shapes:
        ((pool_id, shape),) = shapes.items()
        fit = table.fit_in(roll, pool_id, shape)
        rooms = {pool_id: fit.places if fit else 0}
        demand = replace(
            demand, fit=fit, rooms=rooms, split=lab_pools.split(len(roll.listed), rooms)
        )
    held = (key for key in demand.rooms if demand.short and counts_held_cards(tx, key))
    closed = "".join(closed_cards(table.cards_of(key), key, named=len(shapes) > 1) for key in held)
    per_card = {
        key: cards_a_seat(tx, table.pool(key).new_card, key, shapes[key]) for key in demand.rooms
    }
    mixed = (exam_models.why_mixed(key, table.cards_of(key)) for key in demand.split)
    refusal = next(filter(None, mixed), None) if roll.lab.exam else None
    return replace(demand, closed_cards=closed, cards_a_seat=per_card, refusal=refusal)


def _in_several_pools(tx: Tx, table: Timetable, demand: Demand, shapes: dict[str, Shape]) -> Demand:
    spreads = table.spreads_of(demand.roll, shapes)
    if not spreads:
        return demand
    running = seats_by_pool(tx, demand.roll.lab, AT_WORK) if demand.roll.seats else {}
    as_placed = (each.with_placed(running) if each.covers(tx.now) else each for each in spreads)
    tightest = max(as_placed, key=lambda each: (each.fit.short, each.seats))
    return replace(
        demand,
        fit=tightest.fit,
        rooms=tightest.rooms,
        split=table.split_of(demand.roll, spreads),
        other_models=len(tightest.rooms) < len(shapes),
    )


def cards_a_seat(tx: Tx, card: CardCapacity, pool_id: str, shape: Shape) -> Fraction | None:
    """None in a pool with counted places, and where a card cannot hold a seat."""
    per_card = 0 if tx.settings.pools[pool_id].direct else card.holds(shape)
    return Fraction(shape.cards, per_card) if per_card else None


def demands_of(tx: Tx, rolls: Sequence[Roll]) -> list[Demand]:
    """Of the dates of one lab, which are not compared with each other."""
    table = Timetable.around(tx, [roll.lab for roll in rolls])
    return [demand_of(tx, table, roll) for roll in rolls]


def note_splits(tx: Tx, demands: Iterable[Demand]) -> None:
    """Keep these labs' places in each of their pools from later bookings."""
    for demand in demands:
        if demand.rooms and spilling.has_several_pools(tx, demand.roll.lab):
            demand.roll.lab.split = dict(demand.split)


def split_view(tx: Tx, demand: Demand) -> list[PoolSeats]:
    profile = tx.settings.profiles.get(demand.roll.lab.profile)
    return [
        PoolSeats(
            pool=pool_id,
            device=devices.of_pool(tx, pool_id, profile.cards if profile else 1),
            seats=seats,
            cards=demand.cards_in(pool_id, seats),
        )
        for pool_id, seats in demand.split.items()
    ]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _room(rooms: Mapping[str, int]) -> str:
    if len(rooms) == 1:
        return f"the pool {next(iter(rooms))} has room for {sum(rooms.values()):,}"
    each = ", ".join(f"{room:,} in {pool_id}" for pool_id, room in rooms.items())
    return f"its pools have room for {sum(rooms.values()):,} ({each})"


def lack_of_places(demand: Demand) -> str:
    fit, lab, zone = demand.fit, demand.roll.lab, demand.roll.course.terms.time_zone
    assert fit is not None
    cards = demand.cards_for(fit.seats)
    needs = plural(fit.seats, "seat") + (f" on {plural(cards, 'card')}" if cards else "")
    text = f"The lab of {format_time(lab.start_at, zone)} needs {needs}, but {_room(demand.rooms)}"
    if fit.others and fit.others_end is not None:
        text += (
            f" beside the {plural(fit.others, 'seat')} that other labs have until "
            f"{format_time(fit.others_end, zone)} (warm-up counts too)"
        )
    text += f".{demand.closed_cards}"
    if demand.other_models:
        text += " An exam uses one model only, so its profile's other pools are not counted."
    if fit.sittings is None:
        return f"{text} No sitting fits then."
    return f"{text} It would fit in {fit.sittings} sittings of up to {plural(fit.places, 'seat')}."


def _affordable(demands: Sequence[Demand], available: int | None) -> int:
    totals = accumulate(demand.cost for demand in demands)
    return sum(available is None or total <= available for total in totals)


def name_of(limit: Course | Fund) -> str:
    return f"the fund {limit.id}" if isinstance(limit, Fund) else f"the budget of {limit.name}"


def _lack_of_money(demands: Sequence[Demand], short: dict[Course | Fund, int]) -> str:
    """`short` has what is left of each limit that is too low."""
    first, available = demands[0], min(short.values())
    cost = format_credits(sum(demand.cost for demand in demands) / MICRO)
    subject = f"These {len(demands)} labs need" if len(demands) > 1 else "This lab needs"
    have = " and ".join(
        f"{name_of(limit)} has {format_credits(left / MICRO)}" for limit, left in short.items()
    )
    if covered := _affordable(demands, available):
        covers = f"{plural(covered, 'sitting')} of the {len(demands)}"
    else:
        seats = len(first.roll.listed)
        covers = f"no whole sitting: {seats * available // first.cost} of {seats} seats"
    return (
        f"{subject} {cost} credits, but {have} left beside other labs. That covers {covers}. "
        f"An admin can raise {' and '.join(map(name_of, short))}."
    )


def refusal(tx: Tx, demands: Sequence[Demand], before: Sequence[Demand] = ()) -> Refused | None:
    """Why these labs cannot be booked. With `before`, only what an edit makes worse counts."""
    was = {demand.roll.lab.id: demand for demand in before}
    for demand in demands:
        earlier = was.get(demand.roll.lab.id)
        if demand.refusal and not (earlier and earlier.refusal):
            return Refused(Reason.NO_ROOM, demand.refusal, 409)
        if demand.short > (earlier.short if earlier else 0):
            return Refused(Reason.NO_ROOM, lack_of_places(demand), 409)
    rolls, cost = [demand.roll for demand in demands], sum(demand.cost for demand in demands)
    limits = money.available_by_limit(tx, rolls[0].course, rolls)
    short = {limit: left for limit, left in limits.items() if left < cost}
    if short and cost > sum(demand.cost for demand in before):
        return Refused(Reason.NO_BUDGET, _lack_of_money(demands, short), 409)
    for demand in demands:
        roll, earlier = demand.roll, was.get(demand.roll.lab.id)
        students = roll.listed - set(roll.lab.staff)
        if (
            students
            and students <= demand.clashes
            and not (earlier and students <= earlier.clashes)
        ):
            when = format_time(roll.lab.start_at, roll.course.terms.time_zone)
            message = f"All its students have another lab during this one, of {when}."
            return Refused(Reason.CLASH, message, 409)
    return None


def _shortages(tx: Tx, rolls: Sequence[Roll]) -> tuple[int, dict[str, int]]:
    """What quotas would pay for these labs, and what each student's would leave to the course, if
    nothing were spent but on the course's labs."""
    course, ids = rolls[0].course, [roll.lab.id for roll in rolls if roll.lab.id is not None]
    last = max(roll.lab.closes_at for roll in rolls)
    earlier = tx.all(Lab, UNCLOSED, Lab.course_id == course.id, Lab.opens_at < last)
    every = [(roll, False) for roll in Roll.of_all(tx, earlier) if roll.lab.id not in ids]
    every += [(roll, True) for roll in rolls]
    paid, short = 0, dict[str, int]()
    users = {u for roll in rolls for u in roll.listed if roll.counts_against_quota(u)}
    own = wallets.of_users(tx, course, users)
    for user in users:
        wallet = own.get(user)
        theirs = [pair for pair in every if user in pair[0].listed]
        for roll, asked in sorted(theirs, key=lambda pair: pair[0].window(user).start):
            window = roll.window(user)
            amount = money.to_come(roll.rate, window, roll.seats.get(user), tx.now)[0]
            drawn = amount = amount * roll.counts_against_quota(user)
            if wallet is not None:
                then = max(window.start, tx.now)
                old, new = course.schedule.at(wallet.now), course.schedule.at(then)
                carried = old is not None and new is not None and old.since == new.since
                wallet = replace(wallet, now=then, spent=wallet.spent * carried)
                drawn = sum(part for _, part in wallet.draw(amount))
            if asked:
                paid += drawn
                short[user] = short.get(user, 0) + amount - drawn
    return paid, {user: amount for user, amount in sorted(short.items()) if amount}


def preview(
    tx: Tx, rolls: Sequence[Roll], before: Sequence[Demand] = (), charged_early: int = 0
) -> Preview:
    """`charged_early` is what an edit would give back before it charges seats anew."""
    demands, first = demands_of(tx, rolls), rolls[0]
    refused = refusal(tx, demands, before)
    limits = money.available_by_limit(tx, first.course, rolls)
    tightest = min(limits, key=limits.__getitem__, default=None)
    available = None if tightest is None else limits[tightest]
    seats = select(Seat.id).where(Seat.lab_id.in_([roll.lab.id for roll in rolls if roll.seats]))
    charged = seat_entries.totals(tx, Entry.seat_id.in_(seats))
    returned = charged_early + sum(money.to_give_back(tx, roll) for roll in rolls)
    cost, (quotas_pay, shortages) = sum(d.cost for d in demands), _shortages(tx, rolls)
    sittings = [demand.fit.sittings if demand.fit else 1 for demand in demands]
    return Preview(
        students=len(first.listed - set(first.lab.staff)),
        seats=len(first.listed),
        price=first.rate / MICRO,
        seats_cost=sum(demand.seats_cost for demand in demands) / MICRO,
        warm_up_cost=sum(demand.warm_up_cost for demand in demands) / MICRO,
        cost=cost / MICRO,
        seats_charged=charged.seat.total() / MICRO,
        warm_up_charged=charged.warm_up.total() / MICRO,
        returned=returned / MICRO,
        total=(cost + charged.seat.total() + charged.warm_up.total() - returned) / MICRO,
        quotas_pay=quotas_pay / MICRO,
        course_pays=(cost - quotas_pay) / MICRO,
        shortages=[Shortage(user=user, course_pays=n / MICRO) for user, n in shortages.items()],
        available=None if available is None else available / MICRO,
        limited_by=tightest and ("fund" if isinstance(tightest, Fund) else "budget"),
        cards=demands[0].cards_for(len(first.listed)),
        dates=[_sitting(tx, demand) for demand in demands],
        sittings=None if None in sittings else max(count or 1 for count in sittings),
        affordable_dates=_affordable(demands, available),
        clashes=sorted(set().union(*(demand.clashes for demand in demands))),
        refusal=Refusal(reason=refused.reason, message=refused.message) if refused else None,
    )


def _sitting(tx: Tx, demand: Demand) -> Sitting:
    lab, fit = demand.roll.lab, demand.fit
    return Sitting(
        warm_up=moment(lab.warm_at),
        start=moment(lab.start_at),
        end=moment(lab.end_at),
        cost=demand.cost / MICRO,
        places=fit.places if fit and fit.places < UNLIMITED // 2 else None,
        overlapping=fit.others if fit else 0,
        split=split_view(tx, demand),
    )
