"""The doctor's outcomes as text. A topic is said to pass only as far as its checks ran."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fracspawner.diagnose.doctor import CHECKS, CHECKS_BY_VENDOR
from fracspawner.diagnose.doctor.outcome import Check, Outcome
from fracspawner.units import format_size

NAME_WIDTH = max(len(check.name) for checks in CHECKS_BY_VENDOR.values() for check in checks)
TOPICS: Mapping[str, Sequence[str]] = {
    "This machine": ("machine",),
    "The VRAM ceiling": ("size", "ceiling", "route", "variables", "processes"),
    "The compute share": ("share",),
    "Frameworks": ("framework",),
    "A GPU on demand": ("demand",),
    "Parking": ("parking",),
    "What is assumed of the driver": ("driver",),
}
_WIDTH = 100


def is_amd(machine: Mapping[str, Any]) -> bool:
    """Results that an earlier release wrote name no vendor."""
    return machine.get("vendor") == "amd"


def heading(machine: Mapping[str, Any]) -> str:
    runtime = (
        f"HIP {machine['hip'] or 'not found'}" if is_amd(machine) else f"CUDA {machine['cuda']}"
    )
    return (
        f"{machine['model']}, {format_size(machine['vram_mib'])}, {machine['uuid'] or 'no id'}\n"
        f"Driver {machine['driver'] or 'unknown'}, {runtime}, "
        f"fracspawner {machine['fracspawner']}, {machine['system']}"
    )


def line(outcome: Outcome) -> str:
    verdict = "FAIL" if outcome.verdict == "fail" else outcome.verdict
    return f"{verdict:7}  {outcome.name:{NAME_WIDTH}}  {outcome.detail}"


def caveats(machine: Mapping[str, Any]) -> Iterator[str]:
    if not machine["library"]:
        yield "The library was left out, so every check on slices should have failed."
    if machine["cards"] > 1:
        yield f"This is one of {machine['cards']} cards. --card chooses another."
    if is_amd(machine):
        yield "Whether neighbours slow a slice is unknown: it cannot be measured on an AMD card."
    elif machine.get("has_amd_driver"):
        yield "This machine has AMD's driver too. --vendor amd tests its cards."
    if machine["simulated"]:
        yield "The card is simulated, so this says nothing about real hardware."


def summary(
    outcomes: Sequence[Outcome],
    checks: Sequence[Check[Any]] = CHECKS,
    topics: Mapping[str, Sequence[str]] = TOPICS,
) -> str:
    """`checks` are all that there are, and `topics` gives the groups that each topic covers."""
    count = Counter(outcome.verdict for outcome in outcomes)
    total = f"{count['pass']} passed, {count['fail']} failed, {count['not-run']} not run."
    by_topic = "\n".join(_topics(outcomes, checks, topics))
    return "\n\n".join([*_failures(outcomes), by_topic, total])


def _failures(outcomes: Sequence[Outcome]) -> Iterator[str]:
    failed = [outcome for outcome in outcomes if outcome.verdict == "fail"]
    for advice in dict.fromkeys(outcome.advice for outcome in failed):
        names = ", ".join(outcome.name for outcome in failed if outcome.advice == advice)
        yield "\n".join(
            textwrap.fill(
                text, _WIDTH, initial_indent=indent, subsequent_indent="  ", break_on_hyphens=False
            )
            for indent, text in (("", f"Failed: {names}"), ("  ", advice))
            if text
        )


def _topics(
    outcomes: Sequence[Outcome], checks: Sequence[Check[Any]], topics: Mapping[str, Sequence[str]]
) -> Iterator[str]:
    width = max(map(len, topics))
    verdicts = {outcome.name: outcome.verdict for outcome in outcomes}
    for topic, groups in topics.items():
        found = [verdicts.get(check.name) for check in checks if check.group in groups]
        passed, failed = found.count("pass"), found.count("fail")
        if not found:
            said = "not applicable to this card"
        elif failed:
            said = f"FAILED {failed} of its {len(found)} checks"
        elif passed == len(found):
            said = f"passed all {passed} checks"
        elif passed:
            said = f"passed {passed} of its {len(found)} checks, and the rest did not run"
        else:
            said = "not tested"
        yield f"{topic:{width}}  {said}"
