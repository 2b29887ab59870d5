"""What the spawn page shows a user."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from math import ceil

from sqlalchemy import bindparam, func, select

from fracspawner.errors import Refused
from fracspawner.messages.common import EndReason, moment
from fracspawner.messages.spawner import (
    CourseOffer,
    Dial,
    LastRun,
    Offer,
    Options,
    Overcommit,
    Person,
    ProfileOffer,
    Suggestion,
)
from fracspawner.rules import prices
from fracspawner.rules.placement import UNLIMITED
from fracspawner.service.admission.evaluation import Decision, Evaluation, nothing_free
from fracspawner.service.courses import members, teams
from fracspawner.service.labs import attendance
from fracspawner.service.leases import attachments, capacity, closed_cards, devices, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.settings import Profile, Span
from fracspawner.store.tables import Course, Lease, Role, Server, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO, format_size

_RUNS_CONSIDERED = 5
_HEADROOM = 1.25
_SIZE_STEP_MIB = 256
_NEWEST = select(Lease).where(Lease.user == bindparam("user")).order_by(Lease.number.desc())
_HAD_SERVER = Lease.server.has(Server.name == bindparam("server"))
_WAIT_WAS_ENDED = Lease.server_id.is_(None) & Lease.end_reason.in_(
    (EndReason.EXPIRED, EndReason.STAFF)
)
# By its end: a lease from the line, or a seat's, is made long before its server starts.
_LAST_RUN = (
    select(Lease)
    .where(Lease.user == bindparam("user"), _WAIT_WAS_ENDED | _HAD_SERVER)
    .where(Lease.stopped_at.is_not(None), Lease.home_id.is_(None))
    .order_by(func.coalesce(Lease.ended_at, Lease.stopped_at).desc())
    .order_by(func.coalesce(Lease.ready_at, Lease.stopped_at).desc(), Lease.number.desc())
    .limit(1)
)
_RECENT_CHOICES = _NEWEST.where(Lease.home_id.is_(None), Lease.seat_id.is_(None)).limit(20)
_MEASURED_RUNS = _NEWEST.where(
    Lease.course_id == bindparam("course"), Lease.vram_peak_mib > 0, Lease.pool.is_not(None)
).limit(_RUNS_CONSIDERED)


class _OfferBuilder:
    def __init__(self, tx: Tx, user: str, server_name: str) -> None:
        self.tx, self.user, self.evaluation = tx, user, Evaluation(tx, user, server_name)
        self._typical_card = cache(partial(capacity.typical_card, tx))
        self._device = cache(partial(devices.of_pool, tx))
        self._line_length = cache(partial(line.length_in, tx))

    def course(self, course: Course | None, role: Role) -> CourseOffer:
        tx = self.tx
        left = self.evaluation.credit(course).left if course else None
        profiles = [
            self.profile(course, role, key, profile)
            for key, profile in tx.settings.profiles.items()
            if choices.offers(course, key, profile) or not profile.restricted
        ]
        limited = course is not None and role == Role.STUDENT and course.terms.credits
        return CourseOffer(
            course=course.id if course else None,
            name=course.name if course else "No course",
            remaining=None if left is None else left / MICRO,
            limited_by=self.evaluation.credit(course).limited_by if course else None,
            next_reset=moment(course.schedule.next_reset(tx.now)) if course and limited else None,
            opens=moment(course.schedule.opens(tx.now)) if course and limited else None,
            profiles=profiles,
            suggestion=_suggest(tx, self.user, course, profiles) if course else None,
        )

    def team(self, course: Course, team: Team) -> CourseOffer:
        """The course's paid profiles, as the team's allowance would pay for them."""
        credit = self.evaluation.credit(course, team)
        profiles = [
            self.profile(course, Role.STUDENT, key, profile, team)
            for key, profile in self.tx.settings.profiles.items()
            if choices.offers(course, key, profile)
        ]
        return CourseOffer(
            course=course.id,
            name=course.name,
            team=team.name,
            remaining=(credit.left or 0) / MICRO,
            limited_by=credit.limited_by,
            profiles=[each for each in profiles if each.price],
        )

    def profile(
        self,
        course: Course | None,
        role: Role,
        key: str,
        profile: Profile,
        team: Team | None = None,
    ) -> ProfileOffer:
        settings = self.tx.settings
        offer = ProfileOffer(
            profile=key,
            name=profile.name or key,
            description=profile.description,
            included=profile.included,
            has_slice=profile.has_slice,
            on_demand=profile.on_demand,
            pool=settings.pool_of(profile) if profile.has_slice else None,
            pools=settings.pools_of(profile) if profile.has_slice else [],
            burst=profile.burst,
            dedicated=profile.dedicated,
        )
        priced = partial(choices.priced, self.tx, key, course, card_mib=self.evaluation.card_mib)
        try:
            choice = priced(Options())
            if choice.pool is not None:
                choice = choice.in_pool(
                    self.evaluation.left_for(choice).first_with_room(choice.wish)
                )
            offer.dials = _dials(self.tx, choice)
            offer.price = choice.rate / MICRO
            if choice.rate and course:
                offer.spendable = self.evaluation.credit(course, team).spendable
                offer.lasts_s = offer.spendable.lasts_s(offer.price) if offer.spendable else None
            if choice.pool is not None:
                self._describe_slice(offer, choice, choice.pool)
            choices.check_entitled(course, role, key, profile)
            # It can be picked if its smallest sizes can start, even where its defaults cannot.
            least = priced(choices.least_options(profile))
            if (
                self.evaluation.decide(replace(least, team=team)) == Decision.WAIT
                and offer.free == 0
            ):
                self._describe_wait(offer, choice)
            if course and least.shape.on_demand:
                offer.attach_refusal = self.evaluation.credit(course, team).shortage(least.rate)
        except Refused as refusal:
            offer.refusal = refusal.message
        return offer

    def _describe_wait(self, offer: ProfileOffer, choice: choices.Choice) -> None:
        offer.can_wait, offer.refusal = True, nothing_free(self.tx, choice).message
        offer.closed_cards = closed_cards.of_pools(self.tx, choice.pools)
        if not (offer.closed_cards and offer.closed_cards.all_closed):
            offer.estimate_s = line.newcomers_wait_s(self.tx, choice)

    def _describe_slice(self, offer: ProfileOffer, choice: choices.Choice, pool_id: str) -> None:
        settings, card = self.tx.settings, self._typical_card(pool_id)
        offer.model = card.model if card else settings.pools[pool_id].model
        offer.simulated = bool(card and card.simulated)
        offer.pool, offer.card_mib = pool_id, choice.cards_mib[pool_id]
        offer.device = self._device(pool_id, choice.shape.cards)
        names = dict.fromkeys(self._device(each, choice.shape.cards).name for each in choice.pools)
        offer.other_devices = [name for name in names if name != offer.device.name]
        offer.waiting = self._line_length(*choice.pools)
        offer.compute_follows_vram = choice.profile.compute_bp is None
        free = self.evaluation.left_for(choice).free(choice.wish)
        offer.free = free if free < UNLIMITED // 2 else None
        offer.burst = choices.bursts(settings, choice.profile)
        offer.priority_factor = settings.prices.priority_factor if choice.profile.priority else None
        admission, pool = settings.admission, settings.pools[pool_id]
        if settings.overcommit_of(pool) > 1 and not (pool.direct or offer.dedicated):
            offer.overcommit = Overcommit(
                excess_percent=100 * (admission.compute_overcommit - 1),
                equal_percent=100 / admission.slices_per_card,
            )


def offer_for(tx: Tx, person: Person, replacing: Lease | None = None) -> Offer:
    """With `replacing`, as it will be once that lease has ended."""
    name = replacing.server.name if replacing and replacing.server else person.server_name
    builder = _OfferBuilder(tx, person.user, name)
    enrolled = members.courses_of(tx, person.user, person.groups)
    theirs = teams.of_user(tx, person.user)
    shared = [builder.team(x, theirs[x.id]) for x, _ in enrolled if x.id in theirs]
    offer = Offer(
        courses=[builder.course(*pair) for pair in enrolled]
        or [builder.course(None, Role.STUDENT)],
        teams=[each for each in shared if each.profiles],
        last_run=_last_run(tx, person),
        line=line.view_for(tx, person.user),
        missed_turn=line.missed_turn(tx, person.user),
        seat=attendance.seat_view(tx, person, builder.evaluation.replacing),
        next_lab=attendance.next_view(tx, person.user),
    )
    if replacing is not None:
        _note_last_amounts(offer, [replacing, *tx.run(_RECENT_CHOICES, user=person.user)])
    return offer


def _note_last_amounts(offer: Offer, leases: list[Lease]) -> None:
    """Each profile's dials get the amounts of the first of `leases` that was for that profile."""
    first = {(lease.course_id, lease.profile): lease for lease in reversed(leases)}
    for course in offer.courses + offer.teams:
        for profile in course.profiles:
            if lease := first.get((course.course, profile.profile)):
                amounts = {"vram": lease.vram_mib, "compute": lease.compute_bp / 100}
                amounts |= {"cpu": (lease.cpu_milli or 0) / 1000, "ram": lease.ram_mib or 0}
                for dial in profile.dials:
                    amount = amounts[dial.option]
                    dial.last = amount if dial.low <= amount <= dial.high else None


def _dials(tx: Tx, choice: choices.Choice) -> list[Dial]:
    """The amounts are those on the card that it would get. Where they depend on that card, their
    prices are scaled to the smallest, by which the profile is priced."""
    profile, share = choice.profile, choice.shape.compute_bp
    each, card_mib = prices.unit_prices(profile, tx.settings.prices), choice.priced_card_mib
    larger = Fraction(choice.cards_mib[choice.pool], card_mib) if choice.pool and card_mib else 1
    if profile.dedicated:
        card_mib = choice.shape.vram_mib
        each["vram"] *= Fraction(profile.cards) / larger
        each["compute"] *= profile.cards
    elif profile.compute_bp is None and isinstance(profile.vram, Span):
        each["compute"] *= larger
    spans = {
        "vram": (prices.vram_span(profile, card_mib), 1),
        "compute": (profile.compute_bp or (Span(share, share, share) if share else None), 100),
        "cpu": (profile.cpu_milli, 1000),
        "ram": (profile.ram_mib, 1),
    }
    return [
        Dial.model_validate(
            {
                "option": option,
                **{bound: number / scale for bound, number in vars(span).items()},
                "price_each": float(each[option] / MICRO) if choice.rate else 0,
            }
        )
        for option, (span, scale) in spans.items()
        if span is not None
    ]


def _last_run(tx: Tx, person: Person) -> LastRun | None:
    lease = tx.run_first(_LAST_RUN, user=person.user, server=person.server_name)
    if lease is None or lease.stopped_at is None or lease.end_reason is None:
        return None
    return LastRun(
        reason=EndReason(lease.end_reason),
        message=lifecycle.end_message(lease) or "",
        ended=moment(lease.stopped_at),
        ran_s=lease.stopped_at - (lease.ready_at or lease.stopped_at),
        charged=(lease.charged + attachments.totals(tx, lease)[0]) / MICRO,
        profile=lease.profile,
        course=lease.course_id,
    )


def _suggest(tx: Tx, user: str, course: Course, offers: list[ProfileOffer]) -> Suggestion | None:
    runs = tx.run(_MEASURED_RUNS, user=user, course=course.id)
    if not runs:
        return None
    last, peak = runs[0], max(run.vram_peak_mib or 0 for run in runs)
    need = last.vram_mib + 1 if last.refusals else ceil(peak * _HEADROOM)
    wish = ceil(max(need, last.vram_mib * 1.5 * bool(last.refusals)) / _SIZE_STEP_MIB)
    sizes = [
        (int(max(dial.low, min(dial.high, wish * _SIZE_STEP_MIB))), offer.price, index)
        for index, offer in enumerate(offers)
        if offer.refusal is None or offer.can_wait
        for dial in offer.dials
        if dial.option == "vram" and dial.high >= need
    ]
    if not sizes:
        return None
    size, _, index = min(sizes)
    name, had = f"{offers[index].name} ({format_size(size)})", format_size(last.vram_mib)
    if last.refusals:
        message = f"Your last run ran out of memory in {had}. Try {name}."
    elif size <= last.vram_mib * 0.75:
        message = f"Your recent runs peaked at {format_size(peak)} of {had}. {name} should do."
    else:
        return None
    return Suggestion(profile=offers[index].profile, vram_mib=size, message=message)
