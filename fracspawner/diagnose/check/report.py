"""A survey in words. The Lab extension shows the same title, facts and notes as the terminal."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fracspawner.diagnose.check import verdict
from fracspawner.diagnose.check.survey import Survey, SurveyedCard
from fracspawner.diagnose.check.timing import Timing
from fracspawner.gpu import SIMULATED_SUFFIX
from fracspawner.rules import compute_units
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
_TIMES = "\N{MULTIPLICATION SIGN}"
_KIND_NOTES = {
    "mig": "A MIG partition has memory and cores of its own, so neighbours hardly affect it.",
    "vgpu": "A vGPU's host gives turns on the card to other machines, which cannot be seen here.",
}
_ALSO_UNSEEN = {
    "nvidia": "Drivers before 565 hide your own programs in a container in the same way",
    "amd": "A desktop looks the same, and so do your own programs in a container",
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
    cards: list[SurveyedCard]
    slice: dict[str, Any] | None
    hub: dict[str, Any] | None
    timing: Timing | None = None

    def text(self) -> str:
        width = max((len(fact.label) for fact in self.facts), default=0)
        rows = "\n".join(
            textwrap.fill(
                fact.value,
                100,
                initial_indent=f"  {fact.label:{width}}  ",
                subsequent_indent=" " * (width + 4),
            )
            for fact in self.facts
        )
        notes = (textwrap.fill(note, 100) for note in self.notes)
        return "\n\n".join(part for part in (self.title, rows, *notes) if part)


def describe(found: Survey, over_s: int = 0, gap_s: float = 0) -> Report:
    """`over_s` and `gap_s` are how long the timing will take, and how far apart its runs are."""
    kind = verdict.kind(found)
    count = found.device.get("count", 1)
    if not found.device.get("measured", True):
        title = f"{count} {_TIMES} {found.device['name']}, which this check cannot measure"
    elif kind == "whole_card" and verdict.is_dedicated(found):
        model = found.cards[0].model
        several = f"{count} {_TIMES} {model}, whole and"
        title = f"{several if count > 1 else f'A whole {model},'} leased to you alone"
    elif found.cards or kind != "unknown":
        title = _TITLES[kind].format(found.cards[0].model if found.cards else "")
    else:
        title = "No GPU that works"
    facts = [*_card_facts(found), *_slice_facts(found), *_hub_facts(found)]
    return Report(
        kind=kind,
        title=title,
        simulated=any(card.model.endswith(SIMULATED_SUFFIX) for card in found.cards),
        facts=[Fact(*fact) for fact in facts],
        notes=[*found.problems, *_notes(found, kind, over_s, gap_s)],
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
        **({"compute_units": limits.compute_units} if limits.vendor == "amd" else {}),
    }


def _card_facts(found: Survey) -> Facts:
    for index, card in enumerate(found.cards):
        whole_mib = card.vram_mib or ((found.status or {}).get("card") or {}).get("vram_mib")
        if card.mig or not (whole_mib or found.limits):
            whole_mib = card.usable_mib
        size = f", {format_size(whole_mib)} ({whole_mib:,} MiB)" if whole_mib else ""
        if card.layer and not found.limits:
            size = ""  # The layer may have rewritten NVML's answer too.
        yield f"Card {index}" if len(found.cards) > 1 else "Card", card.model + size
        if not found.limits and verdict.card_kind(card) == "slice":
            yield "Your memory", format_size(card.usable_mib)
        if card.mig:
            continue  # The readings are of all its partitions together.
        if load := _load(card):
            yield "Its load now", load
        if card.processes is not None and not found.status:
            yield "Seen on it", _people(card)
    if found.vendor == "amd" and found.cards:
        driver = f"amdgpu {found.driver or ''}".strip()
        yield "Driver", f"{driver}, HIP {found.hip}" if found.hip else driver
    elif found.cuda:
        yield (
            "Driver",
            f"{found.driver}, CUDA {found.cuda}" if found.driver else f"CUDA {found.cuda}",
        )


def _load(card: SurveyedCard) -> str:
    parts = []
    if card.busy_percent is not None:
        parts.append(f"{card.busy_percent}% busy")
    if card.used_mib is not None:
        parts.append(f"{format_size(card.used_mib)} in use")
    return ", ".join(parts)


def _people(card: SurveyedCard) -> str:
    owners = Counter(process.owner for process in card.processes or [])
    others = (
        f"{_count(owners['another user'], 'process')} of {_count(card.other_users, 'other user')}"
    )
    parts = {
        "you": f"{_count(owners['you'], 'process')} of yours",
        "another user": others,
        "desktop": "the desktop",
        "unseen": f"{_count(owners['unseen'], 'process')} from outside this system",
    }
    return ", ".join(text for owner, text in parts.items() if owner in owners) or "no process"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def _slice_facts(found: Survey) -> Facts:
    limits = found.limits
    if not limits or not limits.card_uuid:
        return
    used = f", of which {format_size(found.usage.used_mib)} is in use" if found.usage else ""
    yield "Your memory", format_size(limits.vram_mib) + used
    if limits.vendor == "amd":
        yield "Your share", _share_of_units(found, limits.compute_units)
    elif verdict.is_dedicated(found):
        yield "Your share", "all of the card's time"
    elif limits.compute_bp is None:
        yield "Your share", "not capped: you take turns with whoever else is working"
    else:
        more = "and idle time as well" if limits.burst else "and never more"
        yield "Your share", f"{limits.compute_bp / 100:g}% of the card's time, {more}"


def _share_of_units(found: Survey, units: str | None) -> str:
    total = found.cards[0].compute_units if found.cards else None
    count = len(compute_units.parse(units)) if units else total
    if count == total:
        shared = "" if verdict.is_dedicated(found) else ", with whoever else is working"
        return f"all of the card's compute units{shared}"
    of_all = f" of the card's {total}" if total else ""
    return f"{count}{of_all} compute units ({units}), and never more"


def _hub_facts(found: Survey) -> Facts:
    if not (status := found.status):
        if found.cards:
            yield (
                "Stops",
                "not known" + ("" if found.on_hub else ": there is no fracspawner hub here"),
            )
        return
    price = f"{format_credits(status['price'])} credits an hour" if status["price"] else "no charge"
    if (on_demand := status.get("on_demand")) and on_demand["price"]:
        price = f"{format_credits(on_demand['price'])} credits an hour while the GPU is in use"
    yield "Profile", f"{status['profile_name']}, {price}"
    if card := status.get("card"):
        yield "On the card", _sharers(card["slices"], on_demand)
        total = f" of {format_size(card['vram_mib'])}" if card["vram_mib"] else ""
        memory = f"{format_size(card['leased_mib'])}{total} of its memory"
        divided = "compute units" if found.vendor == "amd" else "time"
        yield "Promised", f"{memory}, and {card['leased_percent']:g}% of its {divided}"
    if status.get("card") and not found.device.get("has_meter", True):
        yield "Neighbours", "unknown: whether they slow your work cannot be measured on this card"
    elif meter := status.get("meter"):
        yield "Neighbours", _meter(meter)
    yield from _stops(status)


def _sharers(slices: int, on_demand: dict[str, Any] | None) -> str:
    if on_demand and on_demand["state"] not in ("attached", "leaving"):
        return f"{slices} in use, and yours is not attached now" if slices else "nobody now"
    return f"{slices} slices, yours included" if slices > 1 else "only you"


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
    for index, stop in enumerate(status.get("stops") or []):
        when = _when(stop["at"], status) + (", unless you work" if stop["can_keep_running"] else "")
        warning = f"You are warned {format_duration(stop['notice_s'])} ahead."
        yield "Or else" if index else "Stops", f"{when}. {stop['message']} {warning}"
    if not status.get("stops"):
        yield "Stops", "none is foreseen"
    if status.get("on_demand"):
        yield (
            "The slice goes",
            "when it is idle, or a lab needs it, or credits end. The server stays.",
        )
    elif status.get("vram_mib"):
        usual = f"{format_duration(status['notice_s'])} ahead"
        yield "Or else", f"if others wait while your GPU is unused. You are warned {usual}."
        yield (
            "Or else",
            f"to make room for a lab. You are warned {usual}, or 1 min if it is sudden.",
        )
    yield "No warning", "if staff stop your server, or its machine or card fails"
    yield "At a stop", f"programs get SIGTERM, and {format_duration(status['grace_s'])} to exit"


def _when(moment: str, status: dict[str, Any]) -> str:
    at = _moment(moment).astimezone()
    return f"in {format_duration(_seconds_until(moment, status))}, at {at:%a %d %b %H:%M %Z}"


def _seconds_until(moment: str, status: dict[str, Any]) -> float:
    return (_moment(moment) - _moment(status["now"])).total_seconds()


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def _notes(found: Survey, kind: verdict.Kind, over_s: int, gap_s: float) -> Iterator[str]:
    if kind in _KIND_NOTES:
        yield _KIND_NOTES[kind]
    if found.limits and found.limits.card_uuid and not found.cards:
        runtime = "HIP" if found.vendor == "amd" else "CUDA"
        yield f"Your slice is on {found.limits.card_uuid}, which {runtime} does not show."
    for index, card in enumerate(
        [] if found.limits or (found.status or {}).get("card") else found.cards
    ):
        name = f"Card {index}" if len(found.cards) > 1 else "The card"
        if verdict.card_kind(card) == "unexplained_load":
            yield (
                f"{name} has load from no process that can be seen here: "
                f"{' and '.join(verdict.unexplained(card))}. It may be shared with other "
                f"containers. {_ALSO_UNSEEN[card.vendor]}, so close those and check again."
            )
        elif verdict.card_kind(card) == "slice":
            layer = card.layer or "something other than fracspawner"
            yield f"{name} seems to be divided by {layer}, on terms that are not known here."
        if card.mps:
            yield f"{name} is behind MPS, where other clients' kernels run at the same time."
    if len(found.cards) > 1:
        variable = "HIP_VISIBLE_DEVICES" if found.vendor == "amd" else "CUDA_VISIBLE_DEVICES"
        yield f"The heading and the timing are for card 0. {variable} chooses another."
    if found.status:
        yield from _hub_notes(found, found.status, over_s, gap_s)
    if any(card.model.endswith(SIMULATED_SUFFIX) for card in found.cards):
        yield "The card is simulated, so its timings say nothing about real hardware."


def _hub_notes(found: Survey, status: dict[str, Any], over_s: int, gap_s: float) -> Iterator[str]:
    # A server with several whole cards has no library.
    is_slice = status.get("vram_mib") and status.get("card") and found.device.get("count", 1) == 1
    if is_slice and not found.limits and not found.broken:
        yield (
            f"The hub gave you a slice of {format_size(status['vram_mib'])}, but this shell has "
            "lost LD_PRELOAD. Use more than that, and your server will be stopped."
        )
    yield from (notice["message"] for notice in status.get("notices") or [])
    if over_s:
        price = (status.get("on_demand") or status)["price"]
        cost = (
            f"{'up to ' if status.get('on_demand') else ''}{format_credits(price * over_s / 3600)}"
        )
        if price:
            yield f"Keeping this server for {format_duration(over_s)} costs {cost} credits."
        if any(_cuts_short(stop, status, over_s, gap_s) for stop in status.get("stops") or []):
            yield "Your server may be stopped before the last run. Each is printed as it ends."


def _cuts_short(stop: dict[str, Any], status: dict[str, Any], over_s: int, gap_s: float) -> bool:
    """Each run counts as activity, and so puts an idle stop off."""
    if stop["reason"] == "idle" and stop["can_keep_running"]:
        return bool(gap_s >= status["idle_limit_s"] - stop["notice_s"])
    return _seconds_until(stop["at"], status) < over_s
