"""The results file: one JSON line for each check, added as the check ends.

Files from several runs can be joined end to end, and a line that was cut short costs only itself.
No secret is written, since a report is meant to be sent to strangers.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from fracspawner.diagnose.doctor.outcome import Outcome
from fracspawner.slice import SliceError, built_library

_COMPARABLE = ("model", "driver", "library", "short")
_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH", re.IGNORECASE)
_SHORTEST_SECRET = 6
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    machine: dict[str, Any]
    at: float
    """Unix time."""
    figures: dict[str, Any]
    output: str
    """What its processes printed."""

    @property
    def setup(self) -> tuple[object, ...]:
        """Results add up only if this is the same."""
        return tuple(self.machine[name] for name in _COMPARABLE)

    def without_secrets(self, environment: Mapping[str, str]) -> Result:
        outcome = replace(self.outcome, detail=_scrubbed(self.outcome.detail, environment))
        return replace(self, outcome=outcome, output=_scrubbed(self.output, environment))


def library_digest(vendor: str = "nvidia") -> str | None:
    try:
        return hashlib.sha256(built_library(vendor).read_bytes()).hexdigest()[:12]
    except SliceError:
        return None


def append(path: Path, result: Result) -> None:
    with path.open("a") as file:
        # The newline comes first, in case the last writer was killed halfway through its line.
        file.write(f"\n{json.dumps(asdict(result))}\n")
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> list[Result]:
    """Oldest first."""
    results = []
    for line in path.read_text(errors="replace").split("\n") if path.exists() else ():
        with suppress(ValueError, TypeError, KeyError):
            fields = json.loads(line)
            result = Result(**fields | {"outcome": Outcome(**fields["outcome"])})
            if result.setup:
                results.append(result)
    return sorted(results, key=lambda result: result.at)


def latest(results: Iterable[Result]) -> dict[str, Result]:
    """Each check's last result. A check that could not run again keeps the verdict that it had."""
    found: dict[str, Result] = {}
    for result in results:
        earlier = found.get(result.outcome.name)
        if (
            not earlier
            or earlier.outcome.verdict == "not-run"
            or result.outcome.verdict != "not-run"
        ):
            found[result.outcome.name] = result
    return found


def _scrubbed(text: str, environment: Mapping[str, str]) -> str:
    """A program's error can quote a variable, a URL with a login, or a path in someone's home."""
    for name, value in sorted(environment.items(), key=lambda item: -len(item[1])):
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    if home := environment.get("HOME", "").rstrip("/"):
        text = text.replace(f"{home}/", "~/")
    return _URL_LOGIN.sub("", text)
