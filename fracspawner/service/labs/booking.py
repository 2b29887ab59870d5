"""What labs would cost and take, and whether the pool and the budget cover that."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate

from sqlalchemy import or_, select

from fracspawner.errors import Refused
from fracspawner.messages.common import CardState, Refusal, moment
from fracspawner.messages.labs import Preview, Shortage, Sitting
from fracspawner.messages.reasons import Reason
from fracspawner.rules import labs as rules
from fracspawner.rules.labs import Booking, Fit, format_time
from fracspawner.rules.placement import UNLIMITED, PoolCapacity
from fracspawner.rules.prices import Shape
from fracspawner.service.billing import wallets
from fracspawner.service.labs import money, places, seat_entries
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.leases import capacity
from fracspawner.service.leases.choice import Choice
from fracspawner.store.tables import Course, Entry, Fund, Lab, Seat
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_credits

_DAY_S = 86400


@dataclass(frozen=True)
class Demand:
    """The credits and places that one date of a lab needs, beside the labs that overlap it."""

    roll: Roll
    seats_cost: int
    warm_up_cost: int
    clashes: set[str]
    pool: str | None = None
    per_card: int | None = None
    fit: Fit | None = None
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

    def cards_for(self, seats: int) -> int | None:
        return -(-seats // self.per_card) if self.per_card else None


def _whole_pool(tx: Tx, pool_id: str) -> PoolCapacity:
    """The pool with no slices in it, since ordinary slices are stopped to make room for labs."""
    pool, now = tx.settings.pools[pool_id], capacity.without_leases(tx, pool_id)
    if _counts_held_cards(tx, pool_id):
        return now
    return PoolCapacity([], now.new_card, UNLIMITED if pool.max_cards is None else pool.max_cards)


def closed_cards(tx: Tx, pool_id: str) -> str:
    """Which of a pool's cards take no slices, and who can change that. Each sentence has a space
    before it."""
    found = Counter[tuple[str, str]]()
    for card in capacity.cards_of(tx, pool_id):
        if card.state == CardState.DRAINING:
            found["being drained", "cancel the drain"] += 1
        elif card.error:
            found["out of use with an error", "look into that"] += 1
        elif card.cordoned:
            found["cordoned", "lift the cordon"] += 1
        elif card.noisy:
            found["closed for interference", "look into that"] += 1
    return "".join(
        f" {plural(count, 'card')} of the pool {'is' if count == 1 else 'are'} {state}, and not "
        f"counted while that lasts. An admin can {remedy}."
        for (state, remedy), count in found.items()
    )


def _counts_held_cards(tx: Tx, pool_id: str) -> bool:
    """Otherwise a pool is counted by the cards that it may request."""
    return tx.settings.pools[pool_id].direct or not capacity.is_elastic(tx)


def _bookings(roll: Roll, shape: Shape) -> list[Booking]:
    return [Booking(window, shape, len(users)) for window, users in roll.groups().items()]


def _days(lab: Lab) -> range:
    return range(lab.opens_at // _DAY_S, lab.closes_at // _DAY_S + 1)


class Timetable:
    """Booked labs, beside which a lab must fit. What labs have in common, such as their seats' size
    and the room in their pool, is worked out once, so a timetable is for one transaction."""

    def __init__(self, tx: Tx, booked: Sequence[Roll]) -> None:
        self._tx = tx
        self._by_day = defaultdict[int, list[Roll]](list)
        for roll in booked:
            for day in _days(roll.lab):
                self._by_day[day].append(roll)
        self._choices: dict[tuple[object, ...], Choice | Refused] = {}
        self._pool = cache(partial(_whole_pool, tx))
        self._closed = cache(partial(closed_cards, tx))
        self._places = cache(lambda pool, *asked: rules.places_beside(self._pool(pool), *asked))

    def _choice_of(self, lab: Lab) -> Choice | Refused:
        """Labs of all courses share it, so its price may not be this lab's."""
        if (key := (lab.profile, *lab.sizes.items())) not in self._choices:
            try:
                self._choices[key] = places.choice_of(self._tx, lab)
            except Refused as refusal:
                self._choices[key] = refusal
        return self._choices[key]

    def demand_of(self, roll: Roll) -> Demand:
        tx, lab = self._tx, roll.lab
        same_days = {other.lab: other for day in _days(lab) for other in self._by_day[day]}
        others = [r for r in same_days.values() if r is not roll and r.lab.closes_at > tx.now]
        mine = [(window, users) for window, users in roll.groups().items() if window.end > tx.now]
        clashes = {
            user
            for other in others
            for their_window, theirs in other.groups().items()
            for window, users in mine
            if window.overlaps(their_window)
            for user in users & theirs
        }
        costs, choice = money.needed(roll, tx.now), self._choice_of(lab)
        if isinstance(choice, Refused):
            return Demand(roll, *costs, clashes, refusal=choice.message)
        if choice.pool is None:
            return Demand(roll, *costs, clashes)
        pool_id, shape, beside = choice.pool, choice.shape, []
        for other in others:
            if isinstance(its := self._choice_of(other.lab), Choice) and its.pool == pool_id:
                beside += _bookings(other, its.shape)
        direct = tx.settings.pools[pool_id].direct
        per_card = None if direct else self._pool(pool_id).new_card.holds(shape)
        fit = rules.fit(partial(self._places, pool_id), _bookings(roll, shape), beside, tx.now)
        explained = fit is not None and fit.short and _counts_held_cards(tx, pool_id)
        closed = self._closed(pool_id) if explained else ""
        return Demand(roll, *costs, clashes, pool_id, per_card, fit, closed_cards=closed)


def demands_of(tx: Tx, rolls: Sequence[Roll]) -> list[Demand]:
    """Of the dates of one lab, which are not compared with each other."""
    labs = [roll.lab for roll in rolls]
    near = or_(*((Lab.opens_at < lab.closes_at) & (Lab.closes_at > lab.opens_at) for lab in labs))
    others = tx.all(Lab, UNCLOSED, near, Lab.id.not_in([lab.id for lab in labs if lab.id]))
    return list(map(Timetable(tx, Roll.of_all(tx, others)).demand_of, rolls))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def lack_of_places(demand: Demand) -> str:
    fit, lab, zone = demand.fit, demand.roll.lab, demand.roll.course.terms.time_zone
    assert fit is not None
    cards = demand.cards_for(fit.seats)
    needs = plural(fit.seats, "seat") + (f" on {plural(cards, 'card')}" if cards else "")
    text = (
        f"The lab of {format_time(lab.start_at, zone)} needs {needs}, but the pool {demand.pool} "
        f"has room for {fit.places:,}"
    )
    if fit.others and fit.others_end is not None:
        text += (
            f" beside the {plural(fit.others, 'seat')} that other labs have until "
            f"{format_time(fit.others_end, zone)} (warm-up counts too)"
        )
    text += f".{demand.closed_cards}"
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
        dates=[_sitting(demand) for demand in demands],
        sittings=None if None in sittings else max(count or 1 for count in sittings),
        affordable_dates=_affordable(demands, available),
        clashes=sorted(set().union(*(demand.clashes for demand in demands))),
        refusal=Refusal(reason=refused.reason, message=refused.message) if refused else None,
    )


def _sitting(demand: Demand) -> Sitting:
    lab, fit = demand.roll.lab, demand.fit
    return Sitting(
        warm_up=moment(lab.warm_at),
        start=moment(lab.start_at),
        end=moment(lab.end_at),
        cost=demand.cost / MICRO,
        places=fit.places if fit and fit.places < UNLIMITED // 2 else None,
        overlapping=fit.others if fit else 0,
    )
