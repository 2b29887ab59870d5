"""Who had a shared card's time, who may have what is idle, and what the sharing cost each slice."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Literal

from fracspawner.messages.common import Meter

Level = Literal["steady", "noticeable", "noisy", "unknown"]
Cause = Literal["cap", "slices", "outside", "throttled"]

NOTICEABLE, NOISY = 0.10, 0.35
"""The slowdowns at which the level changes."""
ENOUGH_S, ENOUGH_RECENT_S = 3.0, 0.2
"""With less working time than this, the level is unknown."""
SWITCHING = 0.05
"""What the card is taken to lose on each turn that it shares: 0.1 ms to switch, after 2 ms. No
clock in a process can tell this from work."""
_STRETCH_S = 5.0
_GROWTH = 1.25

# The six-point Gauss-Legendre rule on 0..1: exact for up to twelve processes, and close beyond.
_NODES = tuple(
    ((1 + sign * x) / 2, weight / 2)
    for x, weight in (
        (0.2386191860831969, 0.4679139345726910),
        (0.6612093864662645, 0.3607615730481386),
        (0.9324695142031521, 0.1713244923791704),
    )
    for sign in (-1, 1)
)


@lru_cache(maxsize=4096)
def turns(loads: tuple[tuple[float, float], ...]) -> tuple[float, ...]:
    """For each slice, the part of its busy time in which it ran, and did not wait for the others.

    A load is the part of some span for which the slice had work, and how many of its processes
    then did. Processes with work get equal turns. Where in the span the work lay is not known, so
    the slices are taken to be independent: w processes beside K others get the mean of
    w / (w + K), which is the integral over 0..1 of w x^(w-1) times the mean of x^K.
    """
    parts = [0.0] * len(loads)
    for x, weight in _NODES:
        factors = [1 - busy + busy * x**count for busy, count in loads]
        product = math.prod(factors)
        for index, (_, count) in enumerate(loads):
            parts[index] += weight * count * x ** (count - 1) * product / factors[index]
    # The card was busy unless all were idle. Scaling to that removes the rule's error in a crowd.
    given = sum(part * busy for part, (busy, _) in zip(parts, loads, strict=True))
    scale = (1 - math.prod(1 - busy for busy, _ in loads)) / given if given else 1
    return tuple(min(1.0, part * scale) for part in parts)


@dataclass(frozen=True)
class Claim:
    """One slice's appetite lately. Shares are parts of the card's time, from 0 to 1."""

    share: float
    used: float
    hungry: bool
    """It would have run more, given more."""
    burst: bool = False
    priority: bool = False

    @property
    def wanted(self) -> float:
        return 1.0 if self.hungry else min(1.0, self.used * _GROWTH)


def allowances(claims: Mapping[str, Claim]) -> dict[str, float]:
    """The share that each slice with `burst` may use now.

    Every slice first gets what it wants of its own share. The idle rest goes to priority leases,
    then to the others, in proportion to their shares. What nobody wants is open to all.
    """
    given = {name: min(claim.share, claim.wanted) for name, claim in claims.items()}
    idle = max(0.0, 1 - sum(given.values()))
    for priority in (True, False):
        takers = {n: c for n, c in claims.items() if c.burst and c.priority == priority}
        shares = sum(claim.share for claim in takers.values())
        for name in sorted(takers, key=lambda n: (claims[n].wanted - given[n]) / claims[n].share):
            claim = claims[name]
            extra = min(claim.wanted - given[name], idle * claim.share / max(shares, claim.share))
            given[name] += extra
            idle, shares = idle - extra, shares - claim.share
    return {n: min(1.0, max(c.share, given[n] + idle)) for n, c in claims.items() if c.burst}


@dataclass(frozen=True)
class Work:
    """How a slice's working time went, in seconds. Adding two gives the two together."""

    wall_s: float = 0
    """From the start of a job to its end, CPU gaps included."""
    busy_s: float = 0
    """With work on the card, from its first turn on."""
    certain_s: float = 0
    """Of `busy_s`, when nothing can have interrupted it."""
    held_s: float = 0
    """Held by its own cap."""
    slices_s: float = 0
    """Of `busy_s`, other slices' turns."""
    outside_s: float = 0
    """Of `busy_s`, the turns of processes in no slice."""
    throttled_s: float = 0
    """Of `busy_s`, what a card at full speed would have saved."""
    queued_slices_s: float = 0
    """Waiting for a first turn, behind other slices."""
    queued_outside_s: float = 0
    doubtful_s: float = 0
    """Of what looks like CPU gaps, the part in which others had the card. It may be waiting."""
    blind_s: float = 0
    """Of `wall_s`, when there may have been a process outside that nothing could measure."""

    def __add__(self, other: Work) -> Work:
        return Work(*(getattr(self, name) + getattr(other, name) for name in _WORK_FIELDS))

    @property
    def received_s(self) -> float:
        return max(0.0, self.busy_s - self.slices_s - self.outside_s)

    @property
    def queued_s(self) -> float:
        return self.queued_slices_s + self.queued_outside_s

    @property
    def gaps_s(self) -> float:
        return max(0.0, self.wall_s - self.busy_s - self.held_s - self.queued_s)

    @property
    def gpu_bound(self) -> bool:
        """It keeps the card fed, so that its speed follows from the time it gets and no more."""
        fed = self.gaps_s <= 0.15 * self.received_s + 0.05 * self.held_s
        return fed and self.queued_s <= self.busy_s


_WORK_FIELDS = tuple(field.name for field in fields(Work))


def total(works: Iterable[Work]) -> Work:
    works = list(works)
    return Work(*(sum(getattr(work, name) for work in works) for name in _WORK_FIELDS))


def observe(own: Work, *, crowd: float, outside: float | None, speed: float) -> Work:
    """Completes what a slice said of itself with what the agent saw of the card at the time.

    `crowd` and `outside` are how many processes of other slices, and of none, had work on average.
    `speed` is the card's, as a part of its full speed. A slice cannot know whom it queued behind,
    so `own` has all of that under `queued_slices_s`.
    """
    blind_s, outside = (own.wall_s, 0.0) if outside is None else (0.0, outside)
    unsure_s = own.busy_s - own.certain_s
    billed_s = max(0.0, unsure_s - own.slices_s)
    company = max(1.0, unsure_s / billed_s) if billed_s else 1
    outside_s = billed_s * outside / (company + outside)
    own_s, others_s = own.certain_s + billed_s - outside_s, own.slices_s + outside_s
    switching = min(1.0, own_s / others_s) * SWITCHING / (1 + SWITCHING) if others_s > 0 else 0
    ahead = crowd + outside
    # With nobody ahead, the time to a first turn is only what any launch takes.
    queued_s = min(own.queued_slices_s, ahead * own.wall_s, own.wall_s - own.busy_s)
    each_s = max(0.0, queued_s) / ahead if ahead else 0
    work = replace(
        own,
        slices_s=own.slices_s * (1 + switching),
        outside_s=outside_s * (1 + switching),
        throttled_s=(own_s - others_s * switching) * (1 - speed),
        queued_slices_s=each_s * crowd,
        queued_outside_s=each_s * outside,
        blind_s=blind_s,
    )
    return replace(work, doubtful_s=min(work.gaps_s, ahead * own.wall_s))


def yielded(work: Work) -> Work:
    """A slice with `burst` is held only to leave time for others, so that is their doing."""
    held_s = work.held_s
    return replace(work, held_s=0, busy_s=work.busy_s + held_s, slices_s=work.slices_s + held_s)


@dataclass(frozen=True)
class Cost:
    """What each cause added to some work's time. Unless that is GPU-bound, only a guide."""

    alone_s: float
    """Its time alone on a sound card, under the same cap."""
    lost_s: dict[Cause, float]

    def slowdown(self, *causes: Cause) -> float:
        return sum(self.lost_s[cause] for cause in causes) / max(self.alone_s, 1e-9)

    @property
    def by_neighbours(self) -> float:
        return self.slowdown("slices", "outside")

    @property
    def by_all(self) -> float:
        return self.slowdown("slices", "outside", "throttled")


def cost(work: Work, cap: float) -> Cost:
    """Time spent waiting is not slowdown: a slice that waits for a neighbour is held by its cap
    for that much less. So the work's time is set against the least that it could have taken."""
    slices_s, outside_s = work.slices_s + work.queued_slices_s, work.outside_s
    received_s, gaps_s = work.received_s, work.gaps_s
    needed_s = max(0.0, received_s - work.throttled_s)

    def least_s(billed_s: float, unbilled_s: float = 0) -> float:
        return min(work.wall_s, max(billed_s / cap, billed_s + unbilled_s + gaps_s))

    with_outside_s = least_s(received_s + outside_s, work.queued_outside_s)
    lost_s: dict[Cause, float] = {
        "cap": max(0.0, least_s(needed_s) - needed_s - gaps_s),
        "slices": min(slices_s, work.wall_s - with_outside_s),
        "outside": with_outside_s - least_s(received_s),
        "throttled": least_s(received_s) - least_s(needed_s),
    }
    others_s = lost_s["slices"] + lost_s["outside"] + lost_s["throttled"]
    return Cost(max(work.wall_s - others_s, 0.02 * work.wall_s), lost_s)


def level(work: Work, cap: float, enough_s: float, spread: float = 0) -> Level:
    """A throttled card is at most noticeable: a student who is alone never reads noisy."""
    if work.wall_s < enough_s:
        return "unknown"
    found = cost(work, cap)
    if max(found.by_neighbours, spread) >= NOISY:
        return "noisy"
    at_worst = cost(work + Work(queued_slices_s=work.doubtful_s), cap).by_all
    if max(found.by_all, spread) >= NOTICEABLE or at_worst >= NOISY:
        return "noticeable"
    return "unknown" if work.blind_s > work.wall_s / 2 else "steady"


def _stretches(history: Sequence[Work]) -> list[Work]:
    """The history in pieces long enough for a cap to have evened out."""
    stretches, piece = [], Work()
    for work in history:
        piece += work
        if piece.wall_s >= _STRETCH_S:
            stretches.append(piece)
            piece = Work()
    return stretches


def judge(history: Sequence[Work], recent: Work, cap: float, window_s: float) -> Meter:
    """The meter of a slice that did this work, oldest first, in the last `window_s`."""
    work = total(history)
    meter = Meter(window_s=round(window_s), recent_level=level(recent, cap, ENOUGH_RECENT_S))
    if work.wall_s < ENOUGH_S:
        return meter
    found, spread = cost(work, cap), 0.0
    if work.gpu_bound and work.blind_s <= work.wall_s / 2:
        meter.slowdown_percent = _percent(found.by_all)
        costs = [cost(piece, cap) for piece in _stretches(history) if piece.gpu_bound]
        if len(costs) >= 2:
            meter.spread_percent = _percent(statistics.pstdev(each.by_all for each in costs))
            spread = statistics.pstdev(each.by_neighbours for each in costs)
    meter.causes = {name: _percent(s / work.wall_s) for name, s in found.lost_s.items()}
    meter.level = level(work, cap, ENOUGH_S, spread)
    meter.received_percent = _percent(min(1.0, work.received_s / work.wall_s))
    worst = max(found.lost_s, key=found.lost_s.__getitem__)
    if found.lost_s[worst] >= 0.02 * work.wall_s:
        meter.cause = worst
    return meter


def interference(slices: Iterable[tuple[Work, float]], *, throttling: bool) -> float | None:
    """The percent by which a card's slices, each with its promised share, were slowed in all."""
    costs = [cost(work, share) for work, share in slices if work.wall_s >= ENOUGH_S]
    if not costs:
        return None
    lost_s = sum(c.alone_s * (c.by_all if throttling else c.by_neighbours) for c in costs)
    return _percent(lost_s / sum(each.alone_s for each in costs))


def _percent(part: float) -> float:
    return round(100 * part, 1)
