"""What a choice of profile amounts to, and what it costs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from math import floor

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Options
from fracspawner.settings import Prices, Profile, Span
from fracspawner.units import HOUR_S, WHOLE_CARD_BP, format_cpu, format_size


@dataclass(frozen=True)
class Shape:
    """The resources of one lease. With no VRAM it has no slice."""

    vram_mib: int = 0
    compute_bp: int = 0
    cpu_milli: int | None = None
    ram_mib: int | None = None
    dedicated: bool = False
    priority: bool = False
    on_demand: bool = False
    """It is a home on a card: it takes the CPU and RAM, and not yet the VRAM and compute."""
    parking_mib: int = 0
    """RAM that a home needs for parking, beside `ram_mib`."""
    cards: int = 1
    """How many whole cards of one machine it has, each with this VRAM and compute."""

    @property
    def attached(self) -> Shape:
        """What a home takes in addition while it has its slice."""
        return Shape(self.vram_mib, self.compute_bp, priority=self.priority)

    @property
    def always_on(self) -> Shape:
        return replace(self, on_demand=False, parking_mib=0)

    @property
    def all_ram_mib(self) -> int:
        return (self.ram_mib or 0) + self.parking_mib


def vram_span(profile: Profile, card_mib: int) -> Span | None:
    """The VRAM that a profile offers, where `card_mib` can be leased of a card."""
    vram = Fraction(1) if profile.dedicated else profile.vram
    if isinstance(vram, Fraction):
        size = max(1, floor(card_mib * vram))
        return Span(size, size, size)
    if vram is None or vram.low > card_mib:
        return vram
    return Span(vram.low, min(vram.high, card_mib), min(vram.default, card_mib))


def shape_of(profile: Profile, options: Options, card_mib: int) -> Shape:
    """Apply a user's choices, and refuse those that the profile does not offer."""
    vram_mib = _chosen("vram", options.vram_mib, vram_span(profile, card_mib), format_size) or 0
    compute = profile.compute_bp
    if compute is None and vram_mib:
        part = profile.vram if isinstance(profile.vram, Fraction) else Fraction(vram_mib, card_mib)
        share_bp = _share_bp(part)
        compute = Span(share_bp, share_bp, share_bp)
    if options.priority and not (profile.has_slice and profile.priority):
        raise Refused(Reason.BAD_OPTION, "This profile has no priority. Start it without.")
    return Shape(
        vram_mib=vram_mib,
        compute_bp=_chosen("compute", options.compute_bp, compute, lambda n: f"{n / 100:g}%") or 0,
        cpu_milli=_chosen("cpu", options.cpu_milli, profile.cpu_milli, format_cpu),
        ram_mib=_chosen("ram", options.ram_mib, profile.ram_mib, format_size),
        dedicated=profile.dedicated,
        priority=options.priority,
        on_demand=profile.on_demand,
        cards=profile.cards,
    )


def on_card_of(card_mib: int, profile: Profile, shape: Shape) -> Shape:
    """A profile's shape on a card of another size. A whole card is all of that one, and a default
    compute share follows the VRAM's part of it."""
    if not card_mib:
        return shape
    if shape.dedicated:
        return replace(shape, vram_mib=card_mib)
    if profile.compute_bp is None and isinstance(profile.vram, Span):
        return replace(shape, compute_bp=_share_bp(Fraction(shape.vram_mib, card_mib)))
    return shape


def _share_bp(part: Fraction) -> int:
    return min(WHOLE_CARD_BP, max(100, floor(WHOLE_CARD_BP * part)))


def _chosen(
    option: str, asked: int | None, span: Span | None, write: Callable[[int], str]
) -> int | None:
    if asked is None:
        return span.default if span else None
    if span is None:
        raise Refused(Reason.BAD_OPTION, f"This profile has no {option} to choose. Leave it out.")
    if span.low <= asked <= span.high:
        return asked
    if span.fixed:
        offered = f"is fixed at {write(span.low)}. Leave it out, or pick another profile"
    else:
        offered = f"goes from {write(span.low)} to {write(span.high)}. Choose within that"
    raise Refused(
        Reason.BAD_OPTION, f"You asked for {write(asked)}; this profile's {option} {offered}."
    )


def unit_prices(profile: Profile, prices: Prices) -> dict[str, Fraction]:
    """Micro-credits an hour for a MiB of VRAM, a percent of a card, a core and a MiB of RAM."""
    each = {
        "vram": Fraction(prices.vram_gib_hour_micro, 1024),
        "compute": Fraction(prices.card_compute_hour_micro, 100),
        "cpu": Fraction(prices.cpu_hour_micro),
        "ram": Fraction(prices.ram_gib_hour_micro, 1024),
    }
    by_resource = profile.has_slice and profile.price_micro is None
    return each if by_resource else dict.fromkeys(each, Fraction(0))


def rate_of(profile: Profile, shape: Shape, prices: Prices) -> int:
    """Micro-credits an hour."""
    each = unit_prices(profile, prices)
    rate = (
        (profile.price_micro or 0)
        + each["vram"] * shape.vram_mib * shape.cards
        + each["compute"] * Fraction(shape.compute_bp, 100) * shape.cards
        + each["cpu"] * Fraction(shape.cpu_milli or 0, 1000)
        + each["ram"] * (shape.ram_mib or 0)
    )
    return round(rate * Fraction(str(prices.priority_factor)) if shape.priority else rate)


def rate_and_extra(
    profile: Profile, shape: Shape, prices: Prices, *, bursts: bool
) -> tuple[int, int]:
    """The rate that is certain, and what is added if priority gives a place ahead of somebody.
    With burst, priority always gives something: first call on the card's idle time."""
    full = rate_of(profile, shape, prices)
    certain = full if bursts else rate_of(profile, replace(shape, priority=False), prices)
    return certain, full - certain


def cost(rate: int, ready: int, start: int, end: int) -> int:
    """What [start, end) of a lease costs. However a lease is cut up, the parts sum to the whole."""
    if end <= start:
        return 0
    return rate * (end - ready) // HOUR_S - rate * (start - ready) // HOUR_S


def seconds_to_spend(micro: float, rate: int) -> int:
    """Rounded up, so that a balance runs out to exactly nothing."""
    return max(0, int(-(-micro * HOUR_S // rate)))
