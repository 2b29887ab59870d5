"""Tells our `user_options` from the wrapped spawner's, and brings ours to one small shape.

Nothing here judges a value. A wrong one stays wrong, so that the service can say why.
"""

from __future__ import annotations

import difflib
import json
import math
from collections.abc import Mapping
from typing import Any

from fracspawner.messages.spawner import Options
from fracspawner.units import shown

OUR_KEYS = tuple(field.alias or name for name, field in Options.model_fields.items())
FIELD_PREFIX = "frac-"
HELD_CHOICE = "held"
"""The choice of a slice that the line is holding. Every other is `course/profile`."""
TEAM_MARK = "+team"
"""Follows the course in a choice that the user's team pays for. No course's id has a plus."""
DIAL_UNITS = {"vram": "MiB", "compute": "", "cpu": "", "ram": "MiB"}
NOT_AN_OBJECT = 'Send the options as a JSON object, such as {"profile": "NAME"}.'
_LONGEST_VALUE = 100
_AGAIN = {"wait": {"wait": True}, "start_when_ready": {"wait": True, "start_when_ready": True}}
"""By the value of a button that asks again for the slice of a place in line, or a missed turn."""

FormData = Mapping[str, list[Any]]


def unwrapped(body: object) -> dict[str, Any] | None:
    """The options, or None if they are no object. JupyterHub 5 passes a request's body as it is,
    which may be written for JupyterHub 6."""
    if isinstance(body, dict) and body.keys() == {"user_options"}:
        body = body["user_options"] or {}
    return body if isinstance(body, dict) else None


def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Ours, normalised, and the others as they came."""
    ours = {key: _normalised(options[key]) for key in OUR_KEYS if key in options}
    others = {key: value for key, value in options.items() if key not in OUR_KEYS}
    return {key: value for key, value in ours.items() if value is not None}, others


def misspelt(others: Mapping[str, Any]) -> dict[str, Any]:
    """Those whose keys are nearly ours, such as `profle`."""
    return {
        _printable(key[:20]): _normalised(value)
        for key, value in list(others.items())[:50]
        if difflib.get_close_matches(key[:20].lower(), OUR_KEYS, cutoff=0.85)
    }


def from_form(form: FormData) -> dict[str, Any]:
    """The options that our fields describe. Each card has its own, so the form needs no script."""

    def field(name: str) -> str:
        return str((form.get(FIELD_PREFIX + name) or [""])[-1])

    if field("again") or field("choice") == HELD_CHOICE:
        kept = split({key: _from_json(field(f"held-{key}")) for key in OUR_KEYS})[0]
        return kept | _AGAIN.get(field("again"), {})
    course, _, profile = field("choice").rpartition("/")
    options: dict[str, Any] = {"profile": profile, "course": course.removesuffix(TEAM_MARK)}
    if course.endswith(TEAM_MARK):
        options["team_pays"] = True
    for dial, unit in DIAL_UNITS.items():
        if value := field(f"{course}/{profile}/{dial}"):
            options[dial] = value + unit
    for switch in ("priority", "wait", "start_when_ready"):
        if field(f"{course}/{profile}/{switch}"):
            options[switch] = True
    if options.get("start_when_ready"):
        options["wait"] = True
    if options.get("wait"):
        options["meanwhile"] = field(f"{course}/{profile}/meanwhile")
    return split(options)[0]


def _from_json(text: str) -> Any:
    try:
        return json.loads(text[: 2 * _LONGEST_VALUE])
    except ValueError:
        return text


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _normalised(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]  # Links give every value as a list.
    if isinstance(value, str):
        return _printable(value.strip()[:_LONGEST_VALUE]) or None
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float) and abs(value) < 1e15 and math.isfinite(value):
        return value
    # Saved as text: NaN in the hub's database would make its API's JSON unreadable.
    return shown(value)
