"""A survey in words. The Lab extension shows the same title, facts and notes as the terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fracspawner.diagnose.check import verdict
from fracspawner.diagnose.check.survey import Card, Survey
from fracspawner.diagnose.check.timing import Timing
from fracspawner.units import format_credits, format_duration, format_size

Facts = Iterator[tuple[str, str]]

_TITLES: dict[verdict.Kind, str] = {
    "slice": "A slice of one {}",
    "whole_card": "A whole {}, with nobody else on it now",
    "shared_card": "One {}, which other users are on too",
    "unexplained_load": "One {}, with load that nothing here explains",
    "mig": "A MIG partition: {}",
    "vgpu": "A vGPU: {}",
    "cpu_profile": "A CPU profile, with no GPU",
    "no_gpu": "No GPU",
    "unknown": "One {}, but whether it is shared cannot be told",
}
_KIND_NOTES = {
    "mig": "A MIG partition has memory and cores of its own, so neighbours hardly affect it.",
    "vgpu": "A vGPU's host gives turns on the card to other machines, which cannot be seen here.",
}
_CAUSES = {
    "cap": "your own share",
    "slices": "other slices",
    "outside": "a process outside any slice",
    "throttled": "the card running slowly, for heat or power",
}


@dataclass(frozen=True)
class Fact:
    label: str
    value: str


@dataclass
class Report:
    kind: verdict.Kind
    title: str
    simulated: bool
    facts: list[Fact]
    notes: list[str]
    cards: list[Card]
    slice: dict[str, Any] | None
    hub: dict[str, Any] | None
    timing: Timing | None = None

    def text(self) -> str:
        width = max((len(fact.label) for fact in self.facts), default=0)
        rows = "\n".join(f"  {fact.label:{width}}  {fact.value}" for fact in self.facts)
        notes = (textwrap.fill(note, 100) for note in self.notes)
        return "\n\n".join(part for part in (self.title, rows, *notes) if part)


def describe(found: Survey, over_s: int = 0) -> Report:
    kind = verdict.kind(found)
    if found.cards or kind != "unknown":
        title = _TITLES[kind].format(found.cards[0].model if found.cards else "")
    else:
        title = "No GPU that works"
    facts = [*_card_facts(found), *_slice_facts(found), *_hub_facts(found.status)]
    return Report(
        kind=kind,
        title=title,
        simulated=any(card.model.endswith("(simulated)") for card in found.cards),
        facts=[Fact(*fact) for fact in facts],
        notes=[*found.problems, *_notes(found, kind, over_s)],
        cards=found.cards,
        slice=_slice(found),
        hub=found.status,
    )


def _slice(found: Survey) -> dict[str, Any] | None:
    if not (limits := found.limits):
        return None
    return {
        "vram_mib": limits.vram_mib,
        "used_mib": found.usage.used_mib if found.usage else None,
        "compute_percent": limits.compute_bp / 100 if limits.compute_bp else None,
        "burst": limits.burst,
    }


def _card_facts(found: Survey) -> Facts:
    for index, card in enumerate(found.cards):
        whole_mib = card.vram_mib or ((found.status or {}).get("card") or {}).get("vram_mib")
        if card.mig or not (whole_mib or found.limits):
            whole_mib = card.usable_mib
        size = f", {format_size(whole_mib)} ({whole_mib:,} MiB)" if whole_mib else ""
        yield f"Card {index}" if len(found.cards) > 1 else "Card", card.model + size
        if not found.limits and verdict.capped_by_another(card):
            yield "Your memory", format_size(card.usable_mib)
        if load := _load(card):
            yield "Its load now", load
    if found.cuda:
        yield (
            "Driver",
            f"{found.driver}, CUDA {found.cuda}" if found.driver else f"CUDA {found.cuda}",
        )


def _load(card: Card) -> str:
    parts = []
    if card.busy_percent is not None:
        parts.append(f"{card.busy_percent}% busy")
    if card.used_mib is not None:
        parts.append(f"{format_size(card.used_mib)} in use")
    for owner, whose in (("you", "of yours"), ("another user", "of other users")):
        if count := sum(process.owner == owner for process in card.processes or []):
            parts.append(f"{count} {'process' if count == 1 else 'processes'} {whose}")
    return ", ".join(parts)


def _slice_facts(found: Survey) -> Facts:
    limits = found.limits
    if not limits or not limits.card_uuid:
        return
    used = f", of which {format_size(found.usage.used_mib)} is in use" if found.usage else ""
    yield "Your memory", format_size(limits.vram_mib) + used
    if limits.compute_bp is None:
        yield "Your share", "not capped: you take turns with whoever else is working"
    else:
        more = "and idle time as well" if limits.burst else "and never more"
        yield "Your share", f"{limits.compute_bp / 100:g}% of the card's time, {more}"


def _hub_facts(status: dict[str, Any] | None) -> Facts:
    if not status:
        return
    price = f"{format_credits(status['price'])} credits an hour" if status["price"] else "no charge"
    yield "Profile", f"{status['profile_name']}, {price}"
    if card := status.get("card"):
        others = card["slices"] - 1
        yield "On the card", f"{card['slices']} slices, yours included" if others else "only you"
        total = f" of {format_size(card['vram_mib'])}" if card["vram_mib"] else ""
        memory = f"{format_size(card['leased_mib'])}{total} of its memory"
        yield "Promised", f"{memory}, and {card['leased_percent']:g}% of its time"
    if meter := status.get("meter"):
        yield "Neighbours", _meter(meter)
    yield from _stops(status)


def _meter(meter: dict[str, Any]) -> str:
    if meter["level"] == "unknown":
        return "unknown: you have run too little lately to tell"
    text = str(meter["level"])
    if meter.get("slowdown_percent") is not None:
        text += f": they slowed your work by {meter['slowdown_percent']:.0f}%"
    if meter.get("cause") in _CAUSES:
        text += f"; what held it back most was {_CAUSES[meter['cause']]}"
    return text


def _stops(status: dict[str, Any]) -> Facts:
    if stop := status.get("stop"):
        yield "Next stop", f"{_when(stop['at'], status)}. {stop['message']}"
    else:
        yield "Next stop", "none is foreseen"
    if status.get("idle_limit_s"):
        yield "Idle limit", f"{format_duration(status['idle_limit_s'])} with no work and no input"
    if status.get("paid_until"):
        yield "Credits run out", _when(status["paid_until"], status)
    if status.get("next_reset"):
        yield "Quota resets", _when(status["next_reset"], status)
    warning, grace = format_duration(status["notice_s"]), format_duration(status["grace_s"])
    yield "Notice", f"a warning {warning} ahead, then {grace} for programs to exit"
    yield "No warning", "if staff stop your server, or the card fails"


def _when(moment: str, status: dict[str, Any]) -> str:
    at = datetime.fromisoformat(moment).astimezone()
    return f"in {format_duration(_seconds_until(moment, status))}, at {at:%a %d %b %H:%M %Z}"


def _seconds_until(moment: str, status: dict[str, Any]) -> float:
    return (datetime.fromisoformat(moment) - datetime.fromisoformat(status["now"])).total_seconds()


def _notes(found: Survey, kind: verdict.Kind, over_s: int) -> Iterator[str]:
    if kind in _KIND_NOTES:
        yield _KIND_NOTES[kind]
    if found.limits and found.limits.card_uuid and not found.cards:
        yield f"Your slice is on {found.limits.card_uuid}, which CUDA does not show."
    for index, card in enumerate([] if found.limits else found.cards):
        name = f"Card {index}" if len(found.cards) > 1 else "The card"
        if verdict.card_kind(card) == "unexplained_load":
            yield (
                f"{name} has load from no process that can be seen here: "
                f"{' and '.join(verdict.unexplained(card))}. It may be shared with other "
                "containers. Drivers before 565 hide your own programs in a container in the same "
                "way, so close those and check again."
            )
        elif verdict.card_kind(card) == "slice":
            yield f"{name} is divided by something other than fracspawner, on terms unknown here."
        if card.mps:
            yield f"{name} is behind MPS, where other clients' kernels run at the same time."
    if len(found.cards) > 1:
        yield "The heading and the timing are for card 0. CUDA_VISIBLE_DEVICES chooses another."
    if found.status:
        yield from _hub_notes(found, found.status, over_s)
    if any(card.model.endswith("(simulated)") for card in found.cards):
        yield "The card is simulated, so its timings say nothing about real hardware."


def _hub_notes(found: Survey, status: dict[str, Any], over_s: int) -> Iterator[str]:
    if status.get("vram_mib") and status.get("card") and not found.limits and not found.broken:
        yield (
            f"The hub gave you a slice of {format_size(status['vram_mib'])}, but this shell has "
            "lost LD_PRELOAD. Use more than that, and your server will be stopped."
        )
    yield from (notice["message"] for notice in status.get("notices") or [])
    if over_s:
        stop = status.get("stop")
        cost = format_credits(status["price"] * over_s / 3600)
        if status["price"]:
            yield f"Keeping this server for {format_duration(over_s)} costs {cost} credits."
        if stop and _seconds_until(stop["at"], status) < over_s:
            yield "Your server may be stopped before the last run. Each is printed as it ends."
