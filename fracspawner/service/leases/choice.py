"""From untrusted options to what a user is entitled to and can pay for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

from pydantic import ValidationError

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import CreditPart, Options, Person, Spendable
from fracspawner.rules import prices
from fracspawner.rules.pools import Wish
from fracspawner.rules.quota import NEVER, day_of
from fracspawner.service.billing import balances, team_wallets
from fracspawner.service.courses import archived, members, teams
from fracspawner.service.leases import capacity, lifecycle
from fracspawner.settings import Profile, Settings, Span, dump, explain
from fracspawner.store.tables import Course, Lease, Role, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S, MICRO, format_credits, format_duration

FILES_STAY = "A free profile still gives you your files."
_DRAWING = (LeaseState.STARTING, LeaseState.RUNNING)
_ABOUT_WAITING = ("wait", "meanwhile", "start_when_ready")


@dataclass(frozen=True)
class Choice:
    key: str
    profile: Profile
    course: Course | None
    options: Options
    shape: prices.Shape
    rate: int
    pool: str | None
    """The one that `shape` is for: the profile's first, until `in_pool` picks another."""
    priority_extra: int = 0
    """What is added to `rate` if priority gives a place ahead of somebody."""
    team: Team | None = None
    """Whose allowance pays, in place of the user's own."""
    cards_mib: Mapping[str, int] = field(default_factory=dict, compare=False)
    """What a card can lease in each pool that may serve it, in order of preference."""

    @property
    def pools(self) -> list[str]:
        return list(self.cards_mib)

    @property
    def wish(self) -> Wish:
        return Wish({pool_id: self.shape_in(pool_id) for pool_id in self.cards_mib})

    def shape_in(self, pool_id: str | None) -> prices.Shape:
        if pool_id is None or pool_id == self.pool or pool_id not in self.cards_mib:
            return self.shape
        return prices.on_card_of(self.cards_mib[pool_id], self.profile, self.shape)

    def in_pool(self, pool_id: str | None) -> Choice:
        """The same choice, at the same price, in another of its `pools`."""
        if pool_id not in self.cards_mib:
            return self
        return replace(self, pool=pool_id, shape=self.shape_in(pool_id))

    @property
    def priced_card_mib(self) -> int:
        """Fractions and prices go by the smallest card, so that neither depends on the pool."""
        return min(self.cards_mib.values(), default=0)

    @property
    def team_id(self) -> int | None:
        return self.team.id if self.team else None

    @property
    def image(self) -> str | None:
        return self.profile.image or (self.course.terms.image if self.course else None)


def read_options(given: Mapping[str, Any]) -> Options:
    try:
        return Options.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(explain(error, Options)[:3])
        raise Refused(
            Reason.BAD_OPTION, f"Correct your options and start again: {problems}."
        ) from None


def free_profile(settings: Settings) -> str:
    return next(key for key, profile in settings.profiles.items() if profile.open_to_all)


def offers(course: Course | None, key: str, profile: Profile) -> bool:
    if profile.open_to_all or course is None:
        return profile.open_to_all
    listed = course.terms.profiles
    return not profile.restricted if listed is None else key in listed


def check_entitled(course: Course | None, role: Role, key: str, profile: Profile) -> None:
    if not offers(course, key, profile):
        who = f"{course.name} does not offer" if course else "You are in no course that offers"
        message = f"{who} {profile.name or key}. Pick another profile, or ask your instructor."
        raise Refused(Reason.FORBIDDEN_PROFILE, message, 403)
    if course and course.terms.lab_only and profile.has_slice and role == Role.STUDENT:
        message = f"{course.name} gives slices in its scheduled labs only. {FILES_STAY}"
        raise Refused(Reason.LAB_ONLY, message, 403)


def resolve(tx: Tx, person: Person, options: Options) -> Choice:
    """Check the profile, the course and the sizes, and work out the price."""
    key = options.profile or free_profile(tx.settings)
    enrolled = members.courses_of(tx, person.user, person.groups)
    profile = tx.settings.profiles.get(key)
    if profile is None:
        theirs = [
            known
            for known, each in tx.settings.profiles.items()
            if each.open_to_all or any(offers(course, known, each) for course, _ in enrolled)
        ]
        message = f"There is no profile {key}. Pick one of {', '.join(theirs)}."
        raise Refused(Reason.UNKNOWN_PROFILE, message)
    archived.check_open(tx.db.get(Course, options.course) if options.course else None)
    course, role = _paying_course(enrolled, options.course, key, profile)
    check_entitled(course, role, key, profile)
    choice = priced(tx, key, course, options)
    if not (options.team_pays and choice.rate and course):
        return choice
    if (team := teams.of_user(tx, person.user).get(course.id)) is None:
        message = f"You are in no team in {course.name}. Start it on your own credits."
        raise Refused(Reason.NO_TEAM, message, 403)
    return replace(choice, team=team)


def _paying_course(
    enrolled: list[tuple[Course, Role]], asked: str | None, key: str, profile: Profile
) -> tuple[Course | None, Role]:
    if asked is not None:
        if fitting := [pair for pair in enrolled if pair[0].id == asked]:
            return fitting[0]
        yours = ", ".join(course.id for course, _ in enrolled)
        advice = f"Choose one of yours: {yours}." if yours else "Ask its instructor to add you."
        raise Refused(Reason.NOT_ENROLLED, f"You are not in the course {asked}. {advice}", 403)
    fitting = [(course, role) for course, role in enrolled if offers(course, key, profile)]
    if profile.has_slice:
        fitting = [p for p in fitting if not p[0].terms.lab_only or p[1] != Role.STUDENT] or fitting
    if len(fitting) > 1 and not profile.included:
        names = ", ".join(course.id for course, _ in fitting)
        raise Refused(
            Reason.WHICH_COURSE, f"Say which course pays, with the option course: {names}."
        )
    return fitting[0] if fitting else (None, Role.STUDENT)


def priced(
    tx: Tx,
    key: str,
    course: Course | None,
    options: Options,
    card_mib: Callable[[str], int] | None = None,
) -> Choice:
    """`card_mib` is `capacity.size_mib`, for a caller who has the pools' sizes already."""
    profile = tx.settings.profiles[key]
    cards_mib = _cards_mib(tx, profile, card_mib or partial(capacity.size_mib, tx))
    shape = prices.shape_of(profile, options, min(cards_mib.values(), default=0))
    if shape.on_demand and tx.settings.parking.enabled:
        shape = replace(shape, parking_mib=shape.vram_mib)
    charged = course is not None and course.terms.credits
    rate, extra = prices.rate_and_extra(
        profile, shape, tx.settings.prices, bursts=bursts(tx.settings, profile)
    )
    pool = next(iter(cards_mib), None)
    if pool is not None:
        shape = prices.on_card_of(cards_mib[pool], profile, shape)
    return Choice(
        key, profile, course, options, shape, rate * charged, pool, extra * charged, None, cards_mib
    )


def _cards_mib(tx: Tx, profile: Profile, card_mib: Callable[[str], int]) -> dict[str, int]:
    """A pool that has never had a card, and has no `vram`, is passed over."""
    named = tx.settings.pools_of(profile) if profile.has_slice else []
    if profile.vram is None and not profile.dedicated:
        return dict.fromkeys(named, 0)
    known = {pool_id: size for pool_id in named if (size := card_mib(pool_id))}
    if not known:
        raise no_cards(named[0]) if tx.settings.pools[named[0]].measured else _no_vram(named[0])
    return known


def least_options(profile: Profile) -> Options:
    """The smallest that a profile's ranges allow."""
    vram = profile.vram if isinstance(profile.vram, Span) else None
    spans = {"vram_mib": vram, "compute_bp": profile.compute_bp}
    spans |= {"cpu_milli": profile.cpu_milli, "ram_mib": profile.ram_mib}
    return Options().model_copy(update={name: s.low for name, s in spans.items() if s})


def bursts(settings: Settings, profile: Profile) -> bool:
    """Whether its slices are paced, and may use what their neighbours leave idle."""
    if not (profile.has_slice and profile.burst and settings.sharing.pacing):
        return False
    pools = (settings.pools[pool_id] for pool_id in settings.pools_of(profile))
    return not (profile.dedicated or all(pool.direct for pool in pools))


def no_cards(pool: str) -> Refused:
    return Refused(
        Reason.NO_CARDS, f"The pool {pool} has no cards. Tell an admin. {FILES_STAY}", 409
    )


def _no_vram(pool: str) -> Refused:
    message = f"This profile asks for VRAM, and the pool {pool} has no vram setting. Tell an admin."
    return Refused(Reason.NO_CARDS, f"{message} {FILES_STAY}", 409)


def price_again(tx: Tx, lease: Lease) -> Choice | None:
    """What a lease was made for, on the cards as they are now. None if that cannot be had."""
    if lease.profile not in tx.settings.profiles:
        return None
    try:
        choice = priced(tx, lease.profile, tx.course(lease.course_id), read_options(lease.options))
    except Refused:
        return None
    return choice.in_pool(lease.pool)


def stored_options(choice: Choice) -> dict[str, Any]:
    """The `user_options` that ask for this choice again."""
    options = {k: v for k, v in dump(choice.options).items() if k not in _ABOUT_WAITING}
    course = {"course": choice.course.id} if choice.course else {}
    return {**options, "profile": choice.key, **course}


def new_lease(
    tx: Tx, lease_id: str, user: str, choice: Choice, seat_id: int | None = None
) -> Lease:
    """Make a lease that is `waiting`, on no card. It keeps the sizes and price of now."""
    profile, course = choice.profile, choice.course
    lease = Lease(
        number=tx.next_lease_number(),
        id=lease_id,
        user=user,
        seat_id=seat_id,
        team_id=choice.team_id,
        course_id=course.id if course else None,
        options=stored_options(choice),
        profile=choice.key,
        profile_name=profile.name or choice.key,
        pool=choice.pool,
        preferred_pool=tx.settings.pool_of(profile) if profile.spills else None,
        burst=profile.burst,
        priority_extra=choice.priority_extra,
        image=choice.image,
        created_at=tx.now,
        ticket=None,
        deadlines=[],
        **vars(choice.shape),
    )
    lease.set_price(choice.rate)
    if course is not None and seat_id is None:
        members.note_arrival(tx, course, user)
    return tx.add(lease)


class CreditCheck:
    """What one user can pay for in one course, given the servers that already draw on it."""

    def __init__(
        self,
        tx: Tx,
        course: Course,
        user: str,
        without: Lease | None = None,
        team: Team | None = None,
    ) -> None:
        self._tx, self._course, self._team = tx, course, team
        self._wallet = team_wallets.paying(tx, course, user, team.id if team else None)
        self._shared = balances.shared_balances(tx, course)
        own = [
            lease
            for lease in lifecycle.serving(tx, user)
            if lease.course_id == course.id and lease.state != LeaseState.STOPPING
        ]
        gone = without.id if without else ""
        self._freed_rate = sum(lease.rate for lease in own if gone in (lease.id, lease.home_id))
        drawing = [lease for lease in own if lease.team_id is None]
        if team is not None:
            drawing = tx.all(Lease, Lease.team_id == team.id, Lease.state.in_(_DRAWING))
        self._other_rate = sum(x.rate for x in drawing if gone not in (x.id, x.home_id))
        """What will still be drawn from the same wallet."""

    @property
    def spendable(self) -> Spendable | None:
        if (left := self.left) is None:
            return None
        parts = self._wallet.parts if self._wallet else [(NEVER, left)]
        return Spendable(
            left=left / MICRO,
            parts=[CreditPart(left=x / MICRO, lapses_s=self._until(at)) for at, x in parts],
            drawn=self._other_rate / MICRO if self._wallet else 0,
        )

    def _until(self, at: int) -> int | None:
        """Whole minutes for a distant time, so that an offer does not change each second."""
        seconds = at - self._tx.now
        return None if at == NEVER else seconds if seconds < HOUR_S else seconds - seconds % 60

    @property
    def left(self) -> int | None:
        limits = [shared.left for shared in self._shared]
        return min([self._wallet.left, *limits] if self._wallet else limits, default=None)

    @property
    def limited_by(self) -> Literal["quota", "budget", "fund"] | None:
        """Which limit `left` is that of."""
        left = self.left
        if self._wallet is not None and self._wallet.left == left:
            return "quota"
        return next((kind for kind, shared in self._named_limits if shared.left == left), None)

    @property
    def _named_limits(self) -> list[tuple[Literal["budget", "fund"], balances.SharedBalance]]:
        limits = zip(balances.limits_of(self._course), self._shared, strict=False)
        return [("budget" if x is self._course else "fund", shared) for x, shared in limits]

    def shortage(self, rate: int) -> str | None:
        """What `check` would say, to someone who already has their files."""
        try:
            self.check(rate)
        except Refused as refusal:
            return refusal.message.removesuffix(FILES_STAY).rstrip()
        return None

    def check(self, rate: int) -> None:
        if not rate:
            return
        course, least_s = self._course, max(1, self._tx.settings.admission.min_runtime_s)
        if self._wallet is not None:
            left, need = self._wallet.left, (self._other_rate + rate) * least_s
            if not left and course.schedule.end <= self._tx.now:
                last = day_of(course.schedule.periods[-1].end - 1, course.terms.time_zone)
                message = f"The quota of {course.name} ended on {last}. {FILES_STAY}"
                raise Refused(Reason.QUOTA_ENDED, message, 403)
            if left * HOUR_S < need:
                message = f"{self._too_few_credits(left, least_s)} {FILES_STAY}"
                raise Refused(Reason.NO_CREDITS, message, 403)
        rate -= self._freed_rate
        lacking = [
            self._too_little_shared(kind, shared.left, least_s)
            for kind, shared in self._named_limits
            if shared.left * HOUR_S < (shared.rate + shared.starting_rate + rate) * least_s
        ]
        if lacking:
            advice = f"Only an admin can raise {'it' if len(lacking) == 1 else 'them'}"
            message = f"{' '.join(lacking)} {advice}, so tell your instructor. {FILES_STAY}"
            raise Refused(Reason.NO_BUDGET, message, 403)

    def _too_few_credits(self, left: int, least_s: int) -> str:
        name, ask = self._course.name, "Your instructor can give you more."
        who = f"Your team {self._team.name} has" if self._team else "You have"
        opens = None if self._team else self._course.schedule.opens(self._tx.now)
        if left <= 0 and opens is not None:
            return f"Your credits in {name} begin on {day_of(opens, self._course.terms.time_zone)}."
        if left <= 0:
            return f"{who} no credits left in {name}. {ask}"
        have = f"{who} {format_credits(left / MICRO)} credits left in {name}"
        short = f"{have}, too few for {format_duration(least_s)} of"
        if left * HOUR_S < (self._other_rate + self._cheapest_rate) * least_s:
            return f"{short} any paid profile. {ask}"
        return f"{short} this profile. Pick a cheaper one, or ask your instructor."

    @cached_property
    def _cheapest_rate(self) -> int:
        """Of the course's paid profiles, each at its smallest."""
        rates = []
        for key, profile in self._tx.settings.profiles.items():
            if offers(self._course, key, profile):
                with suppress(Refused):
                    rates.append(priced(self._tx, key, self._course, least_options(profile)).rate)
        return min(filter(None, rates), default=0)

    def _too_little_shared(self, kind: str, left: int, least_s: int) -> str:
        course = self._course
        limit = f"The budget of {course.name}"
        if kind == "fund":
            limit = f"The fund {course.fund_id}, which {course.name} draws on,"
        if left:
            return f"{limit} has too little left for {format_duration(least_s)} of this profile."
        return f"{limit} is used up{', or booked for labs' if course.booked else ''}."
