"""What the outcomes come to. Nothing is said to hold unless a check of it ran."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from fracspawner.diagnose.doctor import CHECKS
from fracspawner.diagnose.doctor.outcome import Outcome

_TOPICS = {
    "This machine": ("machine",),
    "The VRAM ceiling": ("size", "ceiling", "route", "variables", "processes"),
    "The compute share": ("share",),
    "Frameworks": ("framework",),
    "What is assumed of the driver": ("driver",),
}
_WIDTH = 100


def summary(outcomes: Sequence[Outcome]) -> str:
    count = Counter(outcome.verdict for outcome in outcomes)
    total = f"{count['pass']} passed, {count['fail']} failed, {count['not-run']} not run."
    return "\n\n".join([*_failures(outcomes), "\n".join(_topics(outcomes)), total])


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


def _topics(outcomes: Sequence[Outcome]) -> Iterator[str]:
    width = max(map(len, _TOPICS))
    verdicts = {outcome.name: outcome.verdict for outcome in outcomes}
    for topic, groups in _TOPICS.items():
        found = [verdicts.get(check.name) for check in CHECKS if check.group in groups]
        passed, failed = found.count("pass"), found.count("fail")
        if failed:
            said = f"FAILED {failed} of its {len(found)} checks"
        elif passed == len(found):
            said = f"passed all {passed} checks"
        elif passed:
            said = f"passed {passed} of its {len(found)} checks, and the rest did not run"
        else:
            said = "not tested"
        yield f"{topic:{width}}  {said}"
