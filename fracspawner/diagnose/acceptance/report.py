"""One report from the results of any number of runs."""

from __future__ import annotations

import json
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from fracspawner.diagnose.acceptance import defaults
from fracspawner.diagnose.acceptance.parts import PARTS_BY_VENDOR, TOPICS, checks_of
from fracspawner.diagnose.acceptance.results import Result, latest
from fracspawner.diagnose.doctor.summary import TOPICS as DOCTORS_TOPICS
from fracspawner.diagnose.doctor.summary import caveats, heading, is_amd, line, summary


class Report:
    def __init__(self, results: Sequence[Result], last: Result) -> None:
        """Covers the results that can be compared with `last`."""
        comparable = [result for result in results if result.setup == last.setup]
        by_name = latest(comparable)
        self.machine = last.machine
        self._vendor = "amd" if is_amd(self.machine) else "nvidia"
        self._checks = checks_of(self._vendor)
        self.results = [by_name[check.name] for check in self._checks if check.name in by_name]
        self._left_out = len(results) - len(comparable)

    def text(self) -> str:
        sections = [
            "\n".join([heading(self.machine), self._when(), *self._caveats()]),
            *self._parts(),
            self.conclusion(),
            _section("Figures", self._figures()),
            *(
                _section(f"Output of {result.outcome.name}", result.output.splitlines())
                for result in self.results
            ),
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    def conclusion(self) -> str:
        figures = {name: value for each in self.results for name, value in each.figures.items()}
        suggested = _section("What the figures suggest", list(defaults.suggestions(figures)))
        totals = summary([result.outcome for result in self.results], self._checks, self._topics())
        return "\n\n".join(filter(None, [suggested, "\n".join([totals, *self._caveats()])]))

    def as_json(self) -> dict[str, Any]:
        """What `fracspawner doctor --json` prints, with each check's figures and output."""
        checks = [
            asdict(result.outcome) | {"figures": result.figures, "output": result.output}
            for result in self.results
        ]
        return self.machine | {"checks": checks}

    def _topics(self) -> Mapping[str, Sequence[str]]:
        return DOCTORS_TOPICS if self._vendor == "amd" else TOPICS

    def _when(self) -> str:
        times = [result.at for result in self.results]
        first, last = (time.strftime("%F %R", time.gmtime(pick(times))) for pick in (min, max))
        return f"Library build {self.machine['build']}, tested from {first} to {last} UTC"

    def _caveats(self) -> Iterator[str]:
        yield from caveats(self.machine)
        if self._vendor == "amd":
            yield "On an AMD card only the doctor's checks run: no training job, and no agent."
        if self.machine["short"]:
            yield "This was a rehearsal (--short), and its timings are too brief to rely on."
        if older := sum(each.machine["build"] != self.machine["build"] for each in self.results):
            yield f"Results from another build of the library: {older}. They are marked."
        if self._left_out:
            yield f"Results left out, being from another card, driver or mode: {self._left_out}."

    def _parts(self) -> Iterator[str]:
        for part in PARTS_BY_VENDOR[self._vendor]:
            names = {check.name for check in part.checks}
            results = [result for result in self.results if result.outcome.name in names]
            seconds = sum(result.outcome.seconds for result in results)
            title = f"PART={part.name}: {len(results)} of {len(names)} checks, {seconds:.0f} s"
            yield "\n".join([title, *map(self._line, results)])

    def _line(self, result: Result) -> str:
        build = result.machine["build"]
        return line(result.outcome) + (
            "" if build == self.machine["build"] else f" (build {build})"
        )

    def _figures(self) -> list[str]:
        return [
            f"{result.outcome.name} {name}: {json.dumps(_rounded(value))}"
            for result in self.results
            for name, value in result.figures.items()
        ]


def _section(title: str, lines: Sequence[str]) -> str:
    return f"{title}\n" + textwrap.indent("\n".join(lines), "  ") if lines else ""


def _rounded(value: object) -> object:
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value
