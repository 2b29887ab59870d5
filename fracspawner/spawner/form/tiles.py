"""A *tile* is one profile as the spawn page shows it, with its sliders as the user last had
them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fracspawner import units
from fracspawner.messages.spawner import CourseOffer, Dial, ProfileOffer
from fracspawner.spawner.options import TEAM_MARK


@dataclass(frozen=True)
class _Kind:
    label: str
    read: Callable[[object], float]
    write: Callable[[float], str]
    steps: tuple[float, ...]


_SIZE_STEPS = (256, 128, 64, 32, 16, 8, 4, 2, 1)
_KINDS = {
    "vram": _Kind("VRAM", units.parse_size_mib, units.format_size, _SIZE_STEPS),
    "compute": _Kind(
        "Compute",
        lambda value: units.parse_percent_bp(value) / 100,
        lambda percent: f"{units.format_number(percent, 1)}%",
        (5, 2.5, 1, 0.5, 0.25, 0.01),
    ),
    "cpu": _Kind(
        "CPU",
        lambda value: units.parse_cpu_milli(value) / 1000,
        lambda cores: f"{cores:g} core{'s' * (cores != 1)}",
        (0.5, 0.25, 0.1, 0.05, 0.001),
    ),
    "ram": _Kind("RAM", units.parse_size_mib, units.format_size, _SIZE_STEPS),
}


@dataclass(frozen=True)
class Setting:
    dial: Dial
    label: str
    value: float
    text: str
    step: float

    @property
    def fixed(self) -> bool:
        return self.dial.low == self.dial.high


@dataclass(frozen=True)
class Tile:
    key: str
    offer: ProfileOffer
    settings: list[Setting]
    used_last: bool
    priority: bool
    meanwhile: ProfileOffer | None
    """The included profile to use while waiting for this one."""

    @property
    def waits(self) -> bool:
        return self.offer.can_wait

    @property
    def usable(self) -> bool:
        return self.offer.refusal is None or self.waits

    @property
    def device_name(self) -> str:
        offer, device = self.offer, self.offer.device
        name = device.name if device else offer.model or "GPU"
        if offer.simulated and "simulated" not in name:
            name += " (simulated)"
        return f"{device.count} × {name}" if device and device.count > 1 else name

    @property
    def adjustable(self) -> bool:
        return not all(setting.fixed for setting in self.settings)

    @property
    def offers_priority(self) -> bool:
        """Only where it can give something: first call on idle time, or a place in a line."""
        offer = self.offer
        return bool(offer.priority_factor) and (offer.burst or offer.on_demand or self.waits)

    @property
    def price(self) -> float:
        """As `previewPrice` in units.js, which takes over once a slider moves."""
        changes = sum((s.value - s.dial.default) * s.dial.price_each for s in self.settings)
        factor = self.offer.priority_factor if self.priority else None
        return (self.offer.price + changes) * (factor or 1)

    @property
    def price_is_a_bound(self) -> bool:
        """Without burst, priority is charged only if it puts the user ahead of somebody."""
        return self.priority and not self.offer.burst

    @property
    def lasts_s(self) -> float | None:
        if self.offer.lasts_s is None or self.price <= 0:
            return None
        if self.offer.spendable is not None:
            return self.offer.spendable.lasts_s(self.price)
        return int(self.offer.lasts_s * self.offer.price / self.price + 1e-6)

    @property
    def percent_of_card(self) -> float | None:
        vram_mib = next((s.value for s in self.settings if s.dial.option == "vram"), None)
        if vram_mib is None or not self.offer.card_mib:
            return None
        return float(units.format_number(min(100, 100 * vram_mib / self.offer.card_mib), 1))

    @property
    def guaranteed_percent(self) -> str | None:
        """Where shares may sum past 100%. `guaranteedShare` in units.js takes over from this."""
        chosen = (s.value for s in self.settings if s.dial.option == "compute")
        share, overcommit = next(chosen, self.percent_of_card), self.offer.overcommit
        if overcommit is None or share is None:
            return None
        sure = max(overcommit.equal_percent, share - overcommit.excess_percent)
        return units.format_number(min(share, sure), 1)


def tiles_of(
    course: CourseOffer, saved: Mapping[str, Any], beside: Sequence[ProfileOffer] = ()
) -> list[Tile]:
    """A team's offer has no free profiles, so it takes the one to use meanwhile from `beside`."""
    free = (p for p in (*course.profiles, *beside) if p.included and p.refusal is None)
    meanwhile = next(free, None)
    same_payer = bool(saved.get("team_pays")) == (course.team is not None)
    tiles = []
    for offer in course.profiles:
        same_course = saved.get("course") in (None, course.course)
        used_last = same_course and same_payer and saved.get("profile") == offer.profile
        last = saved if used_last else {}
        suggestion = course.suggestion
        suggested = (
            [suggestion.vram_mib] if suggestion and suggestion.profile == offer.profile else []
        )
        settings = [
            _setting(dial, last.get(dial.option), suggested if dial.option == "vram" else [])
            for dial in offer.dials
            if not (dial.option == "compute" and offer.compute_follows_vram)
        ]
        if offer.dedicated and offer.device and offer.device.count > 1:
            settings = [
                replace(s, text=f"{s.text} each") if s.dial.option == "vram" else s
                for s in settings
            ]
        # It costs more, so it is asked for anew unless the wait that it was for goes on.
        priority = offer.can_wait and bool(offer.priority_factor) and last.get("priority") is True
        key = f"{course.course or ''}{TEAM_MARK if course.team else ''}/{offer.profile}"
        tiles.append(Tile(key, offer, settings, used_last, priority, meanwhile))
    return tiles


def _setting(dial: Dial, last: object, suggested: list[int]) -> Setting:
    kind = _KINDS[dial.option]
    try:
        value = kind.read(last)
    except ValueError:
        value = dial.default
    if not dial.low <= value <= dial.high:
        value = dial.default
    # A browser moves a slider to its nearest step, so each of these has to be on one.
    spans = [stop - dial.low for stop in (dial.high, dial.default, value, *suggested)]
    fitting = (s for s in kind.steps if all(abs(n / s - round(n / s)) < 1e-6 for n in spans))
    return Setting(dial, kind.label, value, kind.write(value), next(fitting, kind.steps[-1]))
